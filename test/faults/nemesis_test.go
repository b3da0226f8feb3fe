//go:build faults && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// fault is one thing done to one process.
type fault struct {
	kind   string
	victim *process
	at     time.Time
}

// nemesis has one fault at a time among the servers, so that a majority stands, and
// beside it one among the processes of each role.
type nemesis struct {
	t       *testing.T
	cluster *cluster
	size    plan
	cancel  context.CancelFunc
	hands   sync.WaitGroup

	mu     sync.Mutex
	faults []fault
}

func startNemesis(t *testing.T, c *cluster, size plan) *nemesis {
	ctx, cancel := context.WithTimeout(t.Context(), size.faultsFor)
	n := &nemesis{t: t, cluster: c, size: size, cancel: cancel}
	t.Cleanup(func() { n.stop() })
	n.hands.Go(func() { n.torment(ctx, 1, c.servers, size.serversRest) })
	n.hands.Go(func() { n.torment(ctx, 2, c.workers, size.longestFault/6) })
	n.hands.Go(func() { n.torment(ctx, 3, c.coordinators, size.longestFault*2/3) })
	n.hands.Go(func() { n.torment(ctx, 4, c.toolhosts, size.longestFault/3) })
	return n
}

// stop mends what is broken and returns all that was done.
func (n *nemesis) stop() []fault {
	n.cancel()
	n.hands.Wait()
	return n.faults
}

// deal returns every fault of every victim once, shuffled, so that no seed leaves a kind out.
func (n *nemesis) deal(random *rand.Rand, victims []*process) (deck []fault) {
	for _, victim := range victims {
		deck = append(deck, fault{kind: "kill", victim: victim}, fault{kind: "freeze", victim: victim})
		if n.cluster.partitions {
			deck = append(deck, fault{kind: "partition", victim: victim})
		}
	}
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func (n *nemesis) torment(ctx context.Context, hand uint64, victims []*process, rest time.Duration) {
	random := rand.New(rand.NewPCG(*seed, hand))
	upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
	for deck := []fault(nil); pause(ctx, rest/2+upTo(rest)); deck = deck[1:] {
		if len(deck) == 0 {
			deck = n.deal(random, victims)
		}
		next := deck[0]
		next.at = time.Now()
		lasts, total := upTo(n.size.longestFault), random.IntN(2) == 0
		if next.kind == "kill" {
			lasts /= 3
		}
		fmt.Fprintf(n.t.Output(), "%s %s %s for %s\n", next.at.Format("15:04:05.000"), next.kind, next.victim.name, lasts.Round(100*time.Millisecond))
		n.mu.Lock()
		n.faults = append(n.faults, next)
		n.mu.Unlock()

		heal, err := n.inflict(next, total)
		pause(ctx, lasts)
		if err := errors.Join(err, heal()); err != nil {
			n.t.Error(err)
			return
		}
	}
}

// inflict cuts a partitioned host off from the servers and, if total, from all else too.
// So a role may still reach the model, and a server its clients.
func (n *nemesis) inflict(f fault, total bool) (heal func() error, err error) {
	p := f.victim
	switch f.kind {
	case "kill":
		return p.start, p.kill()
	case "freeze":
		return func() error { return p.running.Process.Signal(syscall.SIGCONT) }, p.running.Process.Signal(syscall.SIGSTOP)
	}
	from := []string{subnet + "0/24"}
	if !total {
		from = nil
		for _, server := range n.cluster.servers {
			from = append(from, server.address)
		}
	}
	return func() error { return mend(p.name) }, cut(p.name, from)
}

// pause reports whether the whole time passed.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

func census(faults []fault) string {
	counts := map[string]int{}
	for _, f := range faults {
		role, _, _ := strings.Cut(f.victim.name, "-")
		counts[role+" "+f.kind]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(kind, " ", counts[kind]))
	}
	return fmt.Sprintf("%d faults (%s)", len(faults), strings.Join(parts, ", "))
}
