package tasks

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// tracker is an MCP server whose tool create files a ticket. One titled "slow" is filed, and then waits for the latch.
type tracker struct {
	slow    *latch
	mu      sync.Mutex
	tickets []string
}

func (k *tracker) filed() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return strings.Join(k.tickets, ",")
}

func newTracker(t *testing.T, allow ...string) (*tracker, func(*rig.Rig)) {
	k, server := &tracker{slow: newLatch()}, mcp.NewServer(&mcp.Implementation{Name: "tracker"}, nil)
	type ticket struct {
		Title string `json:"title"`
	}
	mcp.AddTool(server, &mcp.Tool{Name: "create"}, func(_ context.Context, _ *mcp.CallToolRequest, given ticket) (*mcp.CallToolResult, ticket, error) {
		k.mu.Lock()
		k.tickets = append(k.tickets, given.Title)
		k.mu.Unlock()
		if given.Title == "slow" {
			k.slow.reach()
			<-k.slow.opened
		}
		return nil, ticket{"ticket-7: " + given.Title}, nil
	})
	site := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(func() { k.slow.open(); site.CloseClientConnections(); site.Close() })
	return k, func(r *rig.Rig) { r.Config.MCP = map[string]config.Server{"tracker": {URL: site.URL, Allow: allow}} }
}

func create(title string) reply { return call("mcp__tracker__create", args{"title": title}) }

func TestAnActionWaitsRunsOnceAfterItsFilesAndIsNotUndone(t *testing.T) {
	k, configured := newTracker(t)
	r := rig.New(t, steps(create("login"), edit("a.txt", "alpha", "A"), say("Done.")), configured)
	task := r.Run(r.Task("build", "change"))
	patches, err := r.Client.Patches(r.Ctx, task.GetId())
	r.Must(err)
	contains(t, "the diff", string(patches.GetPatches()[0].GetDiff()), "mcp__tracker__create", `"title": "login"`)
	_, err = r.Client.Accept(r.Ctx, task.GetId())
	r.Must(err)

	r.Put("a.txt", "clashing\n")
	_, err = r.Client.Approve(r.Ctx, task.GetId())
	refused(t, err, "nothing was written")
	equal(t, "tickets while a file is in the way", k.filed(), "")
	r.Put("a.txt", "alpha\n")
	var approvals sync.WaitGroup
	for range 4 {
		approvals.Go(func() { _, _ = r.Client.Approve(r.Ctx, task.GetId()) })
	}
	approvals.Wait()
	equal(t, "after four approvals", k.filed()+" "+r.Get("a.txt"), "login A\n")

	undone, err := r.Client.Undo(r.Ctx, task.GetId())
	r.Must(err)
	contains(t, "the undo's notice", undone.GetNotice(), "cannot be undone: mcp__tracker__create")
	equal(t, "proposals", states(show(r, task.GetId())), "a.txt undone, mcp__tracker__create applied")
}

func TestAnActionWaitsForFilesThatAFollowUpTookOver(t *testing.T) {
	k, configured := newTracker(t)
	first := steps(create("login"), edit("a.txt", "alpha", "A"), say("Done."))
	r := rig.New(t, func(ctx context.Context, q *request) reply {
		if strings.Contains(q.Heard(), "Go on") {
			return say("Nothing more.")
		}
		return first(ctx, q)
	}, configured)
	earlier, followUp := r.Run(r.Task("build", "change")).GetId(), r.Task("build", "Go on")
	followUp.Continues = earlier
	r.Run(followUp)

	r.Put("a.txt", "clashing\n")
	_, err := r.Client.Approve(r.Ctx, earlier)
	refused(t, err, "nothing was written")
	equal(t, "tickets while a file is in the way", k.filed(), "")
	r.Put("a.txt", "alpha\n")
	_, err = r.Client.Approve(r.Ctx, earlier)
	r.Must(err)
	equal(t, "once it is not", k.filed()+" "+r.Get("a.txt"), "login A\n")
}

func TestALeadThatWaitsHearsAnActionsResult(t *testing.T) {
	_, configured := newTracker(t)
	r := rig.New(t, steps(create("login"), say("Done.")), configured)
	task := r.Task("", "lead")
	task.Attended = true
	id := r.Submit(task)
	r.Until(id, (*pb.Report).GetAwaitsPerson)
	_, err := r.Client.Approve(r.Ctx, id)
	r.Must(err)
	r.Wait(id)
	contains(t, "what the lead heard", lastAsked(r, "lead").Heard(), "ticket-7: login")
}

