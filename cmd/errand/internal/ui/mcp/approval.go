package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// maxQuestionBytes is as much as anyone reads in a dialog. A longer diff is not cut: it goes to the terminal.
	maxQuestionBytes = 100_000
	// approveKey names both the question and its one field.
	approveKey = "approve"
)

// requestApproval is called twice: to put the question, and with the person's answer.
// The answer comes from the client outside the tool's arguments, so the model cannot write it.
func (s *session) requestApproval(ctx context.Context, call *mcp.CallToolRequest, args proposalsArgs) (*mcp.CallToolResult, error) {
	patches, err := s.named(ctx, args.IDs)
	if err != nil {
		return nil, err
	}
	for _, patch := range patches {
		if !taskstate.Undecided(patch.GetProposal()) {
			return nil, errors.New(describeProposal(patch.GetProposal()))
		}
	}
	changes := seen(patches)
	if len(call.Params.InputResponses) == 0 {
		return s.ask(call, patches, changes), nil
	}
	answer, _ := call.Params.InputResponses[approveKey].(*mcp.ElicitResult)
	switch {
	case !slices.Equal(s.takeQuestion(call.Params.RequestState), changes):
		return notApproved("the user was not asked about these diffs and check results", patches), nil
	case answer == nil || answer.Action != "accept" || answer.Content[approveKey] != true:
		return notApproved("the user did not approve", patches), nil
	}
	approve := s.client.Approve
	if blockedByCheck(patches) { // the question said so
		approve = s.client.ApproveDespiteChecks
	}
	said, err := decided(approve(ctx, changes...))
	return textResult("The user approved.\n" + said), err
}

func (s *session) ask(call *mcp.CallToolRequest, patches []*pb.Patch, changes []string) *mcp.CallToolResult {
	message := question(patches)
	switch {
	case !showsForms(call.ClientCapabilities()):
		return notApproved("this client cannot put a question to the user", patches)
	case len(message) > maxQuestionBytes:
		return notApproved("the diffs are too long to show in a question", patches)
	}
	return &mcp.CallToolResult{RequestState: s.rememberQuestion(changes), InputRequests: mcp.InputRequestMap{approveKey: &mcp.ElicitParams{
		Mode: "form", Message: message,
		RequestedSchema: &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{
			approveKey: {Type: "boolean", Title: "Write these changes", Default: json.RawMessage("false")},
		}},
	}}}
}

// rememberQuestion returns the key under which what a question shows is kept.
func (s *session) rememberQuestion(shown []string) (key string) {
	key = ids.Random()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked[key] = shown
	return key
}

// takeQuestion returns what a question showed. It can be answered once.
func (s *session) takeQuestion(key string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := s.asked[key]
	delete(s.asked, key)
	return changes
}

// showsForms follows the protocol: a client that names no mode of elicitation has forms.
func showsForms(client *mcp.ClientCapabilities) bool {
	return client != nil && client.Elicitation != nil && (client.Elicitation.Form != nil || client.Elicitation.URL == nil)
}

// question fences the diffs, so that a client which renders Markdown hides nothing in them.
func question(patches []*pb.Patch) string {
	var diffs strings.Builder
	var summed []*pb.Proposal
	for _, patch := range patches {
		if proposal := patch.GetProposal(); len(patches) > report.MaxListed && proposal.GetByCommand() && !slices.ContainsFunc(proposal.GetChecks(), taskstate.Failed) {
			summed = append(summed, proposal)
		} else {
			diffs.WriteString(text.Visible(heading(proposal) + string(patch.GetDiff())))
		}
	}
	for _, warning := range review.Warnings(review.Files(summed)) {
		diffs.WriteString(text.Visible("! " + warning + "\n"))
	}
	if len(summed) > 0 {
		diffs.WriteString(text.Visible(fmt.Sprintf("Changed by commands: %s. To read them: errand diff %s\n", report.Bulk(summed), summed[0].GetRun())))
	}
	longest, run := 2, 0
	for _, r := range diffs.String() {
		run++
		if r != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return fmt.Sprintf("%s\n\n%sdiff\n%s%[2]s", asking(patches), fence, diffs.String())
}

func blockedByCheck(patches []*pb.Patch) bool {
	return slices.ContainsFunc(patches, func(patch *pb.Patch) bool { return taskstate.BlockedByCheck(patch.GetProposal()) })
}

func asking(patches []*pb.Patch) string {
	despite := ""
	if blockedByCheck(patches) {
		despite = ", although a required check failed"
	}
	files := len(slices.DeleteFunc(slices.Clone(patches), func(patch *pb.Patch) bool { return patch.GetProposal().GetAction() != nil }))
	if actions := len(patches) - files; actions > 0 {
		return fmt.Sprintf("Write %s, and carry out %s that cannot be undone%s?", text.Count(files, "file"), text.Count(actions, "action"), despite)
	}
	return "Write " + text.Count(files, "file") + " to the workspace" + despite + "?"
}

func notApproved(why string, patches []*pb.Patch) *mcp.CallToolResult {
	named := idsOf(patches)
	if len(named) > report.MaxListed {
		named = []string{patches[0].GetProposal().GetRun()}
	}
	return textResult(fmt.Sprintf("Nothing was written: %s. The user can read each diff with 'errand diff ID' and approve in a terminal. "+
		"Pass this command on, and do not run it yourself:\nerrand approve %s", why, strings.Join(named, " ")))
}
