package cluster

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func writes(paths ...string) scripted.Script {
	var replies []scripted.Reply
	for _, path := range paths {
		replies = append(replies, scripted.Call("write_file", scripted.Args{"file_path": path, "content": "new\n"}))
	}
	return scripted.Steps(append(replies, scripted.Say("Done."))...)
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if !errors.Is(err, client.ErrRefused) || !strings.Contains(err.Error(), words) {
		t.Fatalf("want a refusal with %q, got %v", words, err)
	}
}

func TestMaxAllowBoundsAllowAlwaysAllowAndBranches(t *testing.T) {
	s := newTeam(t, writes("docs/x.md", "ci.yml"), config.Approval{MaxAllow: []string{"docs/**"}})
	s.Commit(s.Workspace)
	onBranch := s.Task("build", "write")
	onBranch.Checkout = &pb.Checkout{Branch: "release"}
	s.Run(onBranch)
	if got := s.Git(s.Workspace, "diff", "--name-only", "main", "release"); got != "docs/x.md" {
		t.Errorf("the branch has %q", got)
	}

	onBranch.Checkout = &pb.Checkout{Branch: "old", Base: "release"}
	s.Git(s.Workspace, "branch", "old")
	if ahead := s.Run(onBranch); !strings.Contains(ahead.GetError(), "nobody is shown") {
		t.Errorf("from a base that is ahead of the branch: %v", ahead)
	}
	lax := s.Roles(s.as("toolhost")).Toolhost
	lax.User = config.Fixed(new(config.File))
	if _, err := system.Start(s.Ctx, system.Roles{Toolhost: lax}); !errors.Is(err, bus.ErrNameTaken) {
		t.Errorf("a second toolhost with no policy: %v", err)
	}

	task := s.Run(s.Task("build", "write", "**"))
	_, err := s.Client.Accept(s.Ctx, task.GetId())
	must(t, err)
	if s.Get("docs/x.md") != "new\n" || s.Get("ci.yml") != rig.Absent {
		t.Fatalf("with --allow '**': %v", task)
	}
	_, err = s.Client.ApproveAlways(s.Ctx, task.GetId())
	must(t, err)
	if allowed, _ := config.AllowedPaths(s.Workspace, s.StateDir).Load(); len(allowed) > 0 || s.Get("ci.yml") != "new\n" {
		t.Errorf("always allowed: %v", allowed)
	}
}

func TestOnlyApproversHaveAnythingWritten(t *testing.T) {
	s := newTeam(t, writes("new.txt"), onlyReviewer)
	developer, reviewer := s.client("developer"), s.client("reviewer")
	task := s.runAs("developer", s.Task("build", "write", "**"))
	_, err := developer.Accept(s.Ctx, task.GetId())
	must(t, err)
	_, err = developer.Approve(s.Ctx, task.GetId())
	refused(t, err, "developer is not one of this toolhost's approvers. Ask reviewer")
	if s.Get("new.txt") != rig.Absent || !strings.Contains(task.GetProposals()[0].GetReason(), "Ask reviewer") {
		t.Fatalf("it was written: %v", task)
	}
	_, err = reviewer.Approve(s.Ctx, task.GetId())
	must(t, err)
	_, err = developer.Undo(s.Ctx, task.GetId())
	refused(t, err, "Ask reviewer")
	_, err = reviewer.Undo(s.Ctx, task.GetId())
	must(t, err)

	unreviewed := s.Task("build", "write", "**")
	unreviewed.CallerReviews = true
	task = s.runAs("reviewer", unreviewed)
	_, err = developer.Accept(s.Ctx, task.GetId()) // the approver's allow-list would have it written
	refused(t, err, "Ask reviewer")
	_, err = reviewer.Accept(s.Ctx, task.GetId())
	if err != nil || s.Get("new.txt") != "new\n" {
		t.Errorf("an approver's own allow-list: %v", err)
	}
}

