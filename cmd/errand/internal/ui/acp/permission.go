package acp

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	sdk "github.com/coder/acp-go-sdk"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// errCancelled is an editor's answer to the requests of a turn that it cancels. It may come before the cancellation does.
var errCancelled = errors.New("the turn was cancelled")

// ask shows a tool call, and returns the option that the person chose.
func (s *session) ask(ctx context.Context, id sdk.ToolCallId, title string, kind sdk.ToolKind, content []sdk.ToolCallContent, options []sdk.PermissionOption) (string, error) {
	title = text.Visible(title)
	s.tell(ctx, sdk.StartToolCall(id, title, sdk.WithStartKind(kind), sdk.WithStartStatus(sdk.ToolCallStatusPending), sdk.WithStartContent(content)))
	call := sdk.ToolCallUpdate{ToolCallId: id, Title: sdk.PatchSet(title), Kind: sdk.PatchSet(kind), Content: sdk.PatchSet(content)}
	response, err := s.editor.RequestPermission(ctx, sdk.RequestPermissionRequest{SessionId: s.id, ToolCall: call, Options: options})
	if err != nil || response.Outcome.Selected == nil {
		return "", cmp.Or(err, errCancelled)
	}
	return string(response.Outcome.Selected.OptionId), nil
}

func (s *session) relay(ctx context.Context, question *pb.Question) error {
	var options []sdk.PermissionOption
	for _, answer := range question.GetOptions() {
		kind := sdk.PermissionOptionKindAllowOnce
		if question.GetAccess() != nil && answer == "always" {
			kind = sdk.PermissionOptionKindAllowAlways
		} else if question.GetAccess() != nil && answer == "no" {
			kind = sdk.PermissionOptionKindRejectOnce
		}
		options = append(options, sdk.PermissionOption{OptionId: sdk.PermissionOptionId(answer), Name: text.Visible(answer), Kind: kind})
	}
	if question.GetAccess() == nil { // the protocol has no free text here
		const later = "End your turn with this question, and I will answer in my next message."
		options = append(options, sdk.PermissionOption{OptionId: later, Name: "I will answer in a message", Kind: sdk.PermissionOptionKindRejectOnce})
	}
	id := sdk.ToolCallId(question.GetId())
	answer, err := s.ask(ctx, id, question.GetText(), sdk.ToolKindOther, []sdk.ToolCallContent{}, options)
	if err != nil {
		return err
	}
	s.settle(ctx, id, s.client.Answer(ctx, question.GetId(), answer))
	return nil
}

func (s *session) settle(ctx context.Context, id sdk.ToolCallId, failure error) {
	status := sdk.ToolCallStatusCompleted
	if failure != nil {
		status = sdk.ToolCallStatusFailed
		s.say(ctx, failure.Error())
	}
	s.tell(ctx, sdk.UpdateToolCall(id, sdk.WithUpdateStatus(status)))
}

// review asks about a task's files as one change, and about each action. It asks again where the gate has merged a file.
func (s *session) review(ctx context.Context, task string) error {
	for asked := map[string]bool{}; ; {
		list, err := s.client.Lookup(ctx, task)
		files, actions := change.Change(list.GetProposals()).Where(taskstate.AwaitsApproval).FilesAndActions()
		groups := slices.AppendSeq([]change.Change{files}, slices.Chunk(actions, 1))
		at := slices.IndexFunc(groups, func(group change.Change) bool {
			return group.Any(func(proposal *pb.Proposal) bool { return !asked[proposal.GetId()+proposal.GetBase()] })
		})
		if err != nil || at < 0 {
			return err
		}
		for _, proposal := range groups[at] {
			asked[proposal.GetId()+proposal.GetBase()] = true
		}
		if err := s.decide(ctx, groups[at]); err != nil {
			return err
		}
	}
}

func (s *session) decide(ctx context.Context, proposals change.Change) error {
	var content []sdk.ToolCallContent
	var seen, paths []string
	for _, proposal := range proposals {
		shown, err := s.contentOf(ctx, proposal)
		if err != nil {
			return err
		}
		content, seen, paths = append(content, shown...), append(seen, client.Seen(proposal)), append(paths, proposal.GetPath())
	}
	id, title, kind := sdk.ToolCallId(ids.Random()), "Change "+text.List(paths, 5), sdk.ToolKindEdit
	if taskstate.IsAction(proposals[0]) {
		title, kind = "Call "+paths[0], sdk.ToolKindExecute
	}
	answer, err := s.ask(ctx, id, title, kind, content, []sdk.PermissionOption{
		{OptionId: "approve", Name: "Approve", Kind: sdk.PermissionOptionKindAllowOnce}, {OptionId: "reject", Name: "Reject", Kind: sdk.PermissionOptionKindRejectOnce},
	})
	switch {
	case err != nil:
		return err
	case answer == "approve":
		_, err = s.client.Approve(ctx, seen...)
	case answer == "reject":
		_, err = s.client.Reject(ctx, "", seen...)
		if err == nil {
			err = errors.New("rejected: nothing was changed")
		}
	default:
		err = errors.New("it still waits: see 'errand proposals'")
	}
	s.settle(ctx, id, err)
	return nil
}

// contentOf returns both sides of a text file. The protocol's diff has no way to show anything else, so that is put in words.
func (s *session) contentOf(ctx context.Context, proposal *pb.Proposal) (content []sdk.ToolCallContent, err error) {
	words := func(said string) sdk.ToolCallContent { return sdk.ToolContent(sdk.TextBlock(text.Visible(said))) }
	content = []sdk.ToolCallContent{words(report.DescribeProposal(proposal))}
	if taskstate.IsAction(proposal) || taskstate.IsGit(proposal) {
		patch, err := s.client.Patch(ctx, proposal.GetId())
		return append(content, words(string(patch.GetDiff()))), err
	}
	var sides []string
	for _, hash := range []string{proposal.GetHash(), proposal.GetBase()} {
		var side []byte
		if hash != "" {
			version := proto.CloneOf(proposal)
			version.Hash = hash
			side, err = s.client.Content(ctx, version)
		}
		if err != nil || !utf8.Valid(side) || strings.ContainsRune(string(side), 0) {
			return content, err
		}
		sides = append(sides, string(side))
	}
	if proposal.GetBase() == "" {
		sides = sides[:1]
	}
	return append(content, sdk.ToolDiffContent(filepath.Join(s.dir, proposal.GetPath()), sides[0], sides[1:]...)), nil
}
