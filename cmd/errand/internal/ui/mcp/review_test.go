package mcp

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func TestAcceptWritesOnlyTheAllowList(t *testing.T) {
	r := rig.New(t, writes(write("docs/new.md", "docs\n"), write("new.go", "code\n")))
	template := r.Task("", "", "docs/**")
	template.Attended = true // and yet the task must end without a person
	e := connect(t, r, setup{template: template})
	proposals := e.build()
	if got := r.Get("docs/new.md"); got != rig.Absent {
		t.Fatalf("written before the caller's review: %q", got)
	}
	e.refused("accept_proposals", args{"ids": proposals}, "you have not seen all")

	run := find("run", e.call("get_report", args{"id": proposals[0]}, "Next: read_diff"))[0]
	e.call("read_diff", args{"id": run}, "+docs", "+code")
	connect(t, r, setup{template: template}).refused("accept_proposals", args{"ids": proposals}, "you have not seen all")
	connect(t, r, setup{template: template}).refused("accept_proposals", args{"ids": []string{run}}, "you have not seen all")
	e.refused("accept_proposals", args{"ids": []string{"task_" + run[4:]}}, "is not a proposal")
	e.call("accept_proposals", args{"ids": proposals}, "docs/new.md (+1 -0) applied", "new.go (+1 -0) awaiting approval", "Next: request_approval")
	e.call("request_approval", args{"ids": proposals[1:]}, "Nothing was written", "errand approve "+proposals[1])
	if docs, code := r.Get("docs/new.md"), r.Get("new.go"); docs != "docs\n" || code != rig.Absent {
		t.Errorf("the files have %q and %q", docs, code)
	}
	e.call("reject_proposals", args{"ids": proposals[1:], "reason": "not needed"}, "rejected", "by the reviewing model: not needed")
}

func TestAWiderAllowListCannotBeBorrowed(t *testing.T) {
	r := rig.New(t, writes(write("new.txt", "new\n")))
	theirs := r.Task("build", "write", "**")
	theirs.CallerReviews = true
	proposal := r.Run(theirs).GetProposals()[0]
	e := connect(t, r, setup{})
	e.call("read_diff", args{"id": proposal.GetId()}, "+new")
	e.refused("accept_proposals", args{"ids": []string{proposal.GetId()}}, "leave it to the user")
	e.refused("steer", args{"id": proposal.GetTask(), "message": "write more"}, "leave it to the user")
}

func TestALongDiffMustBeReadWithNoGap(t *testing.T) {
	r := rig.New(t, writes(write("long.txt", strings.Repeat("short\n", 3000)+strings.Repeat("é", 60_000)+"\n")))
	e := connect(t, r, setup{template: r.Task("", "", "**")})
	proposals := e.build()
	rest := regexp.MustCompile(`and offset (\d+)\.\]$`)
	readFrom := func(offset int) (whole string) {
		for {
			page := e.call("read_diff", args{"id": proposals[0], "offset": offset})
			if len(page) > tool.MaxBytes || strings.Count(page, "\n") >= tool.MaxLines {
				t.Fatalf("a page has %d bytes and %d line feeds", len(page), strings.Count(page, "\n"))
			}
			whole += page
			next := rest.FindStringSubmatch(page)
			if next == nil {
				return whole
			}
			e.refused("accept_proposals", args{"ids": proposals}, "you have not seen all")
			offset, _ = strconv.Atoi(next[1])
		}
	}

	readFrom(10)
	e.call("read_diff", args{"id": proposals[0], "offset": 1 << 40}, "past the end")
	e.refused("accept_proposals", args{"ids": proposals}, "you have not seen all")
	if whole := readFrom(1); strings.Count(whole, "+short") != 3000 || strings.Count(whole, "é") != 60_000 {
		t.Errorf("the pages hold %d short lines and %d letters of the long one", strings.Count(whole, "+short"), strings.Count(whole, "é"))
	}
	e.call("accept_proposals", args{"ids": proposals}, "applied")
}

func yes() *mcp.ElicitResult {
	return &mcp.ElicitResult{Action: "accept", Content: args{"approve": true}}
}

