package cluster

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// wholeTask takes a task from its submission to its approval, and returns its id.
func wholeTask(t *testing.T, s *site) string {
	s.startWorker()
	report := s.Run(s.Task("", "lead it"))
	if report.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED || len(report.GetProposals()) != 1 || s.Get("a.txt") != "alpha\n" {
		t.Fatalf("want one proposal that waits, got %v", report)
	}
	_, err := s.Client.Approve(s.Ctx, report.GetProposals()[0].GetId()[:10])
	must(t, err)
	if got := s.Get("a.txt"); got != "ALPHA\n" {
		t.Fatalf("after approval a.txt holds %q", got)
	}
	return report.GetId()
}

// readAll makes each query that the commands and the page make.
func readAll(t *testing.T, s *site, client *client.Client, task string) {
	report, err := client.Report(s.Ctx, task[:10])
	must(t, err)
	patches, err := client.Patches(s.Ctx, report.GetRuns()[1].GetId())
	must(t, err)
	runs, err := client.Runs(s.Ctx, "", true)
	must(t, err)
	tasks, err := client.Tasks(s.Ctx, "", 10)
	must(t, err)
	_, err = client.Stats(s.Ctx, "")
	must(t, err)
	_, err = client.Proposals(s.Ctx, "")
	must(t, err)
	if len(runs.GetRuns()) != 2 || len(tasks.GetTasks()) != 1 || !strings.Contains(string(patches.GetPatches()[0].GetDiff()), "+ALPHA") {
		t.Errorf("read %v, %v and %v", runs, tasks, patches)
	}
}

func TestClientReadsAndDecidesButCannotPrune(t *testing.T) {
	s := newSite(t, delegating)
	task := wholeTask(t, s)
	readAll(t, s, s.Client, task)
	if catalog, err := s.Client.Catalog(s.Ctx, rig.Name); err != nil || len(catalog.GetAgents()) == 0 {
		t.Errorf("catalog: %v, %v", catalog, err)
	}
	if _, err := s.Client.Undo(s.Ctx, task); err != nil || s.Get("a.txt") != "alpha\n" {
		t.Errorf("undo: %v, and a.txt holds %q", err, s.Get("a.txt"))
	}
	if _, err := s.Client.Prune(s.Ctx, 0); !errors.Is(err, nats.ErrPermissionViolation) {
		t.Errorf("a client's prune: %v", err)
	}
	if pruned, err := client.New(s.as("coordinator")).Prune(s.Ctx, 0); err != nil || len(pruned.GetTasks()) != 1 {
		t.Errorf("a coordinator's prune: %v, %v", pruned, err)
	}
}

func TestClientWatchesSteersAndStops(t *testing.T) {
	s := newSite(t, func(context.Context, *scripted.Request) scripted.Reply {
		return scripted.Reply{Text: strings.Repeat("and on ", 10_000), Pace: 100 * time.Millisecond}
	})
	s.startWorker()
	task := s.Submit(s.Task("explore", "talk"))
	errStreaming := errors.New("the worker's words reached the client")
	_, err := s.Client.Watch(s.Ctx, task, func(update *pb.Update) error {
		if len(update.GetStreaming()) > 0 {
			return errStreaming
		}
		return nil
	})
	if !errors.Is(err, errStreaming) {
		t.Fatalf("nothing was streamed: %v", err)
	}
	must(t, s.Client.Send(s.Ctx, task, "be brief"))
	must(t, s.Client.Leave(s.Ctx, task))
	must(t, s.Client.Stop(s.Ctx, task))
	if report := s.Wait(task); report.GetOutcome() != pb.Outcome_OUTCOME_CANCELLED {
		t.Errorf("after a stop: %v", report)
	}
}

func TestLargeMessagesCrossAccounts(t *testing.T) {
	prompt, content := strings.Repeat("prompt ", 200_000), strings.Repeat("content\n", 100_000)
	s := newSite(t, scripted.Steps(scripted.Call("write_file", scripted.Args{"file_path": "big.txt", "content": content}), scripted.Say("Done.")))
	s.startWorker()
	if report := s.Run(s.Task("build", prompt, "**")); s.Get("big.txt") != content || report.GetPrompt() != prompt {
		t.Errorf("the task ended %s: %s", report.GetOutcome(), report.GetError())
	}
}

