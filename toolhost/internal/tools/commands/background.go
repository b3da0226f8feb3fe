package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/lifetime"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
)

const (
	defaultMaxBackground = 8
	// idleLimit ends a background command whose conversation has had no call, and whose ports no visitor.
	idleLimit = 30 * time.Minute
	// A new command's call waits until it listens or has ended, but no longer than firstOutputWait.
	firstOutputWait = 2 * time.Second
	lookEvery       = 100 * time.Millisecond
	// unreadBytes of a command's latest output are kept for read_output.
	unreadBytes = 20_000
	// keptEnded is how many commands that have ended a conversation can still read.
	keptEnded = 16
)

// backgroundCommand is one that goes on after its call.
type backgroundCommand struct {
	*sandbox.Background
	// owner is the session whose draft it is shown.
	owner *sandbox.Session
	stop  context.CancelCauseFunc
	// listening is closed once it has a port, and ended once its end is on record.
	listening, ended chan struct{}

	mu        sync.Mutex
	execution *pb.Check
	unread    string
	skipped   int
	// ending says how it ended.
	ending string
}

func (b *backgroundCommand) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unread += string(p)
	if extra := len(b.unread) - unreadBytes; extra > 0 {
		_, rest, _ := strings.Cut(b.unread[extra:], "\n") // half a line could be half a secret
		b.unread, b.skipped = rest, b.skipped+len(b.unread)-len(rest)
	}
	return len(p), nil
}

func (b *backgroundCommand) state() *pb.Check {
	b.mu.Lock()
	defer b.mu.Unlock()
	return proto.CloneOf(b.execution)
}

func (b *backgroundCommand) running() bool {
	return b.state().GetState() == pb.CheckState_CHECK_STATE_RUNNING
}

// read returns what it has printed since the last read, and its state.
func (b *backgroundCommand) read() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	output := sandbox.Plain(b.unread)
	if b.skipped > 0 {
		output = fmt.Sprintf("[%d earlier bytes are not kept.]\n", b.skipped) + output
	}
	b.unread, b.skipped = "", 0
	if output != "" && !strings.HasSuffix(output, "\n") {
		output += "\n"
	}
	if refused := b.Refused(); len(refused) > 0 {
		output += "[It was refused access to " + strings.Join(refused, ", ") + ".]\n"
	}
	id, ports := b.execution.GetId(), b.execution.GetPorts()
	switch {
	case b.ending != "":
		return output + fmt.Sprintf("[%s has ended: %s]", id, b.ending)
	case len(ports) > 0:
		return output + fmt.Sprintf("[%s is running, and listens on port %s. The user can open it with: errand forward %s %d]", id, report.Ports(ports), b.execution.GetTask(), ports[0])
	}
	return output + fmt.Sprintf("[%s is running.]", id)
}

func (r *Runner) startBackground(ctx context.Context, call *tools.Call, s *session, command sandbox.Command) (*pb.ToolResult, error) {
	if limit := cmp.Or(r.Sandbox().Settings().MaxBackground, defaultMaxBackground); len(r.runningIn(s.env)) >= limit {
		return nil, fmt.Errorf("this conversation has %d background commands, the user's max_background under [shell]. Stop one first with stop_command", limit)
	}
	running, stop := context.WithCancelCause(r.Serving)
	b := &backgroundCommand{owner: s.sandbox, stop: stop, listening: make(chan struct{}), ended: make(chan struct{}), execution: &pb.Check{
		Id: ids.NewCheck(), Task: call.Task, Run: call.Run, Name: tool.Shell, Command: text.Clip(call.View.Secrets().Mask(command.Line), loggedBytes),
		State: pb.CheckState_CHECK_STATE_RUNNING, StartedAt: timestamppb.Now(), Background: true, Conversation: s.env.conversation, Workspace: r.Workspace,
	}}
	asking := call.Access
	asking.ID = b.execution.GetId() // its questions outlast the run's step
	command.Live, command.Timeout = b, 0
	view, _, err := prepare(ctx, call, asking, &command)
	if err == nil {
		b.Background, err = s.sandbox.PrepareBackground(running, view, command)
	}
	if err != nil {
		stop(nil)
		return nil, err
	}
	journal, started := r.Bus.Appender(bus.Check(call.Task, b.execution.GetId()), 0), &pb.Event{Kind: &pb.Event_Check{Check: b.state()}}
	if err := cmp.Or(r.register(s.env, b), journal.Append(ctx, started)); err != nil {
		stop(err)
	}
	r.closing.Go(func() { r.runBackground(running, s.env, b, journal, started.GetSequence()) })
	select {
	case <-b.listening:
	case <-b.ended:
	case <-ctx.Done():
		stop(context.Cause(ctx)) // the call will be repeated, and start another
		return nil, ctx.Err()
	case <-time.After(firstOutputWait):
	}
	output := b.read()
	if b.running() {
		output += "\n[It sees your later edits, and your commands reach it on localhost. What it writes in the workspace only it sees; /tmp is shared.]"
	}
	return &pb.ToolResult{Output: output}, nil
}

