package web

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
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
	// Plan asks for a plan, and no change.
	Plan bool `json:"plan"`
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
	// Hunks has those to keep, for each of the proposals that is not wanted whole.
	Hunks map[string][]int32 `json:"hunks"`
}

type rejection struct {
	Proposals []string `json:"proposals"`
	Reason    string   `json:"reason"`
}

func (s *Server) submit(ctx context.Context, request submission) (target, error) {
	task := proto.CloneOf(s.template)
	task.Prompt, task.Agent, task.Continues, task.Attended = request.Prompt, request.Agent, request.Continues, true
	task.Plan = request.Plan
	if command, isCommand := strings.CutPrefix(request.Prompt, "!"); isCommand {
		task.Command = strings.TrimSpace(command)
	}
	if request.Continues != "" {
		earlier, err := s.endedTurn(ctx, request.Continues)
		if err != nil {
			return target{}, err
		}
		task.Model, task.ReadOnly = cmp.Or(earlier.GetModel(), task.GetModel()), task.GetReadOnly() || earlier.GetReadOnly() && !earlier.GetPlan()
		task.Retry = request.Retry
		if request.Again {
			task.Prompt = earlier.GetPrompt()
		}
	}
	task.Model = cmp.Or(strings.TrimSpace(request.Model), task.GetModel())
	id, err := s.client.Submit(ctx, task)
	return target{id}, err
}

// endedTurn returns a task to follow up. It lets one end that waits only for approvals, and refuses to fork a conversation.
func (s *Server) endedTurn(ctx context.Context, id string) (*pb.Report, error) {
	if later, err := s.client.Latest(ctx, id); later != nil || err != nil {
		return nil, cmp.Or(err, fmt.Errorf("%w: this conversation has gone on since. Follow up its latest turn", client.ErrRefused))
	}
	return s.letEnd(ctx, id)
}

func (s *Server) letEnd(ctx context.Context, id string) (*pb.Report, error) {
	task, err := s.client.Report(ctx, id)
	if runs := task.GetRuns(); err != nil || task.GetStatus() != pb.Status_STATUS_RUNNING || !task.GetAwaitsPerson() && (len(runs) == 0 || runs[0].GetEndedAt() == nil) {
		return task, err
	}
	if err := s.client.Leave(ctx, id); err != nil {
		return nil, err
	}
	return s.client.Watch(ctx, id, nil)
}

func (s *Server) rewind(ctx context.Context, request target) (decided, error) {
	latest, err := s.client.Latest(ctx, request.ID)
	if err == nil {
		_, err = s.letEnd(ctx, cmp.Or(latest.GetId(), request.ID))
	}
	if err != nil {
		return decided{}, err
	}
	return decisionOf(s.client.Rewind(ctx, request.ID))
}

func (s *Server) answer(ctx context.Context, request steering) (struct{}, error) {
	return struct{}{}, s.client.Answer(ctx, request.ID, request.Message)
}

type preview struct {
	Task string `json:"task"`
	Port int    `json:"port"`
}

// forward returns the address of a preview, which lasts as long as the page's server.
func (s *Server) forward(ctx context.Context, request preview) (string, error) {
	if s.shared {
		return "", fmt.Errorf("%w: on your own machine, run: errand forward %s %d", client.ErrRefused, request.Task, request.Port)
	}
	if address, known := s.previews.Load(request); known {
		return address.(string), nil
	}
	address, err := s.client.Forward(ctx, request.Task, request.Port)
	if err == nil {
		s.previews.Store(request, address)
	}
	return address, err
}

// decided is what a decision changed.
type decided struct {
	Files  []file `json:"files"`
	Notice string `json:"notice"`
}

func decisionOf(changed *pb.ProposalList, err error) (decided, error) {
	return decided{filesOf(changed.GetProposals()), text.Visible(changed.GetNotice())}, err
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

func (s *Server) approve(ctx context.Context, request approval) (decided, error) {
	if err := requireProposals(slices.AppendSeq(slices.Clone(request.Proposals), maps.Keys(request.Hunks))...); err != nil {
		return decided{}, err
	}
	approve := s.client.Approve
	if request.Always {
		approve = s.client.ApproveAlways
	} else if request.DespiteChecks {
		approve = s.client.ApproveDespiteChecks
	}
	return decisionOf(review.Verdicts{Approved: request.Proposals, Hunks: request.Hunks}.Send(ctx, s.client, approve))
}

func (s *Server) reject(ctx context.Context, request rejection) (decided, error) {
	if err := requireProposals(request.Proposals...); err != nil {
		return decided{}, err
	}
	return decisionOf(s.client.Reject(ctx, request.Reason, request.Proposals...))
}

func (s *Server) undo(ctx context.Context, request target) (decided, error) {
	return decisionOf(s.client.Undo(ctx, request.ID))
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
