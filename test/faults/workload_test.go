//go:build faults && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// The jobs of tasks, as their prompts end. An empty one is the lead's.
const (
	editJob     = "a.txt"
	commandJob  = "command"
	actionJob   = "action"
	branchJob   = "branch"
	campaignJob = "campaign"

	// The rare ones take longer, and each has a file of its own here.
	conversationJob = "conversation"
	backgroundJob   = "background"
	commitsJob      = "commits"
	questionJob     = "question"
	uploadJob       = "upload"
	pullJob         = "pull"
)

// jobOf gives, of twenty tasks, three a lead and one each the other common jobs. The rest edit a file, but for the rare jobs.
func (p plan) jobOf(task int) string {
	common := []string{"", commandJob, "", actionJob, "", branchJob, campaignJob}
	rare := []string{conversationJob, backgroundJob, commitsJob, questionJob, uploadJob, pullJob}
	switch at := task%p.rare - len(common); {
	case task%20 < len(common):
		return common[task%20]
	case at < len(rare):
		return rare[at]
	}
	return editJob
}

// workload is a user who submits, approves and publishes, and an observer who follows the log, both through the faults.
type workload struct {
	*cluster
	ctx              context.Context
	size             plan
	tracker          *tracker
	client, observer *client.Client
	// feed has the sequence of each event that the observer was given.
	feed chan uint64
	// ended has the folders of the tasks that have ended, which keeps the workspace small.
	ended string
	// laptops has the folders that are uploaded.
	laptops string
	// mainBranches has a lock for each workspace.
	mainBranches []sync.Mutex
	reports      []*pb.Report
	repos        []*pb.Repo
}

func folder(task int) string { return fmt.Sprintf("t%05d", task) }

func newWorkload(t *testing.T, c *cluster, k *tracker, size plan) *workload {
	ctx, cancel := context.WithTimeout(t.Context(), size.patience)
	t.Cleanup(cancel)
	connect := func(user string) *client.Client {
		client, err := client.Connect(ctx, c.url, nats.UserInfo(user, password(user)))
		must(t, err)
		t.Cleanup(client.Close)
		return client
	}
	w := &workload{
		cluster: c, ctx: ctx, size: size, tracker: k, client: connect("developer"), observer: connect("observer"),
		feed: make(chan uint64, 1000*size.tasks), ended: t.TempDir(), reports: make([]*pb.Report, size.tasks),
		laptops: t.TempDir(), mainBranches: make([]sync.Mutex, len(c.workspaces)),
	}
	for _, workspace := range c.workspaces {
		w.commit(workspace, "dep.txt")
	}
	go func() {
		defer close(w.feed) // which shows as a gap
		_ = w.observer.Events(ctx, client.EventQuery{Follow: true}, func(event *pb.Event) error {
			w.feed <- event.GetSequence()
			return nil
		})
	}()
	return w
}

func (w *workload) workspace(task int) string { return w.workspaces[task%len(w.workspaces)] }

// note tells what is no failure, with the time, to be read beside the faults.
func (w *workload) note(format string, args ...any) {
	fmt.Fprintln(w.t.Output(), time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

func git(dir string, args ...string) string {
	command := exec.Command("git", append([]string{"-C", dir}, args...)...)
	command.Env = []string{"PATH=" + os.Getenv("PATH")}
	printed, _ := command.CombinedOutput() // a complaint is not what the caller wants either
	return string(printed)
}

func write(dir string, files ...string) (err error) {
	err = os.MkdirAll(dir, 0o755)
	for _, file := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), []byte(original), 0o644))
	}
	return err
}

func (w *workload) commit(dir string, files ...string) {
	must(w.t, write(dir, files...))
	said := git(dir, "init", "-qb", "main", "--template=") + git(dir, "config", "user.name", "Test") + git(dir, "config", "user.email", "test@example.com")
	if said += git(dir, "add", ".") + git(dir, "commit", "-qm", "Begin"); said != "" {
		w.t.Fatal(said)
	}
}

