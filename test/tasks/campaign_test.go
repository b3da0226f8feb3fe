package tasks

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

func anyRepository(r *rig.Rig) { r.Repositories = []string{remote.Any} }

func upgrade(prompt string, repositories ...string) *pb.CampaignRequest {
	return &pb.CampaignRequest{Name: "bump", Repositories: repositories, Task: &pb.Task{
		Agent: "build", Prompt: prompt, Checkout: &pb.Checkout{Script: "sed -i s/v1/v2/ dep.txt", Check: "! grep v1 *.txt"},
	}}
}

func repoStates(repos []*pb.Repo) string {
	var all []string
	for _, repo := range repos {
		all = append(all, report.RepoState(repo.GetState()))
	}
	return strings.Join(all, " ")
}

func publish(r *rig.Rig, repos ...string) []*pb.Repo {
	published, err := r.Client.Publish(r.Ctx, client.Publishing{Campaign: "bump", Repos: repos})
	r.Must(err)
	return published
}

// byRepository gives each agent its script, by the repository that its prompt names.
func byRepository(scripts cast) scripted.Script {
	return func(ctx context.Context, q *request) reply {
		for name, script := range scripts {
			if strings.Contains(q.Prompt(), "acme/"+name+".") {
				return script(ctx, q)
			}
		}
		return say("No agent should have been called here.")
	}
}

func TestTheScriptGoesFirstAndTheCheckIsTheJudge(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	r := rig.New(t, byRepository(cast{
		"hard": steps(together(edit("use.txt", "v1", "v2"), write("AGENTS.md", "Use v2.\n")), say("Mended.")),
		"liar": steps(read("use.txt"), say("Done.")),
	}), anyRepository)
	easy, same := r.Remote("easy", "dep.txt", "v1\n"), r.Remote("same", "dep.txt", "# other lines\nv1\n")
	hard, liar := r.Remote("hard", "dep.txt", "v1\n", "use.txt", "call v1\n"), r.Remote("liar", "dep.txt", "v1\n", "use.txt", "v1\n")
	ended := r.RunCampaign(upgrade("Finish it.", easy, hard, r.Remote("done", "dep.txt", "v2\n"), liar, filepath.Join(t.TempDir(), "gone"), same))

	equal(t, "states", repoStates(ended.GetRepos()), "changed changed unchanged failed failed changed")
	equal(t, "model calls", len(r.Model.Requests()), 2+5)
	contains(t, "errors", ended.GetRepos()[3].GetError()+ended.GetRepos()[4].GetError(), "The check failed, and it also failed before the change: use.txt:v1", "git clone: ")
	waiting, err := r.Client.Proposals(r.Ctx, "")
	r.Must(err)
	equal(t, "proposals left for a person", len(waiting.GetProposals()), 0)

	changes, err := r.Client.Changes(r.Ctx, "bump")
	r.Must(err)
	equal(t, "distinct changes", len(changes.GetChanges()), 2)
	equal(t, "before publishing", r.Git(easy, "branch", "--list", "errand/*"), "")
	_, err = r.Client.Prune(r.Ctx, 0)
	r.Must(err)
	equal(t, "the common change", repoStates(publish(r, changes.GetChanges()[0].GetId())), "published published")
	equal(t, "another group", r.Git(hard, "branch", "--list", "errand/*"), "")
	publish(r)
	equal(t, "the agent's", r.Git(hard, "show", "errand/bump:dep.txt", "errand/bump:use.txt", "errand/bump:AGENTS.md"), "v2\ncall v2\nUse v2.")
	equal(t, "its commit", r.Git(hard, "rev-parse", "errand/bump"), ended.GetRepos()[1].GetCommit())
	equal(t, "the failed one", r.Git(liar, "branch", "--list", "errand/*"), "")
}

func TestAQuestionIsAnsweredWhereARequiredCheckWouldFail(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	r := rig.New(t, steps(read("dep.txt"), say("It is v1.")), anyRepository, func(r *rig.Rig) {
		r.Config.Checks = map[string]config.Check{"test": {Command: []string{"false"}, Required: true}}
	})
	ended := r.RunCampaign(&pb.CampaignRequest{
		Name: "which", Repositories: []string{r.Remote("one", "dep.txt", "v1\n")},
		Task: &pb.Task{Agent: "explore", Prompt: "Which version?", ReadOnly: true, Checkout: &pb.Checkout{}},
	})
	answered, err := r.Client.Report(r.Ctx, ended.GetRepos()[0].GetTask())
	r.Must(err)
	equal(t, "the answer and the error", answered.GetAnswer()+ended.GetRepos()[0].GetError(), "It is v1.")
	equal(t, "checks that ran", len(answered.GetChecks()), 0)
}

