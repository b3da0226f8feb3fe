package tasks

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

const giteaSettings = `[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %d
ROOT_URL = http://127.0.0.1:%[1]d/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
`

type gitea struct {
	t          *testing.T
	url, token string
	// reviewer is the token of a second user, who is an admin.
	reviewer string
}

// startGitea runs a real one on loopback, with the user acme.
func startGitea(t *testing.T) gitea {
	program := need.Program(t, "gitea")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "gitea") //nolint:usetesting // a test's own folder is closed to other users
	must(err)
	t.Cleanup(func() { must(os.RemoveAll(dir)) })
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	port, settings := probe.Addr().(*net.TCPAddr).Port, filepath.Join(dir, "app.ini")
	must(probe.Close())
	must(os.WriteFile(settings, fmt.Appendf(nil, giteaSettings, port), 0o644))
	user := new(syscall.SysProcAttr)
	if nobody := 65534; os.Geteuid() == 0 { // it does not run as root
		user.Credential = &syscall.Credential{Uid: uint32(nobody), Gid: uint32(nobody)}
		must(os.Chown(dir, nobody, nobody))
		must(os.Chown(settings, nobody, nobody))
	}
	command := func(line string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program, append([]string{"-c", settings, "-w", dir}, strings.Fields(line)...)...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "USER=git"}, user
		return cmd
	}
	run := func(line string) string {
		printed, err := command(line).Output()
		if err != nil {
			t.Fatalf("gitea %s: %v\n%s", line, err, printed)
		}
		lines := strings.Fields(" . " + string(printed))
		return lines[len(lines)-1]
	}
	run("migrate")
	const create = "admin user create --username %s --email %[1]s@example.com --password a-test-password --must-change-password=false --admin"
	run(fmt.Sprintf(create, "acme"))
	run(fmt.Sprintf(create, "reviewer"))
	const token = "admin user generate-access-token --scopes all --raw -u "
	own, reviewer := run(token+"acme"), run(token+"reviewer")
	server := command("web")
	log, err := server.StdoutPipe()
	must(err)
	must(server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the test's end kills it
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if strings.Contains(lines.Text(), "Starting new Web server") {
			break
		}
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	for {
		if conn, err := net.Dial("tcp", probe.Addr().String()); err == nil || server.Process.Signal(syscall.Signal(0)) != nil {
			must(err)
			must(conn.Close())
			return gitea{t, "http://" + probe.Addr().String(), own, reviewer}
		}
	}
}

func (g gitea) call(method, path, body string) gjson.Result {
	g.t.Helper()
	request, _ := http.NewRequestWithContext(g.t.Context(), method, g.url+"/api/v1"+path, strings.NewReader(body))
	request.Header = http.Header{"Authorization": {"token " + g.token}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		g.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		g.t.Fatalf("%s %s: %s %s %v", method, path, response.Status, answer, err)
	}
	return gjson.ParseBytes(answer)
}

func TestACampaignOnARealGitea(t *testing.T) {
	need.Bubblewrap(t)
	t.Parallel()
	forge := startGitea(t)
	r := rig.New(t, nil, anyRepository, func(r *rig.Rig) {
		r.Env = map[string]string{"FORGE_TOKEN": forge.token}
		r.Config.Forges = map[string]config.Forge{"test": {Kind: config.Gitea, APIURL: forge.url + "/api/v1", TokenEnv: "FORGE_TOKEN", URLs: []string{forge.url + "/acme/kept", forge.url + "/acme/closed"}}}
	})
	request := &pb.CampaignRequest{Name: "bump", Task: &pb.Task{Checkout: &pb.Checkout{Title: "Pin v2", Script: "env > env.txt; echo v2 > dep.txt", Check: "grep v2 dep.txt"}}}
	for _, name := range []string{"kept", "closed", "locked"} {
		request.Repositories = append(request.Repositories, forge.call("POST", "/user/repos", `{"name": "`+name+`", "auto_init": true, "private": true}`).Get("clone_url").Str)
	}
	pulls := func() (states string) {
		repos, err := r.Client.Publish(r.Ctx, client.Publishing{Campaign: "bump", PullRequests: true})
		r.Must(err)
		for _, repo := range repos {
			states += strings.TrimPrefix(repo.GetPullRequestUrl(), forge.url) + " " + report.PullRequestState(repo.GetPullRequestState()) + repo.GetError() + ";"
		}
		return states
	}

	ended := r.RunCampaign(request)
	equal(t, "states", repoStates(ended.GetRepos()), "changed changed failed")
	contains(t, "without a token", ended.GetRepos()[2].GetError(), "terminal prompts disabled")
	equal(t, "published", pulls(), "/acme/kept/pulls/1 open;/acme/closed/pulls/1 open;")
	opened := forge.call("GET", "/repos/acme/kept/pulls/1", "")
	equal(t, "its title and commit", opened.Get("title").Str+opened.Get("head.sha").Str, "Pin v2"+ended.GetRepos()[0].GetCommit())
	contains(t, "its body", opened.Get("body").Str, "echo v2 > dep.txt", "campaign `bump`", "dep.txt (+1 -0)", "grep v2 dep.txt")

	forge.call("PATCH", "/repos/acme/closed/pulls/1", `{"state": "closed"}`)
	current, err := r.Client.Campaign(r.Ctx, "bump")
	r.Must(err)
	r.Must(r.Client.Refresh(r.Ctx, current))
	equal(t, "followed", r.WaitCampaign("bump").GetRepos()[1].GetPullRequestState(), pb.PullRequestState_PULL_REQUEST_STATE_CLOSED)
	equal(t, "published again", pulls(), "/acme/kept/pulls/1 open;/acme/closed/pulls/1 closed;")

	request.Redo, request.Repositories, request.Task.Checkout.Title = true, request.GetRepositories()[:1], "Pin v2 again"
	request.Task.Checkout.Script += "; touch again.txt"
	redone := r.RunCampaign(request)
	pulls()
	equal(t, "updated", forge.call("GET", "/repos/acme/kept/pulls?state=all", "").Get("#.title").Raw, `["Pin v2 again"]`)
	equal(t, "its branch", forge.call("GET", "/repos/acme/kept/git/refs/heads/errand/bump", "").Get("0.object.sha").Str, redone.GetRepos()[0].GetCommit())

	changes, err := r.Client.Changes(r.Ctx, "bump")
	r.Must(err)
	seen := changes.String()
	r.Must(r.Client.Events(r.Ctx, client.EventQuery{}, func(event *pb.Event) error { seen += event.String(); return nil }))
	contains(t, "the script's environment", seen, "GIT_PAGER=cat")
	equal(t, "the token is in the log or the sandbox", strings.Contains(seen, forge.token), false)
}
