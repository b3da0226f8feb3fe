package measure

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// BenchmarkWorkers is the scaling run: worker processes of 16 slots on a slow
// model, with four tasks for each slot. 100 %-of-ideal means that no slot was ever idle.
func BenchmarkWorkers(b *testing.B) {
	binary := build(b)
	for _, pause := range []time.Duration{500 * time.Millisecond, 2 * time.Second} {
		b.Run(fmt.Sprint("reply=", pause), func(b *testing.B) { scale(b, binary, pause) })
	}
}

func scale(b *testing.B, binary string, pause time.Duration) {
	const slots, rounds, steps = 16, 4, 5
	for _, workers := range []int{1, 2, 4, 8} {
		b.Run(fmt.Sprint("workers=", workers), func(b *testing.B) {
			e := newBench(b, binary, steps, pause)
			nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: b.TempDir(), NoSigs: true})
			e.must(err)
			nats.Start()
			b.Cleanup(nats.Shutdown)
			if !nats.ReadyForConnections(time.Minute) {
				b.Fatal("NATS did not start")
			}
			e.env = append(e.env, "NATS_URL="+nats.Addr().(*net.TCPAddr).String(), "ERRAND_WORKSPACE=measure")
			e.serve("coordinator")
			e.serve("toolhost", "--dir", e.workspace)
			for range workers {
				e.serve("worker", "--concurrency", fmt.Sprint(slots))
			}
			tasks := workers * slots * rounds
			for b.Loop() {
				if reports, _ := e.batch("explore", tasks, tasks); strings.Count(reports, "\n") != tasks {
					b.Fatal("a task is missing")
				}
			}
			b.ReportMetric(float64(b.N*tasks*steps)/b.Elapsed().Seconds(), "steps/s")
			b.ReportMetric(100*float64(b.N)*(rounds*steps*pause).Seconds()/b.Elapsed().Seconds(), "%-of-ideal")
		})
	}
}
