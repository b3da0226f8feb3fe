package web

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	listedTasks = 50
	titleBytes  = 160
)

// overview is what the page shows wherever it is: the tasks, and what waits for a decision.
type overview struct {
	// Settings are the template's.
	Settings  shown `json:"settings"`
	Tasks     shown `json:"tasks"`
	Undecided shown `json:"undecided"`
}

func (s *Server) overview(ctx context.Context, _ string) (overview, error) {
	tasks, err := s.client.Tasks(ctx, s.template.GetWorkspace(), listedTasks)
	if err != nil {
		return overview{}, err
	}
	for i, task := range tasks.GetTasks() {
		tasks.Tasks[i] = listing(task)
	}
	undecided, err := s.client.Proposals(ctx, s.template.GetWorkspace())
	if err != nil {
		return overview{}, err
	}
	undecided.Proposals = withoutChecks(undecided.GetProposals())
	return overview{shown{s.template}, shown{tasks}, shown{undecided}}, nil
}

// listing keeps what a line in the list of tasks needs.
func listing(task *pb.Report) *pb.Report {
	listed := &pb.Report{
		Id: task.GetId(), Prompt: text.Brief(task.GetPrompt(), titleBytes), StartedAt: task.GetStartedAt(),
		Status: task.GetStatus(), Outcome: task.GetOutcome(), AwaitsPerson: task.GetAwaitsPerson(),
	}
	for _, run := range task.GetRuns() {
		listed.Runs = append(listed.Runs, &pb.Run{Id: run.GetId(), Agent: run.GetAgent(), Description: run.GetDescription(), Outcome: run.GetOutcome()})
	}
	return listed
}

// withoutChecks leaves out the checks' output, which comes with the diff.
func withoutChecks(proposals []*pb.Proposal) []*pb.Proposal {
	proposals = slices.Clone(proposals)
	for i, proposal := range proposals {
		proposals[i] = proto.CloneOf(proposal)
		proposals[i].Checks = nil
	}
	return proposals
}

func (s *Server) agents(ctx context.Context, _ string) (shown, error) {
	catalog, err := s.client.CatalogFor(ctx, s.template)
	choices := new(pb.Catalog)
	for _, agent := range catalog.GetAgents() {
		choices.Agents = append(choices.Agents, &pb.Agent{Name: agent.GetName(), Description: agent.GetDescription()})
	}
	return shown{choices}, err
}

func (s *Server) stats(ctx context.Context, _ string) (shown, error) {
	stats, err := s.client.Stats(ctx, s.template.GetWorkspace())
	return shown{stats}, err
}

func (s *Server) output(ctx context.Context, id string) (shown, error) {
	output, _, err := s.client.Output(ctx, id)
	if output == nil && err == nil {
		err = fmt.Errorf("%w: %q is no command or check", client.ErrNotFound, id)
	}
	return shown{output}, err
}
