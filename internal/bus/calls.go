package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

// A reply with this header is no result.
const (
	noteHeader = "Errand-Note"
	// noteWorking is sent every second, so that a slow call can be told from a dead toolhost.
	noteWorking = "working"
	// noteAgain says that the toolhost is leaving or leaves the call to another, so it should be repeated.
	noteAgain = "again"
	// busyBody goes with noteAgain if the call found no turn, or was overtaken.
	busyBody = "busy"
	// noteFailed has the error as its body.
	noteFailed = "failed"
)

// ErrToolhost means that the call arrived and the toolhost answered with an error, so repeating it will not help.
var ErrToolhost = errors.New("the toolhost could not carry out the call")

// ErrBusy has a call repeated, and its caller told that it waits for its turn.
var ErrBusy = errors.New("waiting for its turn: others are changing the workspace")

var errUnserved = fmt.Errorf("%w: no toolhost", errAgain)

// Toolhost is the way to the toolhost of one workspace. A call waits for it
// for as long as it is absent, and may reach it more than once.
type Toolhost struct {
	Bus       *Bus
	Workspace string
	// Waits, if set, is told why a call has waited a while, whenever the reason is new. An error ends the call.
	Waits func(*pb.Notice) error
}

// Tool carries out a tool call.
func (t Toolhost) Tool(ctx context.Context, request *pb.ToolRequest) (*pb.ToolResult, error) {
	if result, err := t.Bus.callDirectly(ctx, t.Workspace, request); !errors.Is(err, errNotDirect) {
		return result, err
	}
	result := new(pb.ToolResult)
	if fromLead(request) {
		return result, t.call(ctx, leadPrefix, request.GetTask(), request, result)
	}
	return result, t.call(ctx, toolsPrefix, request.GetTask(), request, result)
}

func fromLead(request *pb.ToolRequest) bool { return request.GetRun() == ids.Lead(request.GetTask()) }

// Gate carries out an operation that is closed to workers.
func (t Toolhost) Gate(ctx context.Context, request *pb.GateRequest) (*pb.GateResponse, error) {
	response := new(pb.GateResponse)
	return response, t.call(ctx, gatePrefix, request.GetTask(), request, response)
}

func (t Toolhost) call(ctx context.Context, prefix, task string, request, response proto.Message) error {
	msg, err := t.Bus.pack(ctx, prefix+t.Bus.route(t.Workspace), task, request)
	if err != nil {
		return err
	}
	var reply *nats.Msg
	began, told := time.Now(), ""
	err = t.Bus.retry(ctx, func() error {
		reply, err = t.Bus.attempt(ctx, msg)
		if !errors.Is(err, errAgain) {
			return err
		}
		if wait := t.waitAfter(reply); t.Waits != nil && wait.GetText() != told && time.Since(began) > quietFor && t.Bus.Connected() {
			if err := t.Waits(wait); err != nil {
				return err
			}
			told = wait.GetText()
		}
		return errUnserved
	})
	if err != nil {
		return err
	}
	if reply.Header.Get(noteHeader) == noteFailed {
		return fmt.Errorf("%w: %s", ErrToolhost, reply.Data)
	}
	return t.Bus.unpack(ctx, reply.Header, reply.Data, response)
}

// attempt makes one call of a role, and waits for as long as that says that it is working.
func (b *Bus) attempt(ctx context.Context, msg *nats.Msg) (reply *nats.Msg, err error) {
	err = b.exchange(ctx, msg, 4, func(next *nats.Msg) bool {
		reply = next
		return reply.Header.Get(noteHeader) == noteWorking
	})
	if err == nil && reply.Header.Get(noteHeader) == noteAgain {
		err = errAgain
	}
	return reply, err
}

// waitAfter explains an attempt that came to nothing. Its last reply may be nil.
func (t Toolhost) waitAfter(reply *nats.Msg) *pb.Notice {
	switch {
	case reply != nil && string(reply.Data) == busyBody:
		return &pb.Notice{Waiting: true, Quiet: true, Text: ErrBusy.Error()}
	case t.Workspace == Uploads:
		return &pb.Notice{Waiting: true, Text: "no toolhost takes uploads. Ask whoever runs the cluster to start one with --uploads"}
	case IsUpload(t.Workspace):
		return &pb.Notice{Waiting: true, Text: "the toolhost that has this upload is away"}
	case t.Workspace == Repositories || IsCheckout(t.Workspace):
		return &pb.Notice{Waiting: true, Text: "no toolhost with --repos is free for this repository"}
	}
	return &pb.Notice{Waiting: true, Text: "no toolhost serves workspace " + t.Workspace}
}

// Service is what a toolhost offers. Each call has a goroutine of its own.
type Service struct {
	Workspace string
	// Folder names the machine and the folder. Two toolhosts of one workspace must agree on it. It is empty where there is none.
	Folder string
	// Repositories are the globs that a service of that name answers pings with.
	Repositories []string
	// Policy, if set, is told to those who ask.
	Policy func() *pb.ApprovalPolicy
	Ready  func()
	Tool   func(context.Context, *pb.ToolRequest) (*pb.ToolResult, error)
	Gate   func(context.Context, Sender, *pb.GateRequest) (*pb.GateResponse, error)
}

func (s Service) policy() *pb.ApprovalPolicy {
	if s.Policy == nil {
		return nil
	}
	return s.Policy()
}