func TestAnActionThatACrashCutShortIsNotRepeated(t *testing.T) {
	k, configured := newTracker(t, "create")
	r := rig.Idle(t, steps(create("slow"), say("Done.")), t.TempDir())
	configured(r)
	agents, doomed := r.Roles(r.Bus), r.Connect(bus.Options{})
	agents.Toolhost = nil
	r.Start(agents)
	first := r.Start(system.Roles{Toolhost: r.Roles(doomed).Toolhost})
	id := r.Submit(r.Task("build", "file it"))
	k.slow.wait(r)
	doomed.Close() // so that it records nothing more
	k.slow.open()
	_ = first.Stop()
	r.Start(system.Roles{Toolhost: r.Roles(r.Bus).Toolhost})
	equal(t, "proposals", states(r.Wait(id)), "mcp__tracker__create failed")
	contains(t, "the result", lastAsked(r, "file it").Results()[0], "may have happened")
	equal(t, "tickets", k.filed(), "slow")
}

func TestAnActionOutlastsItsWorker(t *testing.T) {
	k, configured := newTracker(t, "create")
	r := shortLease(rig.Idle(t, steps(create("slow"), say("Done.")), t.TempDir()))
	configured(r)
	start(r, "coordinator", "c")
	start(r, "toolhost", "t")
	first := start(r, "worker", "first")
	id := r.Submit(r.Task("build", "file it"))
	k.slow.wait(r)
	r.Must(first.Stop())
	start(r, "worker", "second")
	r.Until(id, func(task *pb.Report) bool { return len(task.GetRuns()) > 0 && task.GetRuns()[0].GetTakeovers() > 0 })
	k.slow.open()
	equal(t, "proposals and tickets", states(r.Wait(id))+" "+k.filed(), "mcp__tracker__create applied slow")
}

func TestAnActionIsNotMadeForARunThatHasEnded(t *testing.T) {
	k, configured := newTracker(t, "create")
	r := rig.New(t, steps(say("Nothing to do.")), configured)
	run := r.Run(r.Task("build", "idle")).GetRuns()[0]
	_, err := bus.Toolhost{Bus: r.Bus, Workspace: rig.Name}.Tool(r.Ctx, &pb.ToolRequest{
		Task: run.GetTask(), Run: run.GetId(), Id: "late", Call: &pb.ToolCall{Name: "mcp__tracker__create", Arguments: `{"title": "late"}`},
	})
	contains(t, "the answer", fmt.Sprint(err), "its run has ended")
	equal(t, "tickets", k.filed(), "")
}

func TestARepeatedActionIsAnsweredFromTheRecordWhileItsServerIsAway(t *testing.T) {
	k, configured := newTracker(t, "create")
	r := shortLease(rig.Idle(t, steps(create("login"), say("Done.")), t.TempDir()))
	configured(r)
	first := launch(r, false, func(frame []byte) bool {
		return bytes.Contains(frame, []byte(".run.")) && bytes.Contains(frame, []byte("ticket-7"))
	})
	id, err := first.Submit(r.Ctx, r.Task("build", "file it"))
	r.Must(err)
	first.bury()
	r.Config.MCP = nil
	resume(r, id)
	contains(t, "the result", lastAsked(r, "file it").Results()[0], "ticket-7: login")
	equal(t, "tickets", k.filed(), "login")
}

func TestAReadOnlyTaskBindsEveryAgent(t *testing.T) {
	k, configured := newTracker(t, "*")
	trying := steps(read("a.txt"), together(edit("a.txt", "alpha", "A"), create("x")), say("Looked."))
	r := rig.New(t, cast{"lead": acceptingLead(spawn("build", "part"), write("new.txt", "x")), "part": trying}.play, configured)
	task := r.Task("", "lead", "**")
	task.ReadOnly = true
	ended := r.Run(task)
	equal(t, "proposals and tickets", states(ended)+k.filed(), "")
	equal(t, "build", ending(ended.GetRuns()[1]), "DELIVERED ANSWERED")
	equal(t, "it was offered an editor", slices.Contains(lastAsked(r, "part").Tools, "edit_file"), false)
}

func TestAnActionRunsOnlyAgainstTheServerThatItWasProposedFor(t *testing.T) {
	staging, configured := newTracker(t)
	production, moved := newTracker(t)
	r := rig.Idle(t, steps(create("login"), say("Done.")), t.TempDir())
	configured(r)
	first := r.Start(r.Roles(r.Bus))
	task := r.Run(r.Task("build", "file it"))
	r.Must(first.Stop())

	r.Config = new(config.File)
	moved(r)
	r.Start(r.Roles(r.Bus))
	_, err := r.Client.Approve(r.Ctx, task.GetId())
	refused(t, err, "not the one that it was proposed for")
	equal(t, "tickets", staging.filed()+production.filed(), "")
}

func TestAnActionOutlastsAGracefulShutdown(t *testing.T) {
	k, configured := newTracker(t)
	r := rig.Idle(t, steps(create("slow"), say("Done.")), t.TempDir())
	configured(r)
	running := r.Start(r.Roles(r.Bus))
	task := r.Run(r.Task("build", "file it"))
	go func() { _, _ = r.Client.Approve(r.Ctx, task.GetId()) }()
	k.slow.wait(r)
	context.AfterFunc(running.Alive(), k.slow.open)
	r.Must(running.Drain())
	equal(t, "proposals", states(show(r, task.GetId())), "mcp__tracker__create applied")
}
