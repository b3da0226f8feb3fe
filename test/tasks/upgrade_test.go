package tasks

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/bus/broker"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func TestANewerStoreOrProtocolIsRefusedByName(t *testing.T) {
	for key, advice := range map[string]string{"errand.format": "upgrade errand", "errand.protocol": "upgrade this one"} {
		r := rig.Idle(t, steps(say("Unused.")), t.TempDir())
		log, err := jetStream(r).Stream(r.Ctx, "ERRAND_LOG")
		r.Must(err)
		config := log.CachedInfo().Config
		config.Metadata[key] = "999"
		_, err = jetStream(r).UpdateStream(r.Ctx, config)
		r.Must(err)
		_, err = client.Connect(r.Ctx, "", nats.InProcessServer(r.Broker()))
		contains(t, key, fmt.Sprint(err), "999", advice)
	}
}

var writeStore = flag.String("write-store", "", "write a fixture of today's stored format to this new folder")

// storedScripts made every fixture, and carry on its interrupted task.
var storedScripts = cast{
	"lead":        acceptingLead(spawn("build", "part")),
	"part":        steps(edit("a.txt", "alpha", "A"), edit("b.txt", "beta", "B"), say("Edited both.")),
	"interrupted": steps(write("c.txt", "one\n"), edit("c.txt", "one", "one two"), say("Done.")),
	"talk":        steps(write("d.txt", "waiting\n"), say("First answer.")),
}

func TestWriteStoreFixture(t *testing.T) {
	if *writeStore == "" {
		t.Skip("skipped: it runs only with -write-store, when the stored format changes")
	}
	held := newLatch()
	scripts := maps.Clone(storedScripts)
	scripts["interrupted"] = held.at(1, scripts["interrupted"])
	r := rig.Idle(t, scripts.play, *writeStore)
	first := immortal(r)
	turn := r.Task("", "talk")
	for range 2 {
		id, err := first.Submit(r.Ctx, turn)
		r.Must(err)
		turn = r.Task("", "And?")
		turn.Continues = r.Wait(id).GetId()
	}
	id, err := first.Submit(r.Ctx, r.Task("", "lead", "a.txt"))
	r.Must(err)
	equal(t, "proposals", states(r.Wait(id)), "a.txt applied, b.txt awaiting approval")
	interrupted := r.Task("build", "interrupted", "**")
	_, err = first.Submit(r.Ctx, interrupted)
	r.Must(err)
	held.wait(r)
}

func copyOfFixture(t *testing.T, name string) string {
	store := t.TempDir()
	if err := os.CopyFS(store, os.DirFS("testdata/"+name)); err != nil {
		t.Fatal(err)
	}
	return store
}

// A fixture is never rewritten or removed: users have stores like it.
func TestEveryEarlierStoreOpensWhole(t *testing.T) {
	fixtures, err := fs.Glob(os.DirFS("testdata"), "format-*")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, fixture := range fixtures {
		t.Run(fixture, func(t *testing.T) { checkStoreIsWhole(t, copyOfFixture(t, fixture)) })
	}
}

// The fixture has two tasks in format 1's "+needs" lanes: one queued, and one whose run waits for a worker. Each prompt names a file to write.
func TestAMigrationSurvivesAKillAtEveryWrite(t *testing.T) {
	t.Parallel()
	for fatal := 1; ; fatal++ {
		store := copyOfFixture(t, "jobs-in-format-1-lanes")
		server, err := broker.Start(store)
		if err != nil {
			t.Fatal(err)
		}
		writes := 0
		crash := rig.CrashAt(server, true, func(frame []byte) bool {
			if storeWrite.Match(frame) {
				writes++
			}
			return writes == fatal
		})
		migrated, err := bus.Connect(t.Context(), bus.Options{NATS: crash.Options()})
		if err == nil {
			migrated.Close()
		}
		<-crash.Dead
		server.Shutdown()
		server.WaitForShutdown()
		if writes < fatal {
			equal(t, "the migration made several writes", fatal > 4, true)
			return
		}
		t.Run(fmt.Sprint("write ", fatal), func(t *testing.T) {
			r := rig.Idle(t, func(ctx context.Context, q *request) reply {
				return steps(write(q.Prompt(), "written\n"), say("Done."))(ctx, q)
			}, store)
			queued, err := r.Client.Tasks(r.Ctx, rig.Name, 0)
			r.Must(err)
			equal(t, "tasks", len(queued.GetTasks()), 2)
			// The stored run's time limit has long passed, so it has to end before a coordinator can stop it.
			start(r, "toolhost", "t")
			start(r, "worker", "w")
			for _, task := range queued.GetTasks() {
				if len(task.GetRuns()) > 0 {
					r.Until(task.GetId(), func(now *pb.Report) bool { return now.GetRuns()[0].GetEndedAt() != nil })
				}
			}
			start(r, "coordinator", "c")
			for _, task := range queued.GetTasks() {
				equal(t, "the proposals of "+task.GetPrompt(), len(r.Wait(task.GetId()).GetProposals()), 1)
			}
			equal(t, "the queued task's file", r.Get("d.txt"), "written\n")
			equal(t, "model calls", len(r.Model.Requests()), 4)
		})
	}
}

var storeWrite = regexp.MustCompile(`^H?PUB (errand\.jobs\.|\$JS\.API\.(STREAM\.(PURGE|UPDATE)|CONSUMER\.DELETE))`)

func checkStoreIsWhole(t *testing.T, store string) {
	r := rig.Idle(t, storedScripts.play, store)
	r.Put("a.txt", "A\n")
	r.Must(r.Client.Events(r.Ctx, client.EventQuery{}, func(event *pb.Event) error {
		if event.GetKind() == nil {
			t.Errorf("event %d cannot be read", event.GetSequence())
		}
		return nil
	}))
	list, err := r.Client.Tasks(r.Ctx, rig.Name, 10)
	r.Must(err)
	interrupted, finished := list.GetTasks()[0], list.GetTasks()[1]
	equal(t, "the sub-agent's answer", finished.GetRuns()[1].GetAnswer(), "Edited both.")

	resume(r, interrupted.GetId())
	equal(t, "the resumed task's file", r.Get("c.txt"), "one two\n")
	equal(t, "its model calls", len(r.Model.Requests()), 2)
	client := immortal(r)
	_, err = client.Undo(r.Ctx, finished.GetId())
	r.Must(err)
	_, err = client.Approve(r.Ctx, finished.GetId())
	r.Must(err)
	equal(t, "files", r.Get("a.txt")+r.Get("b.txt"), "alpha\nB\n")

	if len(list.GetTasks()) == 2 { // the oldest fixture has no conversation
		return
	}
	third := r.Task("", "And?")
	third.Continues = list.GetTasks()[2].GetId()
	id, err := client.Submit(r.Ctx, third)
	r.Must(err)
	r.Wait(id)
	equal(t, "earlier answers in the next turn", strings.Count(string(lastRequest(r).Body), "First answer."), 2)
	_, err = client.Approve(r.Ctx, id)
	r.Must(err)
	equal(t, "the file that waited", r.Get("d.txt"), "waiting\n")
}
