//go:build faults && linux

package faults

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand/errand/test/need"
)

var (
	seed   = flag.Uint64("seed", 1, "seeds the choice of faults")
	tasks  = flag.Int("tasks", 200, "tasks of the run in namespaces")
	atOnce = flag.Int("at-once", 25, "how many of those are open at a time")
	rare   = flag.Int("rare", 100, "each rare job is one in this many of those tasks: a multiple of 20")
	logs   = flag.String("logs", "", "keep each process's log, or a local store that will not open, in this `folder`")
)

// plan is the size of a run.
type plan struct {
	// A gate writes one change at a time, so a large run needs several workspaces.
	tasks, atOnce, workspaces int
	// rare is the number of tasks that have each rare job once.
	rare  int
	lease time.Duration
	// A fault lasts up to longestFault, and none starts after faultsFor.
	longestFault, faultsFor time.Duration
	// serversRest is long: an election takes up to nine seconds, and no task moves meanwhile.
	serversRest time.Duration
	// patience turns a hang into a failure.
	patience time.Duration
}

func TestLoopback(t *testing.T) {
	run(t, build(t), loopback{}, plan{
		tasks: 40, atOnce: 10, workspaces: 1, rare: 20, lease: 3 * time.Second,
		serversRest: 3 * time.Second, longestFault: 5 * time.Second, faultsFor: 15 * time.Second, patience: 3 * time.Minute,
	})
}

func TestNamespaces(t *testing.T) {
	if programs := os.Getenv(insideVariable); programs != "" {
		run(t, programs, newBridge(t), plan{
			tasks: *tasks, atOnce: *atOnce, workspaces: min(1+*tasks/1000, 9), rare: *rare, lease: 5 * time.Second,
			serversRest: 45 * time.Second, longestFault: 15 * time.Second, faultsFor: time.Hour, patience: time.Hour,
		})
		return
	}
	needRoot(t, "unshare", "ip", "nft")
	rerunInside(t, build(t))
}

func needRoot(t *testing.T, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil || os.Geteuid() != 0 {
			t.Skipf("needs root and %s", program)
		}
	}
}

func run(t *testing.T, programs string, net network, size plan) {
	need.Bubblewrap(t)
	model := newModel(t, net.home())
	tracker := newTracker(t, net.home())
	forge := newForge(t, net.home(), filepath.Join(t.TempDir(), "acme"))
	cluster := startCluster(t, programs, net, model.url, tracker.url, forge, size)
	work := newWorkload(t, cluster, tracker, size)

	began := time.Now()
	nemesis := startNemesis(t, cluster, size)
	work.run()
	took, faults := time.Since(began), nemesis.stop()

	events := work.log()
	work.check(events, faults)
	checkFollower(t, work.followed(events), events)
	checkCalls(t, model.calls(), faults, events)
	t.Logf("seed %d: %d tasks and %d events in %s under %s", *seed, size.tasks, len(events), took.Round(time.Second), census(faults))
}

// build returns a folder with errand, and the nats-server that this module requires.
func build(t *testing.T) string {
	dir := t.TempDir()
	command := exec.Command("go", "build", "-o", dir+string(filepath.Separator), "../../cmd/errand", "github.com/nats-io/nats-server/v2")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, output)
	}
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
