package bus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/version"
	pb "github.com/errand/errand/proto/errand/v1"
)

// ErrNameTaken means that two toolhosts serve one workspace from different folders, or under different policies.
var ErrNameTaken = errors.New("the workspace's name is taken")

const (
	pingPatience = time.Second
	rivalsEvery  = 5 * time.Second
	// pingBacklog lets a large cluster answer at once.
	pingBacklog = 1024
)

func (q Queue) pingSubject() string { return pingPrefix + q.kind + "." + q.name }

func (b *Bus) toolhostPing(workspace string) string {
	return pingPrefix + "toolhost." + b.route(workspace)
}

// HasConsumer reports whether any process works a queue. One that is connected but frozen counts.
func (b *Bus) HasConsumer(ctx context.Context, queue Queue) (bool, error) {
	return b.ping(ctx, queue.pingSubject(), func(*pb.Presence) bool { return false })
}

// HasOtherConsumers reports whether a process other than these answers for a queue.
func (b *Bus) HasOtherConsumers(ctx context.Context, queue Queue, processes []string) (answered bool, err error) {
	if queue.Private() {
		return false, nil
	}
	_, err = b.ping(ctx, queue.pingSubject(), func(*pb.Presence) bool { answered = true; return false }, processes...)
	return answered, err
}

// Served reports whether any toolhost serves a workspace.
func (b *Bus) Served(ctx context.Context, workspace string) (bool, error) {
	return b.ping(ctx, b.toolhostPing(workspace), func(*pb.Presence) bool { return false })
}

// ServedFolder returns the machine and the folder that a workspace's toolhost serves, or "" if none answers.
func (b *Bus) ServedFolder(ctx context.Context, workspace string) (folder string, err error) {
	_, err = b.ping(ctx, b.toolhostPing(workspace), func(presence *pb.Presence) bool {
		folder = presence.GetFolder()
		return false
	})
	return folder, err
}

// FolderName names a folder of this machine as its toolhost announces it.
func FolderName(dir string) string {
	machine, _ := os.Hostname() // without it, the folder alone tells toolhosts apart
	return machine + ":" + filepath.ToSlash(dir)
}

// ping passes on answers until more returns false or a second is up, and reports whether anyone listens.
func (b *Bus) ping(ctx context.Context, subject string, more func(*pb.Presence) bool, except ...string) (listening bool, err error) {
	question, err := proto.Marshal(&pb.Ping{Except: except})
	if err != nil {
		return false, err
	}
	err = b.retry(ctx, func() error {
		brief, cancel := context.WithTimeout(ctx, pingPatience)
		defer cancel()
		err := b.exchange(brief, &nats.Msg{Subject: subject, Data: question}, pingBacklog, func(reply *nats.Msg) bool {
			presence := new(pb.Presence)
			return proto.Unmarshal(reply.Data, presence) != nil || more(presence)
		})
		listening = !errors.Is(err, errNoResponders)
		if !listening || brief.Err() != nil {
			return ctx.Err()
		}
		return err
	})
	return listening, err
}

// announce answers pings on some subjects until withdrawn. Describe adds what only the role knows.
func (b *Bus) announce(process string, describe func(self *pb.Presence, presenceSubject bool), subjects ...string) (withdraw func(), err error) {
	var subs []*nats.Subscription
	withdraw = func() {
		for _, sub := range subs {
			unsubscribe(sub)
		}
	}
	started := timestamppb.Now()
	for _, subject := range subjects {
		if subject == presenceSubject && b.private != "" {
			continue
		}
		sub, err := b.conn.Subscribe(subject, func(msg *nats.Msg) {
			if ping := new(pb.Ping); proto.Unmarshal(msg.Data, ping) == nil && slices.Contains(ping.GetExcept(), process) {
				return
			}
			self := &pb.Presence{Holder: b.holder, Version: version.String(), StartedAt: started, Protocol: Protocol}
			describe(self, subject == presenceSubject)
			if presence, err := proto.Marshal(self); err == nil {
				_ = msg.Respond(presence) // the asker times out
			}
		})
		if err != nil {
			withdraw()
			return nil, fmt.Errorf("answer pings: %w", err)
		}
		subs = append(subs, sub)
	}
	return withdraw, nil
}

// holdName announces a toolhost unless its name is taken. Two that start at
// once, or on two sides of a partition, meet later: then the younger is evicted.
func (b *Bus) holdName(ctx context.Context, service Service, evict context.CancelCauseFunc) (withdraw func(), err error) {
	subject, self := b.toolhostPing(service.Workspace), func(self *pb.Presence, _ bool) {
		self.Role, self.Workspace, self.Folder, self.Repositories, self.Policy = ToolhostRole, service.Workspace, service.Folder, service.Repositories, service.policy()
	}
	if b.private != "" || service.Folder == "" {
		return b.announce("", self, subject)
	}
	findRival := func(starting bool, earlier func(*pb.Presence) bool) (taken error) {
		_, err := b.ping(ctx, subject, func(other *pb.Presence) bool {
			if other.GetFolder() != service.Folder && earlier(other) {
				taken = fmt.Errorf("%w: %s already serves %s as %q; stop it, or choose another name with --workspace",
					ErrNameTaken, other.GetHolder(), other.GetFolder(), service.Workspace)
			}
			if taken == nil && starting && !proto.Equal(other.GetPolicy(), service.policy()) { // each call would go by either
				taken = fmt.Errorf("%w: %s already serves %q under another [policy]; stop it first", ErrNameTaken, other.GetHolder(), service.Workspace)
			}
			return taken == nil
		})
		return errors.Join(taken, err)
	}
	if err := findRival(true, func(*pb.Presence) bool { return true }); err != nil {
		return nil, err
	}
	started := time.Now()
	go func() {
		for contexts.Sleep(ctx, rivalsEvery) == nil {
			if err := findRival(false, func(other *pb.Presence) bool { return other.GetStartedAt().AsTime().Before(started) }); errors.Is(err, ErrNameTaken) {
				evict(err)
			}
		}
	}()
	return b.announce("", self, subject, presenceSubject)
}
