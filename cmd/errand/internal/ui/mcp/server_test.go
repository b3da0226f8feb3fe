package mcp

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// editor is the SDK's client, connected to a server of its own.
type editor struct {
	t       *testing.T
	rig     *rig.Rig
	session *mcp.ClientSession
	// end ends the server's context, and served is closed once Serve has returned.
	end    context.CancelFunc
	served chan struct{}
}

type setup struct {
	template *pb.Task
	options  *mcp.ClientOptions
	protocol string
}

func connect(t *testing.T, r *rig.Rig, with setup) editor {
	t.Helper()
	if with.template == nil {
		with.template = r.Task("", "")
	}
	ctx, cancel := context.WithCancel(r.Ctx)
	e := editor{t: t, rig: r, end: cancel, served: make(chan struct{})}
	near, far := mcp.NewInMemoryTransports()
	go func() {
		defer close(e.served)
		if err := Serve(ctx, r.Client, with.template, far); err != nil {
			t.Errorf("Serve: %v", err)
		}
	}()
	var err error
	e.session, err = mcp.NewClient(&mcp.Implementation{Name: "test"}, with.options).Connect(r.Ctx, near, &mcp.ClientSessionOptions{ProtocolVersion: with.protocol})
	r.Must(err)
	t.Cleanup(func() {
		cancel()
		<-e.served
		e.session.Close()
	})
	return e
}

type args = scripted.Args

func (e editor) send(call *mcp.CallToolParams, fails bool, wanted ...string) string {
	e.t.Helper()
	result, err := e.session.CallTool(e.rig.Ctx, call)
	e.rig.Must(err)
	said := result.Content[0].(*mcp.TextContent).Text
	if result.IsError != fails {
		e.t.Fatalf("%s %v: IsError is %t: %s", call.Name, call.Arguments, result.IsError, said)
	}
	for _, want := range wanted {
		if !strings.Contains(said, want) {
			e.t.Fatalf("%s %v does not say %q:\n%s", call.Name, call.Arguments, want, said)
		}
	}
	return said
}

// call returns what a tool says, which must hold each of wanted.
func (e editor) call(tool string, arguments args, wanted ...string) string {
	e.t.Helper()
	return e.send(&mcp.CallToolParams{Name: tool, Arguments: arguments}, false, wanted...)
}

func (e editor) refused(tool string, arguments args, why string) {
	e.t.Helper()
	e.send(&mcp.CallToolParams{Name: tool, Arguments: arguments}, true, why)
}

func find(prefix, said string) []string {
	return regexp.MustCompile(prefix+`_[0-9a-z]+`).FindAllString(said, -1)
}

func write(path, content string) scripted.Reply {
	return scripted.Call("write_file", args{"file_path": path, "content": content})
}

func writes(files ...scripted.Reply) scripted.Script {
	return scripted.Steps(scripted.Together(files...), scripted.Say("done"))
}

// build runs the build agent and returns its proposals' ids.
func (e editor) build() []string {
	e.t.Helper()
	return find("prop", e.call("start_task", args{"prompt": "write", "agent": "build", "wait_seconds": 60}, "DELIVERED."))
}

// stalled reads a file, waits for release, and then answers with all that it has heard.
func stalled(release <-chan struct{}) scripted.Script {
	return func(ctx context.Context, r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Call("read_file", args{"file_path": "a.txt"})
		}
		select {
		case <-release:
		case <-ctx.Done():
		}
		return scripted.Say(r.Heard())
	}
}

func oneStepTaken(report *pb.Report) bool {
	return len(report.GetRuns()) > 0 && report.GetRuns()[0].GetSteps() > 0
}

func TestStartSteerAndWait(t *testing.T) {
	release, progress := make(chan struct{}), make(chan *mcp.ProgressNotificationParams, 100)
	r := rig.New(t, stalled(release))
	e := connect(t, r, setup{options: &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, note *mcp.ProgressNotificationClientRequest) { progress <- note.Params },
	}})
	e.call("list_agents", nil, "explore: ", "build: ")
	task := find("task", e.call("start_task", args{"prompt": "look", "agent": "explore"}))[0]
	r.Until(task, oneStepTaken)

	wait := &mcp.CallToolParams{Name: "wait_task", Arguments: args{"id": task, "wait_seconds": 1}}
	wait.SetProgressToken("mine")
	e.send(wait, false, "NOT FINISHED", "1 step")
	if got := <-progress; got.ProgressToken != "mine" || got.Message != "running, 0 of 1 run finished, 1 step" {
		t.Errorf("progress: %+v", got)
	}

	e.call("steer", args{"id": task, "message": "mind the gap"})
	close(release)
	e.call("wait_task", args{"id": task[:12]}, task+": DELIVERED.", "alpha", "mind the gap", "Cost: unknown")
}