func TestOnlyApproversHaveAnActionCarriedOut(t *testing.T) {
	var filed atomic.Int32
	tools := mcp.NewServer(&mcp.Implementation{Name: "tracker"}, nil)
	mcp.AddTool(tools, &mcp.Tool{Name: "create"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
		filed.Add(1)
		return nil, struct{}{}, nil
	})
	tracker := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil))
	t.Cleanup(func() { tracker.CloseClientConnections(); tracker.Close() })
	s := newTeam(t, scripted.Steps(scripted.Call("mcp__tracker__create", nil), scripted.Say("Done.")), onlyReviewer, func(r *rig.Rig) {
		r.Config.MCP = map[string]config.Server{"tracker": {URL: tracker.URL}}
	})
	task := s.runAs("developer", s.Task("build", "file it", "**"))
	_, err := s.client("developer").Approve(s.Ctx, task.GetId())
	refused(t, err, "Ask reviewer")
	if filed.Load() != 0 {
		t.Fatal("it was called")
	}
	_, err = s.client("reviewer").Approve(s.Ctx, task.GetId())
	if err != nil || filed.Load() != 1 {
		t.Errorf("approved, it was called %d times: %v", filed.Load(), err)
	}
}

func TestNobodyApprovesTheirOwnWork(t *testing.T) {
	s := newTeam(t, delegating, config.Approval{SelfApproval: new(false)})
	unnamed := ids.NewTask()
	must(t, s.as("coordinator").Submit(s.Ctx, &pb.Job{Task: unnamed, Request: s.Task("build", "shout", "**")})) // NATS names nobody within the streams' own account
	s.Wait(unnamed)
	_, err := s.client("reviewer").Approve(s.Ctx, unnamed)
	refused(t, err, "no name for whoever submitted")

	first := s.runAs("developer", s.Task("build", "shout", "**"))
	next := s.Task("build", "shout")
	next.Continues = first.GetId()
	followUp := s.runAs("reviewer", next) // it takes the developer's file over
	_, err = s.Client.SubmitAs(s.Ctx, unnamed, s.Task("build", "shout"))
	if err == nil {
		t.Error("a task got a name afterwards")
	}
	for _, user := range []string{"developer", "reviewer"} {
		_, err = s.client(user).Approve(s.Ctx, followUp.GetId())
		refused(t, err, user+" submitted it")
	}
	_, err = s.Client.ApproveAlways(s.Ctx, followUp.GetId())
	refused(t, err, "approve it once")
	if s.Get("a.txt") != "alpha\n" {
		t.Fatal("it was written")
	}
	_, err = s.Client.Approve(s.Ctx, followUp.GetId())
	if err != nil || s.Get("a.txt") != "ALPHA\n" {
		t.Errorf("a third user's approval: %v", err)
	}
}

func TestPublishingIsAnApproval(t *testing.T) {
	s := newTeam(t, writes("new.txt"), config.Approval{Approvers: []string{"developer", "colleague", "reviewer"}, SelfApproval: new(false)})
	repository := s.Remote("shop", "a.txt", "a\n")
	request := &pb.CampaignRequest{Name: "add", Repositories: []string{repository}, Task: &pb.Task{Agent: "build", Prompt: "write"}, Redo: true}
	must(t, s.client("developer").RunCampaign(s.Ctx, request))
	s.WaitCampaign("add")
	must(t, s.Client.RunCampaign(s.Ctx, request)) // it is still the developer's work too
	task, err := s.Client.Report(s.Ctx, s.WaitCampaign("add").GetRepos()[0].GetTask())
	if err != nil || task.GetSubmittedBy() != "colleague" {
		t.Fatalf("a campaign's task: %v, %v", task, err)
	}
	for _, user := range []string{"developer", "colleague"} {
		_, err = s.client(user).Publish(s.Ctx, client.Publishing{Campaign: "add"})
		refused(t, err, "Ask reviewer")
	}
	if branches := s.Git(repository, "branch"); branches != "* main" {
		t.Fatalf("it was pushed: %s", branches)
	}
	published, err := s.client("reviewer").Publish(s.Ctx, client.Publishing{Campaign: "add"})
	if err != nil || published[0].GetPublishedBy() != "reviewer" || s.Git(repository, "show", "errand/add:new.txt") != "new" {
		t.Errorf("published %v, %v", published, err)
	}
}