func TestOnlyAnExplicitYesApproves(t *testing.T) {
	// Before 2026-07-28 the server calls the client. Since then the client repeats its call with the answer.
	for _, protocol := range []string{"2025-06-18", "2025-11-25", "2026-07-28"} {
		t.Run(protocol, func(t *testing.T) {
			const content = "```\n<!-- hidden -->\u202e\x1b[2K\n"
			r := rig.New(t, writes(write("new.txt", content)))
			answers, questions := make(chan *mcp.ElicitResult, 1), make(chan string, 10)
			e := connect(t, r, setup{protocol: protocol, options: &mcp.ClientOptions{
				ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					questions <- request.Params.Message
					return <-answers, nil
				},
			}})
			proposals := args{"ids": e.build()}
			for _, answer := range []*mcp.ElicitResult{
				{Action: "cancel"}, {Action: "decline", Content: yes().Content}, {Action: "accept"},
				{Action: "accept", Content: args{}}, {Action: "accept", Content: args{"approve": false}},
			} {
				answers <- answer
				e.call("request_approval", proposals, "the user did not approve", "errand approve prop_")
				if got := r.Get("new.txt"); got != rig.Absent {
					t.Fatalf("%+v wrote %q", answer, got)
				}
			}
			if question := <-questions; !strings.Contains(question, "\n````diff\n") || !strings.HasSuffix(question, "+```\n+<!-- hidden -->\\u{202e}\\x1b[2K\n````") {
				t.Errorf("the person was asked %q", question)
			}
			answers <- yes()
			e.call("request_approval", proposals, "The user approved", "applied")
			if got := r.Get("new.txt"); got != content {
				t.Errorf("new.txt has %q", got)
			}
		})
	}
}

func TestAYesCountsOnlyForTheDiffsThatWereShown(t *testing.T) {
	r := rig.New(t, writes(write("shown.txt", "new\n"), write("unseen.txt", "new\n"), write("vast.txt", strings.Repeat("x", maxQuestionBytes))))
	e := connect(t, r, setup{options: &mcp.ClientOptions{
		Capabilities:   &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{}},
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
	}})
	proposals := e.build()
	asked, err := e.session.CallTool(r.Ctx, &mcp.CallToolParams{Name: "request_approval", Arguments: args{"ids": proposals[:1]}})
	if err != nil || !asked.NeedsInput() {
		t.Fatalf("%+v, %v", asked, err)
	}
	answer := func(state string, ids []string) {
		t.Helper()
		call := &mcp.CallToolParams{Name: "request_approval", Arguments: args{"ids": ids}, RequestState: state, InputResponses: mcp.InputResponseMap{"approve": yes()}}
		e.send(call, false, "the user was not asked")
	}
	answer("", proposals[:1])
	answer(asked.RequestState, proposals[:2])
	answer(asked.RequestState, proposals[:1]) // it is spent
	e.call("request_approval", args{"ids": proposals[2:]}, "too long", "errand approve "+proposals[2])
	for _, proposal := range r.Wait(proposals[0]).GetProposals() {
		if proposal.GetState() != pb.ProposalState_PROPOSAL_STATE_AWAITING_APPROVAL {
			t.Errorf("%v", proposal)
		}
	}
}

func TestOnlyThePersonAnswersAQuestion(t *testing.T) {
	r := rig.New(t, scripted.Steps(scripted.Call("read_file", args{"file_path": ".env"}), scripted.Say("Read.")))
	r.Put(".env", "PORT=8080\n")
	e := connect(t, r, setup{options: &mcp.ClientOptions{ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		if !strings.Contains(request.Params.Message, ".env") {
			t.Errorf("the person was asked %q", request.Params.Message)
		}
		return &mcp.ElicitResult{Action: "accept", Content: args{"answer": "yes"}}, nil
	}}})
	task := args{"id": regexp.MustCompile(`task_\w+`).FindString(e.call("start_task", args{"prompt": "Look", "agent": "explore", "wait_seconds": 60}, "relay_question"))}
	e.call("relay_question", task, "The user answered")
	e.call("wait_task", task, "DELIVERED")
	if got := r.Model.Requests()[1].Results()[0]; !strings.Contains(got, "PORT=8080") {
		t.Errorf("the agent read %q", got)
	}
}
