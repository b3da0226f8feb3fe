package bus_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

var journal = bus.RunJournal("task", "run")

func TestOfRivalWritersOneWinsAndTheRestAreFenced(t *testing.T) {
	s := newStore(t)
	b, results := s.connect(), make([]error, 8)
	var rivals sync.WaitGroup
	for rival := range results {
		rivals.Go(func() { results[rival] = b.Appender(journal, 0).Append(s.ctx, notice(strconv.Itoa(rival))) })
	}
	rivals.Wait()
	var winners []string
	for rival, err := range results {
		if !errors.Is(err, bus.ErrFenced) {
			s.must(err)
			winners = append(winners, strconv.Itoa(rival))
		}
	}
	equal(t, "winners", len(winners), 1)
	equal(t, "the journal", fmt.Sprint(s.notices(b, journal)), fmt.Sprint(winners))
}

func TestAClaimShutsOutTheEarlierHolderButACopyOfTheJobCannot(t *testing.T) {
	s := newStore(t)
	b := s.connect()
	first := b.Appender(journal, 0)
	claim, err := first.Claim(s.ctx, bus.Delivery{Job: new(pb.Job), Sequence: 1}, nil)
	s.must(err)
	second := b.Appender(journal, claim.GetSequence())
	_, err = second.Claim(s.ctx, bus.Delivery{Job: new(pb.Job), Sequence: 2}, claim.GetClaimed())
	equal(t, "a copy's claim", err, bus.ErrDuplicate)
	_, err = second.Claim(s.ctx, bus.Delivery{Job: &pb.Job{Epoch: 1}, Sequence: 2}, claim.GetClaimed())
	s.must(err)
	equal(t, "the earlier holder's append", first.Append(s.ctx, notice("late")), bus.ErrFenced)

	s.must(b.Erase(s.ctx, "task"))
	equal(t, "fenced once erased", errors.Is(second.Append(s.ctx, notice("late")), bus.ErrFenced), true)
}

func TestAWriterCarriesOnAfterAnAppendWhoseAckWasLost(t *testing.T) {
	s := newStore(t)
	b := s.connect()
	writer, lost := b.Appender(journal, 0), notice("unacknowledged")
	lost.Writer = writer.Writer()
	data, err := proto.Marshal(lost)
	s.must(err)
	_, err = s.raw().Publish(s.ctx, string(journal), data)
	s.must(err)
	s.must(writer.Append(s.ctx, notice("next")))
	equal(t, "the journal", fmt.Sprint(s.notices(b, journal)), "[unacknowledged next]")
}

func TestAnUnreadableOrMisplacedEventIsReadAsNoKind(t *testing.T) {
	s := newStore(t)
	b := s.connect()
	_, err := s.raw().Publish(s.ctx, string(journal), []byte("\xff\xff"))
	s.must(err)
	s.must(b.Post(s.ctx, bus.Closing("task"), notice("misplaced")))
	s.must(b.Post(s.ctx, journal, notice("sound")))
	equal(t, "the log", strings.Join(s.notices(b, bus.Everything), ","), ",,sound")
}

func TestAppendsAndAFollowerComeThroughARestartOnceAndInOrder(t *testing.T) {
	s := newStore(t)
	const events = 700 // several pages, and more than a follower's backlog
	writer, reader, seen := s.connect().Appender(journal, 0), s.connect(), make(chan string)
	s.background(func(ctx context.Context) error {
		return reader.Follow(ctx, bus.TaskLog("task"), 0, func(event *pb.Event) error {
			select {
			case seen <- event.GetNotice().GetText():
			case <-ctx.Done():
			}
			return nil
		})
	})
	s.must(reader.Post(s.ctx, bus.RunJournal("another", "run"), notice("not followed")))
	halfway, written := make(chan bool, 1), make(chan error, 1)
	go func() {
		var err error
		for n := 0; n < events && err == nil; n++ {
			err = writer.Append(s.ctx, notice(strconv.Itoa(n)))
			if n == events/2 {
				halfway <- true
			}
		}
		written <- err
	}()
	next(s, halfway)
	s.restart()
	for n := range events {
		if got := next(s, seen); got != strconv.Itoa(n) {
			t.Fatalf("event %d is %q", n, got)
		}
	}
	s.must(next(s, written))
	equal(t, "events stored", len(s.notices(reader, journal)), events)
}

func TestTrackPassesOnWhatIsStoredBeforeItReturnsAndThenTheRest(t *testing.T) {
	s := newStore(t)
	b, seen := s.connect(), make(chan string, 2)
	s.must(b.Post(s.ctx, journal, notice("before")))
	follower, err := b.Track(s.ctx, bus.TaskLog("task"), func(event *pb.Event) error {
		seen <- event.GetNotice().GetText()
		return nil
	})
	s.must(err)
	equal(t, "events passed on", len(seen), 1)
	s.must(b.Post(s.ctx, journal, notice("after")))
	follower.Start(s.ctx, func(error) {})
	equal(t, "events", next(s, seen)+" "+next(s, seen), "before after")
}