func TestStop(t *testing.T) {
	r := rig.New(t, stalled(nil))
	e := connect(t, r, setup{})
	task := find("task", e.call("start_task", args{"prompt": "look"}))[0]
	r.Until(task, oneStepTaken)
	e.call("stop", args{"id": task})
	e.call("wait_task", args{"id": task}, task+": CANCELLED")
	e.refused("stop", args{"id": task}, "already ended")
}

func TestOutcomeIsNotTheAgentsWord(t *testing.T) {
	r := rig.New(t, func(_ context.Context, r *scripted.Request) scripted.Reply {
		if r.Prompt() == "lead it" && r.Step() == 0 {
			return scripted.Call("spawn_agent", args{"agent": "build", "description": "idle", "prompt": "fix it"})
		}
		if r.Prompt() == "lead it" && r.Step() == 1 {
			return scripted.Call("read_file", args{"file_path": "a.txt"})
		}
		return scripted.Say("DELIVERED: all fixed, says " + r.Prompt())
	})
	e := connect(t, r, setup{})
	e.call("start_task", args{"prompt": "fix it", "agent": "build", "wait_seconds": 60}, ": EMPTY (it answered without doing the work). The log does not show")
	led := e.call("start_task", args{"prompt": "lead it", "wait_seconds": 60}, "EMPTY (it was to change something", "says lead it")
	e.call("get_report", args{"id": find("run", led)[1]}, "says fix it")
}

func TestBadCalls(t *testing.T) {
	e := connect(t, rig.New(t, nil), setup{})
	e.refused("start_task", args{"prompt": "go", "agent": "biuld"}, "choose from: ")
	e.refused("start_task", args{"prompt": " "}, "the prompt is empty")
	e.refused("start_task", args{"prompt": "go", "allow": []string{"**"}}, "allow")
	e.refused("wait_task", args{"id": "task_nothing"}, "task_nothing")
	e.refused("wait_task", args{"id": "task_nothing", "wait_seconds": -1}, "wait_seconds")
	e.refused("accept_proposals", args{"ids": []string{}}, "at least one")
	e.refused("request_approval", args{"ids": []string{"prop_a"}, "approve": true}, "approve")
}

func TestOtherWorkspacesAreOutOfReach(t *testing.T) {
	r := rig.New(t, writes(write("new.txt", "new\n")))
	proposal := r.Run(r.Task("build", "write")).GetProposals()[0]
	e := connect(t, r, setup{template: &pb.Task{Workspace: "other"}})
	task, proposals := args{"id": proposal.GetTask()}, args{"ids": []string{proposal.GetId()}}
	for tool, arguments := range map[string]args{
		"wait_task": task, "get_report": task, "read_diff": task, "stop": task, "steer": {"id": proposal.GetRun(), "message": "hello"},
		"accept_proposals": proposals, "request_approval": proposals, "reject_proposals": {"ids": proposals["ids"], "reason": "no"},
	} {
		e.refused(tool, arguments, "another workspace")
	}
}

func TestServeEndsDuringAWait(t *testing.T) {
	r := rig.New(t, stalled(nil))
	waiting := make(chan struct{}, 100)
	e := connect(t, r, setup{options: &mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { waiting <- struct{}{} },
	}})
	call := &mcp.CallToolParams{Name: "start_task", Arguments: args{"prompt": "look", "wait_seconds": maxWaitSeconds}}
	call.SetProgressToken(1)
	go func() { _, _ = e.session.CallTool(r.Ctx, call) }() // it ends with the connection
	<-waiting
	e.end()
	<-e.served
	if r.Ctx.Err() != nil {
		t.Error("Serve outlasted its context")
	}
}