func TestPublishingReplacesOnlyTheCampaignsOwnCommits(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	r := rig.New(t, nil, anyRepository)
	own, shared := r.Remote("own", "dep.txt", "v1\n"), r.Remote("shared", "dep.txt", "v1\n")
	first := r.RunCampaign(upgrade("", own, shared))
	publish(r)
	r.Git(shared, "checkout", "-q", "errand/bump")
	r.Commit(shared, "mine.txt", "mine\n")
	r.Git(shared, "checkout", "-q", "main")
	equal(t, "a repeat", publish(r)[1].GetError(), "")

	again := upgrade("")
	again.Redo, again.Task.Checkout.Script = true, "sed -i s/v1/v3/ dep.txt"
	r.RunCampaign(again)
	if _, err := r.Client.Publish(r.Ctx, client.Publishing{Campaign: "bump", Repos: []string{client.Shown(first.GetRepos()[0])}}); !errors.Is(err, client.ErrRefused) {
		t.Errorf("publishing a commit that has been replaced: %v", err)
	}
	repos := publish(r)
	equal(t, "states", repoStates(repos), "published changed")
	contains(t, "the refusal", repos[1].GetError(), "did not make")
	equal(t, "replaced", r.Git(own, "show", "errand/bump:dep.txt"), "v3")
	equal(t, "kept", r.Git(shared, "show", "errand/bump:dep.txt", "errand/bump:mine.txt"), "v2\nmine")

	again.Repositories = []string{"file://" + own}
	equal(t, "with a shorter list", repoStates(r.RunCampaign(again).GetRepos()), "changed changed")
	equal(t, "what is published unnamed", len(publish(r)), 1)
}

func TestPublishingSeveralTimesAtOncePushesOnce(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	r := rig.New(t, nil, anyRepository)
	one := r.Remote("one", "dep.txt", "v1\n")
	commit := r.RunCampaign(upgrade("", one)).GetRepos()[0].GetCommit()
	var publishers sync.WaitGroup
	for range 6 {
		publishers.Go(func() { _, _ = r.Client.Publish(r.Ctx, client.Publishing{Campaign: "bump"}) })
	}
	publishers.Wait()
	repos := r.WaitCampaign("bump").GetRepos()
	equal(t, "the record", repoStates(repos)+repos[0].GetError(), "published")
	equal(t, "pushes", r.Git(one, "reflog", "--format=%H", "errand/bump"), commit)
}

func TestFailuresInARowStopACampaignUntilItIsRunAgain(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	r := rig.New(t, nil, anyRepository)
	request := upgrade("", r.Remote("a", "other.md", ""), r.Remote("b", "other.md", ""), r.Remote("c", "dep.txt", "v1\n"))
	request.Concurrency, request.MaxFailures = 1, 2
	ended := r.RunCampaign(request)
	equal(t, "states", repoStates(ended.GetRepos())+": "+ended.GetReason(), "failed failed pending: 2 failures came in a row (--max-failures)")
	request.Repositories = nil
	equal(t, "carried on", repoStates(r.RunCampaign(request).GetRepos()), "failed failed changed")
	request.RetryFailed, request.Task.Checkout.Script = true, "true"
	equal(t, "retried", repoStates(r.RunCampaign(request).GetRepos()), "unchanged unchanged changed")
}

func TestRepositoriesShareOneBudget(t *testing.T) {
	t.Parallel()
	r := rig.New(t, steps(read("dep.txt"), edit("dep.txt", "v1", "v2"), say("Done.")), anyRepository, func(r *rig.Rig) {
		r.Config.Models = map[string]config.Model{scripted.Model: {ID: scripted.Model, InputPrice: new(100.0), OutputPrice: new(0.0)}}
	})
	request := &pb.CampaignRequest{Name: "bump", Concurrency: 3, Task: &pb.Task{Agent: "build", Prompt: "Upgrade.", Limits: &pb.Limits{CostUsd: 2}}}
	for i := range 6 {
		request.Repositories = append(request.Repositories, r.Remote(fmt.Sprint("r", i), "dep.txt", "v1\n"))
	}
	ended := r.RunCampaign(request)
	if cost := ended.GetCostUsd(); cost < 1 || cost > 2 {
		t.Errorf("it cost $%.2f of $2", cost)
	}
	contains(t, "how it ended", ended.GetReason(), "budget")
	equal(t, "repositories that it paid for whole", strings.Count(repoStates(ended.GetRepos()), "changed"), 3)
	request.Task.Limits.CostUsd = 100
	equal(t, "with more", repoStates(r.RunCampaign(request).GetRepos()), "changed changed changed changed changed changed")
}

