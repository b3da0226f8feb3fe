package bus

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// backgroundPing is answered only by toolhosts that have a background command running.
	backgroundPing = pingPrefix + "background.all"
	// gatherFor is how long more toolhosts are waited for, once the first has answered.
	gatherFor = 150 * time.Millisecond
)

// ErrNoSandbox means that no background command of a conversation is running, so it has no port to reach.
var ErrNoSandbox = errors.New("no background command is running there")

// AnnounceBackground answers for this process's background commands, until it is withdrawn.
// The log cannot say which are running: a toolhost that is killed does not record their end.
func (b *Bus) AnnounceBackground(running func() []*pb.Check) (withdraw func(), err error) {
	return b.announce("", func(self *pb.Presence, _ bool) { self.Background = running() }, backgroundPing)
}

// Background returns the background commands that are running now, in any workspace.
func (b *Bus) Background(ctx context.Context) (running []*pb.Check, err error) {
	gathering, enough := context.WithCancel(ctx)
	defer enough()
	_, err = b.ping(gathering, backgroundPing, func(presence *pb.Presence) bool {
		running = append(running, presence.GetBackground()...)
		time.AfterFunc(gatherFor, enough)
		return true
	})
	if gathering.Err() != nil {
		err = ctx.Err()
	}
	return running, err
}

// tunnelSubject has the form of a gate's, which people may reach and workers may not.
func tunnelSubject(conversation string) string { return gatePrefix + "+ports-" + token(conversation) }

// ServeTunnel answers requests for the ports of a conversation's sandbox, until it is withdrawn.
func (b *Bus) ServeTunnel(conversation string, handle func(*pb.Tunnel) *pb.Tunnel) (withdraw func(), err error) {
	sub, err := b.conn.Subscribe(tunnelSubject(conversation), func(msg *nats.Msg) {
		go func() { // a read waits, and callbacks are serial
			request := new(pb.Tunnel)
			if proto.Unmarshal(msg.Data, request) != nil {
				return
			}
			if reply, err := proto.Marshal(handle(request)); err == nil {
				_ = msg.Respond(reply) // the client drops the connection
			}
		}()
	})
	return func() { unsubscribe(sub) }, err
}

// Tunnel sends one request. It is never repeated, since that could send or skip bytes twice.
func (b *Bus) Tunnel(ctx context.Context, conversation string, request *pb.Tunnel) (*pb.Tunnel, error) {
	data, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	reply := new(pb.Tunnel)
	var malformed error
	err = b.exchange(ctx, &nats.Msg{Subject: tunnelSubject(conversation), Data: data}, 1, func(msg *nats.Msg) bool {
		malformed = proto.Unmarshal(msg.Data, reply)
		return false
	})
	if errors.Is(err, errNoResponders) {
		return nil, ErrNoSandbox
	}
	return reply, cmp.Or(err, malformed)
}
