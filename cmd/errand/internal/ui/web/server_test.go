package web

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

type site struct {
	*Page
	token string
	rig   *rig.Rig
}

func serve(t *testing.T, r *rig.Rig, allow ...string) site {
	t.Helper()
	token := rand.Text()
	server, err := Listen("127.0.0.1:0", token, r.Client, r.Task("", "", allow...))
	r.Must(err)
	ctx, cancel := context.WithCancel(r.Ctx)
	served := make(chan error)
	go func() { served <- server.Serve(ctx) }()
	t.Cleanup(func() {
		cancel()
		if err := <-served; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	return site{server, token, r}
}

type response struct {
	status int
	header http.Header
	body   string
}

func (s site) request(method, path, body string, changes ...func(*http.Request)) response {
	request, err := http.NewRequestWithContext(s.rig.Ctx, method, "http://"+s.listener.Addr().String()+path, strings.NewReader(body))
	s.rig.Must(err)
	request.Header.Set("Authorization", "Bearer "+s.token)
	for _, change := range changes {
		change(request)
	}
	got, err := http.DefaultClient.Do(request)
	s.rig.Must(err)
	defer got.Body.Close()
	content, err := io.ReadAll(got.Body)
	s.rig.Must(err)
	return response{got.StatusCode, got.Header, string(content)}
}

func edit(path, from, to string) scripted.Reply {
	return scripted.Call("edit_file", scripted.Args{"file_path": path, "old_string": from, "new_string": to})
}

func TestApprovalTakesOnlyWholeProposalIDs(t *testing.T) {
	r := rig.New(t, scripted.Steps(edit("a.txt", "alpha", "ALPHA"), scripted.Say("done")))
	site := serve(t, r)
	proposal := r.Run(r.Task("build", "shout")).GetProposals()[0]
	approve := func(id string) response { return site.request("POST", "/api/approve", `{"proposals":["`+id+`"]}`) }

	for _, id := range []string{proposal.GetRun(), proposal.GetTask(), proposal.GetId()[:10], ""} {
		if got := approve(id); got.status != http.StatusBadRequest || r.Get("a.txt") != "alpha\n" {
			t.Fatalf("approving %q: %+v, and the file has %q", id, got, r.Get("a.txt"))
		}
	}
	if got := approve(proposal.GetId()); got.status != http.StatusOK || r.Get("a.txt") != "ALPHA\n" {
		t.Fatalf("%+v, and the file has %q", got, r.Get("a.txt"))
	}
	if got := approve(proposal.GetId()); got.status != http.StatusConflict || !strings.Contains(got.body, "applied") {
		t.Errorf("approving twice: %+v", got)
	}
}

func TestSubmitKeepsToTheTemplate(t *testing.T) {
	r := rig.New(t, scripted.Steps(scripted.Together(edit("a.txt", "alpha", "ALPHA"), edit("b.txt", "beta", "BETA")), scripted.Say("done")))
	site := serve(t, r, "a.txt")
	for _, body := range []string{`{"prompt":"go","allow":["**"]}`, `{"prompt":" "}`, `{`} {
		if got := site.request("POST", "/api/submit", body); got.status != http.StatusBadRequest {
			t.Errorf("%s: %+v", body, got)
		}
	}

	var task target
	r.Must(json.Unmarshal([]byte(site.request("POST", "/api/submit", `{"prompt":"go","agent":"build"}`).body), &task))
	r.Until(task.ID, (*pb.Report).GetAwaitsPerson)
	site.request("POST", "/api/leave", `{"id":"`+task.ID+`"}`)
	r.Wait(task.ID)
	if a, b := r.Get("a.txt"), r.Get("b.txt"); a != "ALPHA\n" || b != "beta\n" {
		t.Errorf("the files have %q and %q", a, b)
	}
}

func TestNothingInvisibleReachesThePage(t *testing.T) {
	const hostile = "x\u202e\x1b[2J\u200by"
	write := scripted.Call("write_file", scripted.Args{"file_path": "x\u202ey.txt", "content": hostile})
	r := rig.New(t, scripted.Steps(scripted.Together(scripted.Reply{Thinking: hostile}, write), scripted.Say(hostile+" &#x202e;")))
	site := serve(t, r)
	report := r.Run(r.Task("build", hostile))
	for _, path := range []string{"overview", "watch/" + report.GetId(), "diff/" + report.GetProposals()[0].GetId()} {
		body := site.request("GET", "/api/"+path, "").body
		if strings.ContainsAny(body, "\u202e\u200b") || strings.Contains(body, `\u001b`) || !strings.Contains(body, `x\\u{202e}\\x1b[2J\\u{200b}y`) {
			t.Errorf("%s gives %q", path, body)
		}
	}
}

func TestWatchOfAnUnknownTask(t *testing.T) {
	got := serve(t, rig.New(t, nil)).request("GET", "/api/watch/task_nothing", "")
	if got.status != http.StatusNotFound || !strings.Contains(got.body, "task_nothing") {
		t.Errorf("%+v", got)
	}
}

func TestFrameHasOnlyWhatChanged(t *testing.T) {
	earlier := &pb.Report{Prompt: "go", Answer: "done", Runs: []*pb.Run{{Id: "still"}, {Id: "moved"}}}
	current := &pb.Report{Prompt: "go", Answer: "done", Runs: []*pb.Run{{Id: "still"}, {Id: "moved", Steps: 1}, {Id: "new"}}}
	got := newFrame(earlier, &pb.Update{Report: current})
	runs := got.Update.message.(*pb.Update).GetReport().GetRuns()
	if got.Prompt != nil || got.Answer != nil || !slices.Equal(runs, current.GetRuns()[1:]) {
		t.Errorf("%+v", got)
	}
}

func TestALongDiffComesInPages(t *testing.T) {
	content := strings.Repeat("line\n", 3000) + strings.Repeat("é", 600_000) + "\n"
	r := rig.New(t, scripted.Steps(scripted.Call("write_file", scripted.Args{"file_path": "long.txt", "content": content}), done))
	site, id := serve(t, r), r.Run(r.Task("build", "Write")).GetProposals()[0].GetId()
	var whole strings.Builder
	for from, total := 0, 1; from < total; {
		var page struct {
			Total int
			Lines []review.Line
		}
		body := site.request("GET", fmt.Sprint("/api/diff/", id, "?from=", from), "").body
		r.Must(json.Unmarshal([]byte(body), &page))
		if len(body) > 2*pageBytes {
			t.Fatalf("a page has %d bytes", len(body))
		}
		for _, line := range page.Lines {
			if line.Kind == review.Added {
				whole.WriteString(line.Spans[0].Text)
			}
		}
		from, total = from+len(page.Lines), page.Total
	}
	if whole.String() != strings.ReplaceAll(content, "\n", "") {
		t.Errorf("the pages hold %d bytes", whole.Len())
	}
}

func TestTheTokenOutlastsARestart(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	first, err := StoredToken(file)
	second, _ := StoredToken(file)
	if info, _ := os.Stat(file); err != nil || first != second || info.Mode().Perm() != 0o600 {
		t.Fatalf("got %q and %q, %v", first, second, err)
	}
	_ = os.Chtimes(file, time.Time{}, time.Now().Add(-2*tokenLife))
	if third, _ := StoredToken(file); third == first {
		t.Error("a token that nobody has used for long is still good")
	}
}