func (w *workload) run() {
	request := &pb.CampaignRequest{Name: "bump", MaxFailures: -1, Concurrency: int32(1 + w.size.atOnce/20), Task: &pb.Task{
		Agent: "build", Prompt: "Mend it.", Checkout: &pb.Checkout{Script: "echo ran >> dep.txt", Check: "test -e ok"},
	}}
	var followed []string
	for task := range w.reports {
		switch w.size.jobOf(task) {
		case pullJob:
			followed = append(followed, filepath.Join(w.forge.dir, folder(task)))
			w.commit(filepath.Join(w.forge.dir, folder(task)), "dep.txt")
		case campaignJob: // every second one needs an agent
			request.Repositories = append(request.Repositories, filepath.Join(w.remotes, folder(task)))
			w.commit(filepath.Join(w.remotes, folder(task)), []string{"dep.txt", "ok"}[:1+task/20%2]...)
		}
	}
	var users errgroup.Group
	users.SetLimit(2 + w.size.atOnce)
	users.Go(func() error { return w.runCampaign(request) })
	users.Go(func() error { return w.followPulls(followed) })
	for task := range w.reports {
		if job := w.size.jobOf(task); job != campaignJob && job != pullJob {
			users.Go(func() (err error) {
				if w.reports[task], err = w.runTask(task); err != nil {
					w.t.Errorf("%s (%s) did not end: %v", folder(task), w.reports[task].GetId(), err)
				}
				if task%500 == 499 {
					w.note("%s has ended", folder(task))
				}
				return nil
			})
		}
	}
	must(w.t, users.Wait())
}

func (w *workload) runTask(number int) (report *pb.Report, err error) {
	dir, job := folder(number), w.size.jobOf(number)
	if job == uploadJob {
		return w.runUpload(dir)
	}
	if err := write(filepath.Join(w.workspace(number), dir), taskFiles()...); err != nil {
		return nil, err
	}
	task := &pb.Task{Workspace: filepath.Base(w.workspace(number)), Prompt: dir + "/" + job, Agent: "build", Allow: []string{"**"}}
	switch job {
	case "":
		task.Agent, task.Prompt, task.Limits = "", dir, &pb.Limits{Tokens: int64(number/20%2) * 10_000_000} // so every second one is metered
		report, err = w.submit(task)
	case branchJob:
		task.Checkout = &pb.Checkout{Branch: dir}
		report, err = w.submit(task)
	case actionJob:
		if report, err = w.submit(task); err == nil {
			report, err = w.approve(report)
		}
	case conversationJob:
		report, err = w.runConversation(task)
	case commitsJob:
		report, err = w.runCommits(task, number)
	case questionJob:
		report, err = w.runQuestion(task, dir)
	default:
		report, err = w.submit(task)
	}
	return report, errors.Join(err, os.Rename(filepath.Join(w.workspace(number), dir), filepath.Join(w.ended, dir)))
}

// submit returns once the task has ended.
func (w *workload) submit(task *pb.Task) (*pb.Report, error) {
	id, err := w.client.Submit(w.ctx, task)
	if err != nil {
		return nil, err
	}
	return w.client.Watch(w.ctx, id, nil)
}

// approve does so again, like a person, for as long as nothing says what became of a proposal.
func (w *workload) approve(report *pb.Report) (_ *pb.Report, err error) {
	id := report.GetId()
	for err == nil && slices.ContainsFunc(report.GetProposals(), func(p *pb.Proposal) bool { return taskstate.Undecided(p) || taskstate.Running(p) }) {
		if _, err := w.client.Approve(w.ctx, id); err != nil {
			w.note("approve %s: %v", report.GetPrompt(), err)
			pause(w.ctx, time.Second)
		}
		report, err = w.client.Report(w.ctx, id)
	}
	return report, err
}

// runCampaign publishes until every repository is.
func (w *workload) runCampaign(request *pb.CampaignRequest) error {
	if err := w.client.RunCampaign(w.ctx, request); err != nil {
		return err
	}
	current, err := w.client.WatchCampaign(w.ctx, request.GetName(), nil)
	for err == nil && slices.ContainsFunc(current.GetRepos(), func(repo *pb.Repo) bool { return repo.GetState() == pb.RepoState_REPO_STATE_CHANGED }) {
		if _, err := w.client.Publish(w.ctx, client.Publishing{Campaign: request.GetName()}); err != nil {
			pause(w.ctx, time.Second)
		}
		current, err = w.client.Campaign(w.ctx, request.GetName())
	}
	w.repos = current.GetRepos()
	return err
}

func (w *workload) log() (events []*pb.Event) {
	must(w.t, w.observer.Events(w.ctx, client.EventQuery{}, func(event *pb.Event) error {
		events = append(events, event)
		return nil
	}))
	return events
}

// followed returns what the observer was given, once it has got as far as the log.
func (w *workload) followed(log []*pb.Event) (sequences []uint64) {
	for sequence := range w.feed {
		sequences = append(sequences, sequence)
		if sequence >= log[len(log)-1].GetSequence() {
			break
		}
	}
	return sequences
}