var errIdle = fmt.Errorf("the conversation was idle for %s", idleLimit)

func (r *Runner) runBackground(running context.Context, env *environment, b *backgroundCommand, journal *bus.Appender, startedAt uint64) {
	defer r.leave(env)
	defer close(b.ended)
	defer r.unregister(env)
	var watching sync.WaitGroup
	watching.Go(func() {
		b.stop(lifetime.Wait(running, r.Bus, lifetime.Stopped(b.execution.GetTask(), startedAt, b.execution.GetId())))
	})
	watching.Go(func() { b.watch(running, env, journal) })
	outcome, err := b.Run(running)
	stopped, cause := running.Err() != nil, context.Cause(running)
	b.stop(nil)
	watching.Wait()

	execution := b.state()
	execution.Ports = nil
	_ = r.recordEnd(r.Serving, journal, execution, outcome, err, stopped) // without it, the ping says that it is not running
	b.mu.Lock()
	defer b.mu.Unlock()
	b.execution, b.ending = execution, cmp.Or(outcome.CutOff, fmt.Sprintf("exit status %d.", outcome.ExitCode))
	if stopped {
		b.ending = cause.Error() + "."
	} else if err != nil {
		b.ending = err.Error()
	}
}

// watch records the ports that it listens on, and ends it once it is idle. It looks less often as time goes by.
func (b *backgroundCommand) watch(ctx context.Context, env *environment, journal *bus.Appender) {
	announce := sync.OnceFunc(func() { close(b.listening) })
	for pause := lookEvery / 4; contexts.Sleep(ctx, pause) == nil; pause = min(pause+pause/4, 20*lookEvery) {
		if time.Since(time.Unix(0, env.lastUsed.Load())) > idleLimit {
			b.stop(errIdle)
		}
		if ports := b.Ports(); !slices.Equal(ports, b.state().GetPorts()) {
			b.mu.Lock()
			b.execution.Ports = ports
			b.mu.Unlock()
			recording, cancel := contexts.Linger(ctx, time.Second)                            // an append that is cut short would fence the last one
			_ = journal.Append(recording, &pb.Event{Kind: &pb.Event_Check{Check: b.state()}}) // the ping has them too
			cancel()
			announce()
		}
	}
}

func (env *environment) touch() { env.lastUsed.Store(time.Now().UnixNano()) }

// register makes a command a user of its environment, which then answers pings and forwards ports.
func (r *Runner) register(env *environment, b *backgroundCommand) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	env.touch()
	env.users++
	if ended := slices.IndexFunc(env.background, func(other *backgroundCommand) bool { return !other.running() }); ended >= 0 && len(env.background) > keptEnded {
		env.background = slices.Delete(env.background, ended, ended+1)
	}
	env.background = append(env.background, b)
	if env.withdraw != nil {
		return nil
	}
	ports := newTunnels(func(port int) (net.Conn, error) { return r.dial(env, port) }, env.touch)
	stopServing, err := r.Bus.ServeTunnel(env.conversation, ports.handle)
	if err != nil {
		return err
	}
	stopAnnouncing, err := r.Bus.AnnounceBackground(func() (running []*pb.Check) {
		for _, b := range r.runningIn(env) {
			running = append(running, b.state())
		}
		return running
	})
	if err != nil {
		stopServing()
		return err
	}
	env.withdraw = func() { stopAnnouncing(); stopServing(); ports.close() }
	return nil
}

