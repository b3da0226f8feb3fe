package bus_test

import (
	"encoding/json"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

func TestAQuietFollowerStopsSearchingOldEventsAndStillFindsItsOwn(t *testing.T) {
	s := newStore(t)
	b, awaited := s.connect(), bus.RunJournal("quiet", "run")
	var heard string
	follower, err := b.Track(s.ctx, awaited, func(event *pb.Event) error { heard += event.GetNotice().GetText(); return nil })
	s.must(err)
	defer follower.Close() // it is never run, as if every push were lost
	others := b.Appender(bus.RunJournal("busy", "run"), 0)
	for range 100 {
		s.must(others.Append(s.ctx, notice("other")))
	}
	for range bus.Confirmations {
		s.must(follower.Recheck(s.ctx))
	}

	spy := s.raw().Conn()
	reads, err := spy.SubscribeSync("$JS.API.DIRECT.GET." + bus.LogStream)
	s.must(err)
	s.must(spy.Flush())
	s.must(b.Appender(awaited, 0).Append(s.ctx, notice("own")))
	s.must(follower.Recheck(s.ctx))
	equal(t, "what it heard", heard, "own")

	var read *nats.Msg
	read, err = reads.NextMsgWithContext(s.ctx)
	s.must(err)
	var request struct{ Seq uint64 }
	s.must(json.Unmarshal(read.Data, &request))
	equal(t, "where it began to search", request.Seq, 101)
}

func TestASlowFollowerHearsEveryEventOnceAndInOrder(t *testing.T) {
	const events = 300 // more than may wait for it
	s := newStore(t)
	b, heard := s.connect(), make(chan string)
	follower, err := b.Track(s.ctx, bus.TaskLog("task"), func(event *pb.Event) error {
		heard <- event.GetNotice().GetText()
		return nil
	})
	s.must(err)
	follower.Start(s.ctx, func(error) {})
	writer := s.connect().Appender(bus.RunJournal("task", "run"), 0)
	for n := range events {
		s.must(writer.Append(s.ctx, notice(strconv.Itoa(n))))
	}
	for n := range events {
		equal(t, "event", next(s, heard), strconv.Itoa(n))
	}
}

func TestAHolderHearsItsOwnRunWithoutTheServerAndAfterWhatCameBefore(t *testing.T) {
	s := newStore(t)
	b, err := bus.Connect(s.ctx, bus.Options{NATS: []nats.Option{nats.InProcessServer(s)}, Embedded: true, Private: true})
	s.must(err)
	defer b.Close()
	heard := make(chan *pb.Event, 2)
	follower, err := b.TrackJob(s.ctx, bus.Delivery{Job: &pb.Job{Task: "task"}, Queue: b.Tasks()}, func(event *pb.Event) error {
		heard <- event
		return nil
	})
	s.must(err)
	follower.Start(s.ctx, func(error) {})
	duplicate, err := b.TrackJob(s.ctx, bus.Delivery{Job: &pb.Job{Task: "task"}, Queue: b.Tasks()}, func(*pb.Event) error { return nil })
	s.must(err)
	duplicate.Close() // which must not affect the first
	other := s.connect()
	for n := range 50 {
		id, finished := strconv.Itoa(n), &pb.Event{Kind: &pb.Event_RunFinished{RunFinished: &pb.RunFinished{}}}
		s.must(other.Post(s.ctx, bus.Check("task", id), &pb.Event{Kind: &pb.Event_Check{Check: &pb.Check{Id: id}}}))
		s.must(b.Appender(bus.RunJournal("task", id), 0).Append(s.ctx, finished))
		equal(t, "the first event", next(s, heard).GetCheck().GetId(), id)
		equal(t, "the second", next(s, heard), finished)
	}
}
