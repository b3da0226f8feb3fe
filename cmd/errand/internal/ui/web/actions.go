package web

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/ids"
)

type submission struct {
	Prompt    string `json:"prompt"`
	Agent     string `json:"agent"`
	Continues string `json:"continues"`
	// Model replaces the template's.
	Model string `json:"model"`
	// Again takes the prompt of the task that it continues, which no agent got to hear.
	Again bool `json:"again"`
	// Retry is set by the buttons "Try again" and "Carry on".
	Retry bool `json:"retry"`
}

type target struct {
	ID string `json:"id"`
}

type steering struct {
	ID      string `json:"id"`
	Message string `json:"message"`
}

type approval struct {
	Proposals     []string `json:"proposals"`
	Always        bool     `json:"always"`
	DespiteChecks bool     `json:"despiteChecks"`
}

type rejection struct {
	Proposals []string `json:"proposals"`
	Reason    string   `json:"reason"`
}

func (s *Server) submit(ctx context.Context, request submission) (target, error) {
	task := proto.CloneOf(s.template)
	task.Prompt, task.Agent, task.Continues, task.Attended = request.Prompt, request.Agent, request.Continues, true
	if request.Continues != "" {
		earlier, err := s.client.Report(ctx, request.Continues)
		if err != nil {
			return target{}, err
		}
		task.Model, task.ReadOnly = cmp.Or(earlier.GetModel(), task.GetModel()), task.GetReadOnly() || earlier.GetReadOnly()
		task.Retry = request.Retry
		if request.Again {
			task.Prompt = earlier.GetPrompt()
		}
	}
	task.Model = cmp.Or(strings.TrimSpace(request.Model), task.GetModel())
	id, err := s.client.Submit(ctx, task)
	return target{id}, err
}

func (s *Server) resume(ctx context.Context, request target) (target, error) {
	id, err := s.client.Resume(ctx, request.ID, true)
	return target{id}, err
}

func (s *Server) stop(ctx context.Context, request target) (struct{}, error) {
	return struct{}{}, s.client.Stop(ctx, request.ID)
}

func (s *Server) steer(ctx context.Context, request steering) (struct{}, error) {
	return struct{}{}, s.client.Send(ctx, request.ID, request.Message)
}

func (s *Server) leave(ctx context.Context, request target) (struct{}, error) {
	return struct{}{}, s.client.Leave(ctx, request.ID)
}

func (s *Server) approve(ctx context.Context, request approval) (shown, error) {
	if err := requireProposals(request.Proposals...); err != nil {
		return shown{}, err
	}
	approve := s.client.Approve
	if request.Always {
		approve = s.client.ApproveAlways
	} else if request.DespiteChecks {
		approve = s.client.ApproveDespiteChecks
	}
	changed, err := approve(ctx, request.Proposals...)
	return shown{changed}, err
}

func (s *Server) reject(ctx context.Context, request rejection) (shown, error) {
	if err := requireProposals(request.Proposals...); err != nil {
		return shown{}, err
	}
	changed, err := s.client.Reject(ctx, request.Reason, request.Proposals...)
	return shown{changed}, err
}

func (s *Server) undo(ctx context.Context, request target) (shown, error) {
	changed, err := s.client.Undo(ctx, request.ID)
	return shown{changed}, err
}

// requireProposals refuses the id of a run or a task, which could cover a file that was never on show.
func requireProposals(proposals ...string) error {
	if len(proposals) == 0 {
		return fmt.Errorf("%w: no proposal is named", client.ErrInvalid)
	}
	for _, id := range proposals {
		if bare, _, _ := strings.Cut(id, "@"); !ids.Whole(bare, ids.ProposalPrefix) {
			return fmt.Errorf("%w: %q is not the whole id of a proposal", client.ErrInvalid, id)
		}
	}
	return nil
}
