package bus

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/errand/errand/proto/errand/v1"
)

// The roles, as a Presence names them.
const (
	Coordinator  = "coordinator"
	Worker       = "worker"
	ToolhostRole = "toolhost"
)

func (q Queue) role() string {
	return map[string]string{taskJobs: Coordinator, runJobs: Worker, checkoutJobs: ToolhostRole}[q.kind]
}

func queueOf(consumer string) Queue {
	kind, name, _ := strings.Cut(consumer, "-")
	return Queue{kind, name}
}

// How long a list waits for more processes, once every role has answered and no answer has followed.
const localStragglers, clusterStragglers = 50 * time.Millisecond, 300 * time.Millisecond

// ListProcesses returns the processes that answer within a second, and the queues as a coordinator sees them.
// It ends sooner once every role has answered, so it may miss a slow process but never a whole role.
func (b *Bus) ListProcesses(ctx context.Context) ([]*pb.Presence, []*pb.Queue, error) {
	if b.embedded {
		return b.listProcesses(ctx, localStragglers)
	}
	return b.listProcesses(ctx, clusterStragglers)
}

func (b *Bus) listProcesses(ctx context.Context, patience time.Duration) (processes []*pb.Presence, queues []*pb.Queue, err error) {
	heard := map[string]bool{} // a ping that is sent again is answered again
	absent := map[string]bool{Coordinator: true, Worker: true, ToolhostRole: true}
	gathering, enough := context.WithCancel(ctx)
	defer enough()
	quiet := time.AfterFunc(time.Hour, enough) // answers set it
	defer quiet.Stop()
	_, err = b.ping(gathering, presenceSubject, func(presence *pb.Presence) bool {
		delete(absent, presence.GetRole())
		if len(absent) == 0 {
			quiet.Reset(patience)
		}
		if len(presence.GetQueues()) > 0 {
			queues, presence.Queues = presence.GetQueues(), nil
		}
		self := fmt.Sprint(presence.GetHolder(), presence.GetQueue(), presence.GetWorkspace(), presence.GetStartedAt().AsTime())
		if !heard[self] {
			heard[self], processes = true, append(processes, presence)
		}
		return true
	})
	if gathering.Err() != nil {
		err = ctx.Err()
	}
	return processes, queues, err
}

// Depths returns every shared queue, with its lanes summed. A guest may not ask.
func (b *Bus) Depths(ctx context.Context) ([]*pb.Queue, error) {
	stream, err := b.js.Stream(ctx, jobsStream)
	if err != nil {
		return nil, err
	}
	queues, consumers := map[string]*pb.Queue{}, stream.ListConsumers(ctx)
	for info := range consumers.Info() {
		lane := queueOf(info.Name)
		if lane.Private() {
			continue
		}
		name := strings.TrimSuffix(info.Name, bulkSuffix)
		if queues[name] == nil {
			queues[name] = &pb.Queue{Name: name}
		}
		queue, taken := queues[name], info.Created
		waiting, held := int32(info.NumPending), int32(info.NumAckPending)
		if held > 0 { // to the server, a job is held until its next holder acks it
			if hasConsumer, err := b.HadConsumerRecently(ctx, lane); err == nil && !hasConsumer {
				waiting, held = waiting+held, 0
			}
		}
		queue.Waiting, queue.Held = queue.GetWaiting()+waiting, queue.GetHeld()+held
		if lane.isBulk() {
			queue.WaitingBulk = waiting
		}
		if info.Delivered.Last != nil {
			taken = *info.Delivered.Last
		}
		if waiting > 0 {
			queue.Stalled = durationpb.New(max(queue.GetStalled().AsDuration(), info.TimeStamp.Sub(taken).Round(time.Second)))
		}
	}
	return slices.SortedFunc(maps.Values(queues), func(a, b *pb.Queue) int { return strings.Compare(a.GetName(), b.GetName()) }), consumers.Err()
}
