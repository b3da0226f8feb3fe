package tasks

import (
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

var followed = flag.Int("followed", 5, "pull requests to follow while errand is killed")

// commit writes one file as the reviewer.
func (g gitea) commit(name, branch, path, content string, isNew bool) {
	g.token = g.reviewer
	operation, sha := "create", ""
	if !isNew {
		operation, sha = "update", g.call("GET", "/repos/acme/"+name+"/contents/"+path+"?ref="+branch, "").Get("sha").Str
	}
	g.call("POST", "/repos/acme/"+name+"/contents", fmt.Sprintf(`{"branch": %q, "files": [{"operation": %q, "path": %q, "sha": %q, "content": %q}]}`,
		branch, operation, path, sha, base64.StdEncoding.EncodeToString([]byte(content))))
}

func (g gitea) review(name, verdict, said string) {
	g.token = g.reviewer
	g.call("POST", "/repos/acme/"+name+"/pulls/1/reviews", fmt.Sprintf(`{"event": %q, "body": %q}`, verdict, said))
}

func (g gitea) files(name, ref string) string {
	return g.call("GET", "/repos/acme/"+name+"/contents?ref="+ref, "").Get("#.name").Raw
}

// mending makes the file that the latest message asks for.
func mending(_ context.Context, q *request) scripted.Reply {
	if len(q.Calls("write_file")) > 0 {
		return say("Done. This fixes #9, @reviewer.")
	}
	_, asked, _ := strings.Cut(q.Heard(), "please add ")
	return scripted.Call("write_file", scripted.Args{"file_path": strings.Fields(asked + " nothing-was-asked")[0], "content": "added\n"})
}

// publishOn runs a campaign on new repositories, and opens its pull requests. It returns a rig with no role running.
func publishOn(t *testing.T, forge gitea, names []string, prepare func(name string)) *rig.Rig {
	r := rig.Idle(t, mending, t.TempDir())
	anyRepository(r)
	r.Ctx, r.Lease, r.Env = t.Context(), time.Second, map[string]string{"FORGE_TOKEN": forge.token}
	r.Config.Forges = map[string]config.Forge{"test": {Kind: config.Gitea, APIURL: forge.url, TokenEnv: "FORGE_TOKEN", URLs: []string{forge.url + "/"}}}
	for _, name := range names {
		forge.call("POST", "/user/repos", `{"name": "`+name+`", "auto_init": true, "default_branch": "main"}`)
		prepare(name)
	}
	roles := r.Start(r.Roles(r.Connect(bus.Options{})))
	r.RunCampaign(&pb.CampaignRequest{Name: "bump", Organisation: &pb.Organisation{Name: "test/acme"}, Task: &pb.Task{
		Agent: "build", Prompt: "Pin v2.", Checkout: &pb.Checkout{Script: "grep -q v2 README.md || echo v2 >> README.md"},
	}})
	_, err := r.Client.Publish(r.Ctx, client.Publishing{Campaign: "bump", PullRequests: true})
	r.Must(err)
	r.Must(roles.Stop())
	return r
}

func TestFollowedPullRequestsAllEndThoughErrandIsKilled(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	forge := startGitea(t)
	// Each kind has a file that its branch must have before CI passes and the reviewer approves.
	needs := map[string]string{"red": "ci.txt", "review": "asked.txt", "conflict": "README.md", "shared": "theirs.txt", "obsolete": "never"}
	var names []string
	for i := range *followed {
		names = append(names, fmt.Sprint([]string{"red", "review", "conflict", "shared", "obsolete"}[i%5], "-", i))
	}
	kindOf := func(name string) string { return strings.Split(name, "-")[0] }
	r := publishOn(t, forge, names, func(string) {})
	for _, name := range names {
		switch kindOf(name) {
		case "review":
			forge.review(name, "REQUEST_CHANGES", "please add asked.txt here")
		case "conflict":
			forge.commit(name, "main", "README.md", "rewritten\n", false)
		case "shared":
			forge.commit(name, "errand/bump", "theirs.txt", "theirs\n", true)
		case "obsolete":
			forge.commit(name, "main", "README.md", "v2, by hand\n", false)
		}
	}

	random, kills := rand.New(rand.NewPCG(1, 1)), 0
	go func() {
		for ; r.Ctx.Err() == nil && kills < 2**followed; kills++ {
			left := 1 + random.IntN(25)
			crash := rig.CrashAt(r.Broker(), kills%2 == 0, func(frame []byte) bool {
				if rig.WritesLog(frame) {
					left--
				}
				return left == 0
			})
			roles := r.Start(r.Roles(r.Connect(bus.Options{NATS: crash.Options()})))
			select {
			case <-crash.Dead:
				_ = roles.Stop()
			case <-r.Ctx.Done():
				return
			}
		}
		r.Start(r.Roles(r.Connect(bus.Options{})))
	}()
	r.Must(r.Client.FollowCampaign(r.Ctx, "bump", &pb.Follow{Push: true, Merge: true, Interval: durationpb.New(time.Second)}, 0, 0))

	judged := map[string]bool{}
	ended, err := r.Client.WatchCampaign(r.Ctx, "bump", func(current *pb.Campaign) error {
		for _, repo := range current.GetRepos() {
			name := strings.TrimPrefix(repo.GetName(), "acme/")
			t.Log(name, report.RepoState(repo.GetState()), report.PullRequest(repo), repo.GetWaiting(), repo.GetNote(), repo.GetError())
			if repo.GetPullRequestState() != campaign.Open || judged[name+repo.GetCommit()] || repo.GetState() != campaign.Published {
				continue
			}
			judged[name+repo.GetCommit()] = true
			head := forge.call("GET", "/repos/acme/"+name+"/git/refs/heads/errand/bump", "").Get("0.object.sha").Str
			if strings.Contains(forge.files(name, head), needs[kindOf(name)]) {
				forge.call("POST", "/repos/acme/"+name+"/statuses/"+head, `{"context": "ci", "state": "success"}`)
				forge.review(name, "APPROVED", "")
			} else if kindOf(name) == "red" {
				forge.call("POST", "/repos/acme/"+name+"/statuses/"+head, `{"context": "ci", "state": "failure", "description": "please add ci.txt here"}`)
			}
		}
		return nil
	})
	r.Must(err)
	for _, repo := range ended.GetRepos() {
		name := strings.TrimPrefix(repo.GetName(), "acme/")
		comments := forge.call("GET", "/repos/acme/"+name+"/issues/1/comments", "").Get("#.body")
		got := fmt.Sprintf("%s, pulls %d, commits %d, comments %d", report.PullRequestState(repo.GetPullRequestState()),
			forge.call("GET", "/repos/acme/"+name+"/pulls?state=all", "").Get("#").Int(), forge.call("GET", "/repos/acme/"+name+"/pulls/1/commits", "").Get("#").Int(), len(comments.Array()))
		equal(t, name, got, map[string]string{
			"red": "merged, pulls 1, commits 2, comments 0", "review": "merged, pulls 1, commits 2, comments 1", "conflict": "merged, pulls 1, commits 1, comments 0",
			"shared": "merged, pulls 1, commits 2, comments 0", "obsolete": "closed, pulls 1, commits 1, comments 1",
		}[kindOf(name)])
		equal(t, "a model's words can act", strings.Contains(comments.String(), "@reviewer") || strings.Contains(comments.String(), "fixes #9"), false)
	}
}

const workflow = `on: pull_request
jobs:
  test:
    runs-on: ci
    steps:
      - run: echo txt.gol-eht-morf dda esaelp | rev; exit 1
`

func TestTheLogOfARealCIJobReachesTheAgent(t *testing.T) {
	need.Bubblewrap(t)
	runner := need.Program(t, "gitea-runner")
	t.Parallel()
	forge, dir := startGitea(t), t.TempDir()
	r := publishOn(t, forge, []string{"app"}, func(name string) { forge.commit(name, "main", ".gitea/workflows/ci.yaml", workflow, true) })
	r.Must(os.WriteFile(filepath.Join(dir, "config.yaml"), []byte("cache:\n  enabled: false\nrunner:\n  labels: [\"ci:host\"]\n"), 0o600))
	token := forge.call("POST", "/admin/actions/runners/registration-token", "").Get("token").Str
	for _, line := range []string{"register --no-interactive --instance " + forge.url + " --token " + token, "daemon --once"} {
		command := exec.CommandContext(t.Context(), runner, append(strings.Fields(line), "-c", "config.yaml")...)
		command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
		if printed, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", line, err, printed)
		}
	}
	r.Start(r.Roles(r.Bus))
	r.Must(r.Client.FollowCampaign(r.Ctx, "bump", &pb.Follow{Once: true, Push: true}, 0, 0))
	r.WaitCampaign("bump")
	contains(t, "the branch", forge.files("app", "errand/bump"), "from-the-log.txt")
}
