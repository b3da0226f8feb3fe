package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/coordinator/client"
)

// maxEditedBytes is as much as a browser's text field handles well.
const maxEditedBytes = 1 << 20

// editable returns a proposal's content with LF line ends, which is all that a text field keeps, and whether it had CRLF.
func (s *Server) editable(ctx context.Context, id string) (content string, crlf bool, err error) {
	if err := requireProposals(id); err != nil {
		return "", false, err
	}
	id, _, _ = strings.Cut(id, "@")
	proposal, err := s.client.Proposal(ctx, id)
	if err != nil {
		return "", false, err
	}
	stored, err := s.client.Content(ctx, proposal)
	content = strings.ReplaceAll(string(stored), "\r\n", "\n")
	crlf = len(content) < len(stored)
	uniform := !crlf || strings.ReplaceAll(content, "\n", "\r\n") == string(stored)
	if len(stored) > maxEditedBytes || !utf8.Valid(stored) || !uniform || strings.Contains(content, "\r") {
		return "", false, fmt.Errorf("%w: the page edits UTF-8 files of up to 1 MiB with one kind of line end. For this one, use errand approve %s --with FILE", client.ErrInvalid, id)
	}
	return content, crlf, err
}

func (s *Server) content(ctx context.Context, id string) (string, error) {
	content, _, err := s.editable(ctx, id)
	return content, err
}

type amendment struct {
	Proposal string `json:"proposal"`
	// Content is the person's own version. Without one, a conflict is settled for the agent's.
	Content *string `json:"content"`
}

func (s *Server) amend(ctx context.Context, request amendment) (decided, error) {
	if request.Content == nil {
		if err := requireProposals(request.Proposal); err != nil {
			return decided{}, err
		}
		return decisionOf(s.client.TakeAgents(ctx, request.Proposal))
	}
	_, crlf, err := s.editable(ctx, request.Proposal)
	if err != nil {
		return decided{}, err
	}
	if crlf {
		*request.Content = strings.ReplaceAll(*request.Content, "\n", "\r\n")
	}
	return decisionOf(s.client.Replace(ctx, request.Proposal, []byte(*request.Content)))
}

type comment struct {
	Path   string `json:"path"`
	Old    int    `json:"old"`
	New    int    `json:"new"`
	Text   string `json:"text"`
	Remark string `json:"remark"`
}

type remarks struct {
	Task     string    `json:"task"`
	Comments []comment `json:"comments"`
}

func (s *Server) sendComments(ctx context.Context, request remarks) (target, error) {
	var worded []string
	for _, each := range request.Comments {
		worded = append(worded, review.Comment(each.Path, review.Line{Old: each.Old, New: each.New, Text: each.Text}, each.Remark))
	}
	return s.tell(ctx, request.Task, review.Comments(worded))
}

// redo rejects a conflict, and asks for the change again.
func (s *Server) redo(ctx context.Context, request target) (target, error) {
	if err := requireProposals(request.ID); err != nil {
		return target{}, err
	}
	rejected, err := s.client.Reject(ctx, "it is to be made again", request.ID)
	if err != nil {
		return target{}, err
	}
	proposal := rejected.GetProposals()[0]
	return s.tell(ctx, proposal.GetTask(), review.Redo(proposal.GetPath()))
}

// tell gets a message to a conversation's agent, as steering if that runs and otherwise as a follow-up. It returns the task that hears it.
func (s *Server) tell(ctx context.Context, task, message string) (target, error) {
	latest, err := s.client.Latest(ctx, task)
	if err != nil {
		return target{}, err
	}
	task = cmp.Or(latest.GetId(), task)
	if err := s.client.Send(ctx, task, message); !errors.Is(err, client.ErrRefused) {
		return target{task}, err
	}
	return s.submit(ctx, submission{Prompt: message, Continues: task})
}
