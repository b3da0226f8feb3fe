package web

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	listedTasks  = 50
	listedWrites = 10
	titleBytes   = 160
)

// overview is what the page shows wherever it is: the tasks, and what waits for a decision.
type overview struct {
	// Settings are the template's.
	Settings shown `json:"settings"`
	// User is the NATS user that the page acts as, if it has a name.
	User      string `json:"user"`
	Tasks     shown  `json:"tasks"`
	Undecided shown  `json:"undecided"`
	// Written has the latest files that could be undone, and Checks those that are running for undecided ones.
	Written shown `json:"written"`
	Checks  shown `json:"checks"`
}

func (s *Server) overview(ctx context.Context, _ string) (overview, error) {
	tasks, err := s.page(ctx, "", "")
	if err != nil {
		return overview{}, err
	}
	undecided, err := s.client.Proposals(ctx, s.template.GetWorkspace())
	if err != nil {
		return overview{}, err
	}
	written, err := s.client.Written(ctx, s.template.GetWorkspace(), listedWrites)
	if err != nil {
		return overview{}, err
	}
	checks, asked := new(pb.RunList), map[string]bool{}
	for _, proposal := range slices.Backward(undecided.GetProposals()) {
		if task := proposal.GetTask(); !asked[task] && len(asked) < listedTasks {
			running, err := s.client.RunningChecks(ctx, task)
			if err != nil {
				return overview{}, err
			}
			asked[task], checks.Checks = true, append(checks.Checks, running...)
		}
	}
	undecided.Proposals, written.Proposals = withoutChecks(undecided.GetProposals()), withoutChecks(written.GetProposals())
	user, err := s.client.User(ctx)
	return overview{shown{s.template}, text.Visible(user), tasks, shown{undecided}, shown{written}, shown{checks}}, err
}

func (s *Server) page(ctx context.Context, search, from string) (shown, error) {
	tasks, err := s.client.FindTasks(ctx, client.TaskQuery{Workspace: s.template.GetWorkspace(), Search: search, From: from, Limit: listedTasks})
	for i, task := range tasks.GetTasks() {
		tasks.Tasks[i] = listing(task)
	}
	return shown{tasks}, err
}

func (s *Server) tasks(w http.ResponseWriter, r *http.Request) {
	query(func(ctx context.Context, _ string) (shown, error) {
		return s.page(ctx, r.FormValue("search"), r.FormValue("from"))
	})(w, r)
}

// earlierTurn is one that came before the task on show.
type earlierTurn struct {
	Report shown  `json:"report"`
	Prompt string `json:"prompt"`
	// Steers are what the person said while it ran.
	Steers []string `json:"steers"`
	Answer node     `json:"answer"`
}

func (s *Server) thread(ctx context.Context, id string) ([]earlierTurn, error) {
	thread, err := s.client.Thread(ctx, id)
	turns := []earlierTurn{}
	for _, task := range thread.GetTasks() {
		brief := listing(task)
		brief.Proposals = withoutChecks(task.GetProposals())
		turn := earlierTurn{shown{brief}, text.Visible(task.GetPrompt()), []string{}, markdown(task.GetAnswer())}
		if runs := task.GetRuns(); len(runs) > 0 {
			for _, said := range runs[0].GetHeard() {
				turn.Steers = append(turn.Steers, text.Visible(said))
			}
		}
		turns = append(turns, turn)
	}
	return turns, err
}

// listing keeps what a line in the list of tasks needs.
func listing(task *pb.Report) *pb.Report {
	listed := &pb.Report{
		Id: task.GetId(), Prompt: text.Brief(task.GetPrompt(), titleBytes), StartedAt: task.GetStartedAt(),
		Status: task.GetStatus(), Outcome: task.GetOutcome(), AwaitsPerson: task.GetAwaitsPerson(),
		Continues: task.GetContinues(), Opening: task.GetOpening(), SubmittedBy: task.GetSubmittedBy(),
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

// status is a cluster, with the words that the terminal has for it.
type status struct {
	Cluster  shown    `json:"cluster"`
	Absences []string `json:"absences"`
	// Words has the name of each queue, and Policies the policy of each workspace, in order.
	Words    map[string]string `json:"words"`
	Policies []string          `json:"policies"`
	// Publishing goes with the processes.
	Publishing []string `json:"publishing"`
}

func (s *Server) status(ctx context.Context, _ string) (status, error) {
	cluster, err := s.client.Status(ctx)
	told := status{Cluster: shown{cluster}, Absences: report.Absences(cluster), Words: map[string]string{}}
	for _, queue := range cluster.GetQueues() {
		told.Words[queue.GetName()] = report.QueueName(queue.GetName())
	}
	for _, process := range cluster.GetProcesses() {
		told.Words[process.GetQueue()] = text.Visible(report.QueueName(process.GetQueue()))
		told.Publishing = append(told.Publishing, text.Visible(report.Publishing(process)))
	}
	for _, workspace := range cluster.GetWorkspaces() {
		told.Policies = append(told.Policies, text.Visible(report.Policy(workspace.GetPolicy())))
	}
	return told, err
}

func (s *Server) output(ctx context.Context, id string) (shown, error) {
	output, _, err := s.client.Output(ctx, id)
	if output == nil && err == nil {
		err = fmt.Errorf("%w: %q is no command or check", client.ErrNotFound, id)
	}
	return shown{output}, err
}