func TestAStoppedCampaignCommitsNothingHalfDone(t *testing.T) {
	t.Parallel()
	held := newLatch()
	r := rig.New(t, held.at(1, steps(edit("dep.txt", "v1", "v2"), say("Done."))), anyRepository)
	request := &pb.CampaignRequest{Name: "bump", Concurrency: 1, Task: &pb.Task{Agent: "build", Prompt: "Upgrade."}}
	request.Repositories = []string{r.Remote("a", "dep.txt", "v1\n"), r.Remote("b", "dep.txt", "v1\n")}
	r.Must(r.Client.RunCampaign(r.Ctx, request))
	held.wait(r)
	if err := r.Client.RunCampaign(r.Ctx, request); !errors.Is(err, client.ErrRefused) {
		t.Errorf("a second round beside the first: %v", err)
	}
	r.Must(r.Client.StopCampaign(r.Ctx, "bump"))
	ended := r.WaitCampaign("bump")
	equal(t, "states", repoStates(ended.GetRepos()), "pending pending")
	equal(t, "its edit", states(r.Wait(ended.GetRepos()[0].GetTask())), "dep.txt rejected")
}

func TestOtherProcessesCarryACampaignOnAndOnlyWhereAllowed(t *testing.T) {
	t.Parallel()
	held := newLatch()
	r := rig.Idle(t, held.at(1, steps(edit("dep.txt", "v1", "v2"), edit("dep.txt", "v2", "v3"), say("Done."))), t.TempDir())
	allowed, other := r.Remote("allowed", "dep.txt", "v1\n"), r.Remote("other", "dep.txt", "v1\n")
	r.Repositories, r.Lease = []string{filepath.Dir(allowed) + "/*"}, time.Second
	r.Start(system.Roles{Worker: r.Roles(r.Bus).Worker, Pool: bus.DefaultPool})
	machine := func() (*system.System, *bus.Bus) {
		b := r.Connect(bus.Options{})
		r.StateDir = t.TempDir()
		roles := r.Roles(b)
		roles.Worker, roles.Toolhost.Dir = nil, ""
		return r.Start(roles), b
	}
	first, link := machine()
	r.Must(r.Client.RunCampaign(r.Ctx, &pb.CampaignRequest{Name: "bump", Concurrency: 1, Repositories: []string{other, allowed}, Task: &pb.Task{Agent: "build", Prompt: "Upgrade."}}))
	held.wait(r)
	link.Close()
	_ = first.Stop() // it has lost its connection
	r.Commit(allowed, "later.txt", "after the clone\n")
	machine()
	held.open()

	ended := r.WaitCampaign("bump")
	equal(t, "states", repoStates(ended.GetRepos()), "failed changed")
	contains(t, "the refusal", ended.GetRepos()[0].GetError(), "no toolhost may check this repository out")
	equal(t, "model calls", len(r.Model.Requests()), 3)
	publish(r)
	equal(t, "the file", r.Git(allowed, "show", "errand/bump:dep.txt"), "v3")
	equal(t, "the parent", r.Git(allowed, "rev-parse", "errand/bump^"), r.Git(allowed, "rev-parse", "main^"))
}

func TestAnAnswerAloneDoesNotFinishARepository(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	r := rig.New(t, func(ctx context.Context, q *request) reply {
		switch {
		case q.Prompt() == "edit":
			return steps(edit("dep.txt", "v1", "v2"), say("Edited."))(ctx, q)
		case strings.Contains(q.Prompt(), "script has already run"):
			return steps(read("dep.txt"), say("I cannot run that."))(ctx, q)
		}
		return steps(spawn("build", "edit"), say("All done."))(ctx, q)
	}, anyRepository)
	for i, c := range []struct {
		checkout *pb.Checkout
		want     string
	}{
		{&pb.Checkout{}, "neither accepted nor rejected"},
		{&pb.Checkout{Script: "echo half > dep.txt; false"}, "the agent changed nothing"},
		{&pb.Checkout{Branch: "main"}, "the branch that it starts from"},
	} {
		ended := r.RunCampaign(&pb.CampaignRequest{Name: fmt.Sprint("c", i), Repositories: []string{r.Remote("a", "dep.txt", "v1\n")}, Task: &pb.Task{Prompt: "Upgrade.", Checkout: c.checkout}})
		contains(t, "the repository", repoStates(ended.GetRepos())+": "+ended.GetRepos()[0].GetError(), "failed: ", c.want)
	}
}
