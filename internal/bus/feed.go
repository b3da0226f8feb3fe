package bus

import (
	"fmt"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	pb "github.com/errand/errand/proto/errand/v1"
)

// feedBacklog is how many pushes may wait for the router, which never blocks.
const feedBacklog = 8192

// sharedFilters match what others may write to a held task's log. They leave out its runs' journals and its grants, which this
// process writes, and its submission, which comes before it. They serve all tasks, since each new wildcard costs the server a search.
var sharedFilters = []string{"*.*", "*.inbox.*", "*.proposal.*", "*.check.*", "*.question.*"}

// push is an event that has just been stored.
type push struct {
	stored
	// previous is the sequence of its subject's event before it.
	previous uint64
	// event is set if this process wrote it, and then there is nothing to decode.
	event *pb.Event
}

// feed routes the log's pushes to followers, on one goroutine for all of them.
type feed struct {
	conn     *nats.Conn
	messages chan *nats.Msg
	closed   chan struct{}
	close    func()
	// start and subscribeShared each act once.
	start           func()
	subscribeShared func() error
	// markers has a channel to close for each message that flush has put in line.
	markers sync.Map

	mu        sync.Mutex
	followers map[*nats.Subscription]*Follower
	// localTasks has the followers of tasks whose runs are all in this process.
	localTasks map[string]*Follower
}

func newFeed() *feed {
	f := &feed{closed: make(chan struct{}), followers: map[*nats.Subscription]*Follower{}, localTasks: map[string]*Follower{}}
	f.close = sync.OnceFunc(func() { close(f.closed) })
	f.start = sync.OnceFunc(func() {
		f.messages = make(chan *nats.Msg, feedBacklog)
		go f.route()
	})
	f.subscribeShared = sync.OnceValue(func() error {
		for _, filter := range sharedFilters {
			if _, err := f.conn.ChanSubscribe(feedPrefix+filter, f.messages); err != nil {
				return err
			}
		}
		return nil
	})
	return f
}

func (f *feed) add(follower *Follower) (err error) {
	f.start()
	f.mu.Lock()
	defer f.mu.Unlock()
	subject := follower.subject
	if f.localTasks[token(follower.localTask)] != nil { // a second copy of the job must not displace the first
		follower.localTask = ""
	}
	if follower.localTask != "" {
		subject, err = LeadJournal(follower.localTask), f.subscribeShared()
	}
	if err == nil {
		follower.sub, err = f.conn.ChanSubscribe(subject.feed(), f.messages)
	}
	if err != nil {
		return fmt.Errorf("follow the log: %w", err)
	}
	f.followers[follower.sub] = follower
	if follower.localTask != "" {
		f.localTasks[token(follower.localTask)] = follower
	}
	return nil
}

func (f *feed) remove(follower *Follower) {
	unsubscribe(follower.sub)
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.followers, follower.sub)
	if f.localTasks[token(follower.localTask)] == follower {
		delete(f.localTasks, token(follower.localTask))
	}
}

func (f *feed) route() {
	for overflowed := false; ; {
		select {
		case msg := <-f.messages:
			waiting := len(f.messages)
			overflowed = overflowed || waiting >= feedBacklog-1 // the client drops what does not fit
			f.deliver(msg)
			if overflowed && waiting == 0 {
				overflowed = false
				f.markAllMissed()
			}
		case <-f.closed:
			return
		}
	}
}

func (f *feed) deliver(msg *nats.Msg) {
	if reached, isMarker := f.markers.LoadAndDelete(msg); isMarker {
		close(reached.(chan struct{}))
		return
	}
	subject := logPrefix + strings.TrimPrefix(msg.Subject, feedPrefix)
	f.mu.Lock()
	follower := f.followers[msg.Sub]
	if follower == nil {
		task, _, _ := Subject(subject).split()
		follower = f.localTasks[task]
	}
	f.mu.Unlock()
	if follower != nil {
		message := stored{subject, sequenceHeader(msg, jetstream.SequenceHeader), msg.Header, msg.Data}
		follower.enqueue(push{stored: message, previous: sequenceHeader(msg, jetstream.LastSequenceHeader)})
		follower.loop.Wake()
	}
}

// deliverLocally passes the result of an append to a follower that hears of that journal only from this process.
func (f *feed) deliverLocally(appended push, err error) {
	task, kind, _ := Subject(appended.subject).split()
	f.mu.Lock()
	follower := f.localTasks[task]
	f.mu.Unlock()
	if follower == nil || kind != "run" {
		return
	}
	if err != nil { // it may have been stored all the same
		follower.markMissed()
		return
	}
	if appended.event.GetRunFinished() != nil {
		f.flush() // whoever hears of a run's end must have heard of its commands and actions
	}
	follower.enqueue(appended)
	follower.loop.WakeInline()
}

// flush returns once every push that has arrived is with its follower.
func (f *feed) flush() {
	marker, reached := new(nats.Msg), make(chan struct{})
	f.markers.Store(marker, reached)
	select {
	case f.messages <- marker:
	case <-f.closed:
	}
	select {
	case <-reached:
	case <-f.closed:
	}
}

func (f *feed) markAllMissed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, follower := range f.followers {
		follower.markMissed()
	}
}