func TestPingsCrossAccounts(t *testing.T) {
	s := newSite(t, delegating)
	askers := map[string]*bus.Bus{"colleague": s.Bus, "coordinator": s.as("coordinator")}
	expect := func(want bool) {
		for user, b := range askers {
			if hasConsumer, err := b.HasConsumer(s.Ctx, b.Pool(bus.DefaultPool)); err != nil || hasConsumer != want {
				t.Errorf("to the %s the pool is staffed: %v (%v), want %v", user, hasConsumer, err, want)
			}
		}
	}
	expect(false)
	s.startWorker()
	expect(true)
	for workspace, want := range map[string]bool{rig.Name: true, "elsewhere": false} {
		if served, err := s.Bus.Served(s.Ctx, workspace); err != nil || served != want {
			t.Errorf("%s is served: %v (%v)", workspace, served, err)
		}
	}
}

func TestPoolHasTheCoordinatorsLeaseUntilAWorkerSetsOne(t *testing.T) {
	s := newSite(t, delegating)
	js, err := jetstream.New(s.raw("coordinator"))
	must(t, err)
	dispatch := func(lease, want time.Duration) {
		must(t, s.as("coordinator").Dispatch(s.Ctx, bus.DefaultPool, lease, &pb.Job{Task: "task_x", Run: "run_x"}, false))
		pool, err := js.Consumer(s.Ctx, "ERRAND_JOBS", "run-default")
		must(t, err)
		if got := pool.CachedInfo().Config.AckWait; got != want {
			t.Errorf("a coordinator with a lease of %s left the pool's at %s, want %s", lease, got, want)
		}
	}
	s.startWorker()
	dispatch(time.Minute, time.Minute)
	dispatch(2*time.Minute, 2*time.Minute)
	s.Start(system.Roles{Worker: s.Roles(s.as("coordinator")).Worker, Pool: bus.DefaultPool})
	dispatch(time.Minute, s.Lease)
}

func TestObserverReadsAndFollows(t *testing.T) {
	s := newSite(t, delegating)
	observer := client.New(s.as("observer"))
	followed := make(chan uint64, 1000)
	go func() {
		defer close(followed)
		_ = observer.Events(s.Ctx, client.EventQuery{Follow: true}, func(event *pb.Event) error {
			followed <- event.GetSequence()
			return nil
		})
	}()
	readAll(t, s, observer, wholeTask(t, s))
	for _, event := range s.events(bus.Everything) {
		if got := <-followed; got != event.GetSequence() {
			t.Fatalf("followed %d, want %d", got, event.GetSequence())
		}
	}
}

func TestAWorkerWithNoModelLeavesItsJobsAndFailsThemOnlyWhenAlone(t *testing.T) {
	s := newSite(t, delegating)
	sound := s.ModelURL
	s.ModelURL = strings.Replace(sound, "/v1", "/mistyped", 1)
	broken := s.Roles(s.as("worker")).Worker
	broken.Health = new(runner.Health)
	s.Start(system.Roles{Worker: broken, Pool: bus.DefaultPool})
	if alone := s.Run(s.Task("build", "shout")); alone.GetOutcome() != pb.Outcome_OUTCOME_FAILED || broken.Health.Err() == nil {
		t.Fatalf("its health is %v, after %v", broken.Health.Err(), alone)
	}
	s.ModelURL = sound
	s.startWorker()
	for range 6 {
		if task := s.Run(s.Task("build", "shout")); len(task.GetProposals()) != 1 {
			t.Fatalf("beside a sound worker: %v", task)
		}
	}
}

func TestARoleWhoseUserMayNotServeNeverGetsReady(t *testing.T) {
	s := newSite(t, nil)
	roles := s.Roles(s.as("developer"))
	for name, only := range map[string]system.Roles{"toolhost": {Toolhost: roles.Toolhost}, "coordinator": {Coordinator: roles.Coordinator}} {
		if _, err := system.Start(s.Ctx, only); !errors.Is(err, bus.ErrMayNotServe) {
			t.Errorf("the %s: got %v", name, err)
		}
	}
}