func (r *Runner) unregister(env *environment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if env.withdraw != nil && !slices.ContainsFunc(env.background, (*backgroundCommand).running) {
		env.withdraw()
		env.withdraw = nil
	}
}

func (r *Runner) runningIn(env *environment) []*backgroundCommand {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(env.background), func(b *backgroundCommand) bool { return !b.running() })
}

// dial prefers the command that is known to listen on the port: a sub-agent's may have a loopback of its own.
func (r *Runner) dial(env *environment, port int) (net.Conn, error) {
	running := r.runningIn(env)
	if len(running) == 0 {
		return nil, bus.ErrNoSandbox
	}
	at := slices.IndexFunc(running, func(b *backgroundCommand) bool { return slices.Contains(b.Ports(), int32(port)) })
	if at < 0 { // and never the proxy, which would let whoever forwards a port use the command's access
		return nil, fmt.Errorf("no background command listens on port %d", port)
	}
	return running[at].Dial(port)
}

// stopBackgroundOf ends a sub-agent's own background commands, whose files go with its fork.
func (r *Runner) stopBackgroundOf(s *session) {
	for _, b := range r.runningIn(s.env) {
		if b.owner == s.sandbox {
			b.stop(errors.New("its sub-agent has ended"))
			<-b.ended
		}
	}
}

// ShowToBackground gives a run's background commands its view as it is after a call's changes.
func (r *Runner) ShowToBackground(ctx context.Context, call *tools.Call, changes []*pb.FileChange) {
	r.mu.Lock()
	env, s := r.environments[call.Grant.GetConversation()], r.runs[bus.JournalOf(call.Task, call.Run)]
	r.mu.Unlock()
	if env == nil {
		return
	}
	env.touch()
	for _, b := range r.runningIn(env) {
		if b.owner == env.sandbox && isMain(call.Task, call.Run) || s != nil && b.owner == s.sandbox {
			_ = b.Show(tools.Lay(ctx, call.View, call.Blobs, call.Task, changes)) // a command may have put anything in the way, in its own view
		}
	}
}

type backgroundArgs struct {
	ID string `json:"id" jsonschema:"the background command's id"`
}

func (r *Runner) backgroundTools() []tools.Tool {
	with := func(act func(context.Context, *backgroundCommand) error) func(context.Context, *tools.Call, backgroundArgs) (*pb.ToolResult, error) {
		return func(ctx context.Context, call *tools.Call, args backgroundArgs) (*pb.ToolResult, error) {
			return r.once(ctx, call, func(*session) (*pb.ToolResult, error) { // reading uses the output up, so a repeat would find none
				b, err := r.findBackground(call, args.ID)
				if err == nil {
					err = act(ctx, b)
				}
				if err != nil {
					return nil, err
				}
				return &pb.ToolResult{Output: b.read()}, nil
			})
		}
	}
	return []tools.Tool{
		tools.Reading(&pb.ToolSpec{Name: tool.ReadOutput, Agents: tool.ForAll, Description: "Get what a background command has printed since you last looked."},
			with(func(context.Context, *backgroundCommand) error { return nil })),
		tools.Reading(&pb.ToolSpec{Name: tool.StopCommand, Agents: tool.ForAll, Description: "Stop a background command."},
			with(func(ctx context.Context, b *backgroundCommand) error {
				b.stop(lifetime.ErrStopped)
				select {
				case <-b.ended:
				case <-ctx.Done():
				}
				return ctx.Err()
			})),
	}
}

func (r *Runner) findBackground(call *tools.Call, id string) (*backgroundCommand, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if env := r.environments[call.Grant.GetConversation()]; env != nil {
		for _, b := range env.background {
			if b.state().GetId() == id {
				return b, nil
			}
		}
	}
	return nil, fmt.Errorf("no background command %.40q is running: they end with errand, or after %s idle. Start it again if you need it", id, idleLimit)
}