// admitWorker refuses a call that is not its sender's to make. Within the account that owns the streams, everyone is trusted.
func (b *Bus) admitWorker(ctx context.Context, msg *nats.Msg, request *pb.ToolRequest) error {
	if fromLead(request) {
		return errors.New("a worker may not call as the lead")
	}
	sender, err := b.sender(ctx, msg)
	if err != nil || !sender.Guest {
		return err
	}
	return b.holders.check(ctx, b, request)
}

// Serve answers calls until ctx ends, and returns once those under way have.
// It fails with ErrNameTaken if an earlier toolhost serves another folder under the name.
func (b *Bus) Serve(ctx context.Context, service Service) error {
	if err := b.RequireOwner(ToolhostRole); err != nil {
		return err
	}
	name := b.route(service.Workspace)
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	withdraw, err := b.holdName(serving, service, stop)
	if err != nil {
		return err
	}
	defer withdraw()

	var calls sync.RWMutex // each call holds it for reading
	if b.embedded {
		own := &ownToolhost{serving, &calls, service.Tool}
		b.ownToolhosts.Store(service.Workspace, own)
		defer b.ownToolhosts.CompareAndDelete(service.Workspace, own)
	}
	for subject, answer := range map[string]func(*nats.Msg){
		toolsPrefix + name: func(msg *nats.Msg) {
			answer(serving, b, msg, new(pb.ToolRequest), func(ctx context.Context, request *pb.ToolRequest) (*pb.ToolResult, error) {
				if err := b.admitWorker(ctx, msg, request); err != nil {
					return nil, err
				}
				return service.Tool(ctx, request)
			})
		},
		leadPrefix + name: func(msg *nats.Msg) { answer(serving, b, msg, new(pb.ToolRequest), service.Tool) },
		gatePrefix + name: func(msg *nats.Msg) {
			answer(serving, b, msg, new(pb.GateRequest), func(ctx context.Context, request *pb.GateRequest) (*pb.GateResponse, error) {
				sender, err := b.sender(ctx, msg)
				if err != nil {
					return nil, err
				}
				return service.Gate(ctx, sender, request)
			})
		},
	} {
		sub, err := b.conn.QueueSubscribe(subject, "toolhosts", func(msg *nats.Msg) {
			go func() { // callbacks are serial
				if !calls.TryRLock() {
					b.note(msg, noteAgain, "")
					return
				}
				defer calls.RUnlock()
				answer(msg)
			}()
		})
		if err != nil {
			return fmt.Errorf("serve %s: %w", subject, err)
		}
		defer unsubscribe(sub)
	}
	if err := b.flush(serving); err == nil {
		if err := b.deniedSubscription(name); err != nil {
			return err
		}
		service.Ready()
	}
	<-serving.Done()
	calls.Lock() // and it stays locked, to turn latecomers away
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(serving)
}

type taskMessage interface {
	proto.Message
	GetTask() string
}

func answer[Request taskMessage, Response proto.Message](
	ctx context.Context, b *Bus, msg *nats.Msg, request Request, handle func(context.Context, Request) (Response, error),
) {
	done := make(chan struct{})
	defer close(done)
	defer time.AfterFunc(time.Second, func() {
		for tick := time.Tick(time.Second); ; {
			b.note(msg, noteWorking, "")
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	}).Stop()

	var response Response
	var reply *nats.Msg
	err := b.unpack(ctx, msg.Header, msg.Data, request)
	if err == nil {
		response, err = handle(ctx, request)
	}
	if err == nil {
		reply, err = b.pack(ctx, msg.Reply, request.GetTask(), response)
	}
	switch {
	case err == nil:
		_ = b.conn.PublishMsg(reply) // the caller asks again
	case isBusy(err):
		b.note(msg, noteAgain, busyBody)
	case ctx.Err() != nil, errors.Is(err, ErrDeclined):
		b.note(msg, noteAgain, "")
	default:
		b.note(msg, noteFailed, err.Error())
	}
}

func (b *Bus) note(request *nats.Msg, note, body string) {
	_ = b.conn.PublishMsg(&nats.Msg{Subject: request.Reply, Header: nats.Header{noteHeader: {note}}, Data: []byte(body)}) // the caller asks again
}

// ErrMayNotServe means that the connection's NATS user lacks the rights of the role that it is to run.
var ErrMayNotServe = errors.New("this NATS user may not serve")

// RequireOwner fails on a connection from another account than the streams'. Its subscriptions would succeed, and hear nothing.
func (b *Bus) RequireOwner(role string) error {
	if b.Guest() {
		return fmt.Errorf("%w as a %s, since it is not in the account that owns errand's streams: give it the %[2]s's credentials", ErrMayNotServe, role)
	}
	return nil
}

// deniedSubscription fails if the server has refused a subscription to a subject that ends in name. It tells of that only as an error of the connection.
func (b *Bus) deniedSubscription(name string) error {
	if err := b.conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), "Subscription") && strings.Contains(err.Error(), "."+name+`"`) {
		return fmt.Errorf("%w: %w", ErrMayNotServe, err)
	}
	return nil
}

// flush returns once the server knows of every subscription so far.
func (b *Bus) flush(ctx context.Context) error {
	return b.manage(ctx, b.conn.FlushWithContext)
}
