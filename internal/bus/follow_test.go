package bus_test

import (
	"encoding/json"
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
