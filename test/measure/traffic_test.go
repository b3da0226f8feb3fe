package measure

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/bus/broker"
)

// BenchmarkTraffic gives what a step's messages cost with no agent, model, tool or encoding: bare nats.go appends
// a reply while it asks for a 4.7 KB result, appends that, and follows both. No step on a broker can cost less.
func BenchmarkTraffic(b *testing.B) {
	binary := build(b)
	for _, load := range []struct{ runs, steps int }{{50, 80}, {1, 200}} {
		b.Run(fmt.Sprint("at-once=", load.runs), func(b *testing.B) {
			var cpu time.Duration
			for b.Loop() {
				cpu += trafficCost(b, binary, load.runs, load.steps) - trafficCost(b, binary, load.runs, 0)
			}
			b.ReportMetric(cpu.Seconds()*1000/float64(b.N*load.runs*load.steps), "cpu-ms/step")
		})
	}
}

func trafficCost(b *testing.B, binary string, runs, steps int) time.Duration {
	e := newBench(b, binary, 0, 0)
	e.errand("ps") // which creates the streams
	options, err := broker.Attach(e.state, binary, "broker")
	e.must(err)
	conn, err := nats.Connect("", options...)
	e.must(err)
	js, err := jetstream.New(conn)
	e.must(err)
	reply, result := make([]byte, 150), make([]byte, 4700)
	_, err = conn.Subscribe("tool", func(call *nats.Msg) { _ = call.Respond(result) }) // the caller would time out
	e.must(err)
	_, err = conn.Subscribe("errand.feed.>", func(*nats.Msg) {})
	e.must(err)

	before := e.ownCPU()
	var group errgroup.Group
	for run := range runs {
		group.Go(func() error {
			journal, last := string(bus.RunJournal(strconv.Itoa(run), "run")), uint64(0)
			for range steps {
				replied, err := js.PublishAsync(journal, reply, jetstream.WithExpectLastSequencePerSubject(last))
				if err != nil {
					return err
				}
				ran, err := conn.RequestWithContext(b.Context(), "tool", reply)
				if err != nil {
					return err
				}
				stored, err := js.Publish(b.Context(), journal, ran.Data, jetstream.WithExpectLastSequencePerSubject((<-replied.Ok()).Sequence))
				if err != nil {
					return err
				}
				last = stored.Sequence
			}
			return nil
		})
	}
	e.must(group.Wait())
	used := e.ownCPU() - before
	conn.Close()
	return used + e.stopBroker()
}

func (e *bench) ownCPU() time.Duration {
	var usage syscall.Rusage
	e.must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
