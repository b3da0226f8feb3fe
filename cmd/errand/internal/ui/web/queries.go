package web

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/change"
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
	User string `json:"user"`
	// Shared is set if they have signed in.
	Shared bool     `json:"shared"`
	Tasks  taskPage `json:"tasks"`
	// Owners are the tasks of the undecided proposals, however old.
	Owners    shown  `json:"owners"`
	Undecided []file `json:"undecided"`
	// Written has the latest files that could be undone and actions that failed, and Checks those that are running for undecided ones.
	Written []file `json:"written"`
	Checks  shown  `json:"checks"`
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
	checks, owners := new(pb.RunList), new(pb.TaskList)
	for _, ofTask := range slices.Backward(change.Change(undecided.GetProposals()).ByTask()) {
		owner, err := s.owner(ctx, ofTask[0].GetTask(), tasks.listed)
		if err != nil {
			return overview{}, err
		}
		owners.Tasks = append(owners.Tasks, owner)
		if len(owners.GetTasks()) <= listedTasks {
			running, err := s.client.RunningChecks(ctx, owner.GetId())
			if err != nil {
				return overview{}, err
			}
			checks.Checks = append(checks.Checks, running...)
		}
	}
	user, err := s.client.User(ctx)
	return overview{shown{s.template}, text.Visible(user), s.shared, tasks, shown{owners}, filesOf(undecided.GetProposals()), filesOf(written.GetProposals()), shown{checks}}, err
}

// owner returns a task from the list or, if it is older, from the log. What is listed of an ended task never changes, so that is read once.
func (s *Server) owner(ctx context.Context, id string, listed []*pb.Report) (*pb.Report, error) {
	if at := slices.IndexFunc(listed, func(task *pb.Report) bool { return task.GetId() == id }); at >= 0 {
		return listed[at], nil
	}
	if known, found := s.owners.Load(id); found {
		return known.(*pb.Report), nil
	}
	task, err := s.client.Report(ctx, id)
	if task.GetStatus() == pb.Status_STATUS_FINISHED {
		s.owners.Store(id, listing(task))
	}
	return listing(task), err
}

// taskPage is a page of the list of tasks.
type taskPage struct {
	Page shown `json:"page"`
	// Matches has, by task, the text around what a search found.
	Matches map[string]string `json:"matches"`
	listed  []*pb.Report
}

func (s *Server) page(ctx context.Context, search, from string) (taskPage, error) {
	tasks, err := s.client.FindTasks(ctx, client.TaskQuery{Workspace: s.template.GetWorkspace(), Search: search, From: from, Limit: listedTasks})
	matches := map[string]string{}
	for i, task := range tasks.GetTasks() {
		if words := strings.Fields(search); len(words) > 0 {
			matches[task.GetId()] = excerpt(client.Texts(task), words[0])
		}
		tasks.Tasks[i] = listing(task)
	}
	return taskPage{shown{tasks}, matches, tasks.GetTasks()}, err
}

// excerpt returns the text around the first place where a word occurs, in any letter case.
func excerpt(texts []string, word string) string {
	around := regexp.MustCompile(`(?i).{0,30}` + regexp.QuoteMeta(strings.ToValidUTF8(word, "")) + `.{0,60}`)
	return text.Visible(around.FindString(strings.Join(texts, "\n")))
}

func (s *Server) latest(ctx context.Context, id string) (shown, error) {
	later, err := s.client.Latest(ctx, id)
	return shown{listing(later)}, err
}

func (s *Server) tasks(w http.ResponseWriter, r *http.Request) {
	query(func(ctx context.Context, _ string) (taskPage, error) {
		return s.page(ctx, r.FormValue("search"), r.FormValue("from"))
	})(w, r)
}

// earlierTurn is one that came before the task on show.
type earlierTurn struct {
	Report shown   `json:"report"`
	Prompt string  `json:"prompt"`
	Steers []steer `json:"steers"`
	Answer node    `json:"answer"`
	// Files counts its proposals by state.
	Files map[string]int `json:"files"`
}

// steer is something that the person said while a turn ran, after the answer that it had just given, if any.
type steer struct {
	Answer node   `json:"answer"`
	Said   string `json:"said"`
}

func steersOf(task *pb.Report) []steer {
	steers := []steer{}
	for _, run := range task.GetRuns()[:min(1, len(task.GetRuns()))] {
		for i, said := range run.GetHeard() {
			steers = append(steers, steer{Said: text.Visible(said)})
			if answers := run.GetAnsweredBefore(); i < len(answers) {
				steers[i].Answer = markdown(answers[i])
			}
		}
	}
	return steers
}

func (s *Server) thread(ctx context.Context, id string) ([]earlierTurn, error) {
	thread, err := s.client.Thread(ctx, id)
	turns := []earlierTurn{}
	for _, task := range thread.GetTasks() {
		turn := earlierTurn{shown{listing(task)}, text.Visible(task.GetPrompt()), steersOf(task), markdown(task.GetAnswer()), map[string]int{}}
		for _, file := range review.Files(task.GetProposals()) {
			turn.Files[report.State(file.GetState())]++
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
		Conversation: task.GetConversation(), Rewound: task.GetRewound(), Questions: task.GetQuestions(),
	}
	for _, run := range task.GetRuns() {
		listed.Runs = append(listed.Runs, &pb.Run{Id: run.GetId(), Agent: run.GetAgent(), Description: run.GetDescription(), Outcome: run.GetOutcome()})
	}
	return listed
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
