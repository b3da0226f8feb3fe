package cluster

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	setup "github.com/errand/errand/internal/cluster"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
	"github.com/errand/errand/toolhost"
)

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func TestPeopleComeAndGoOnAReload(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cluster")
	_, err := setup.Init(dir, setup.Options{Host: "127.0.0.1:4222"})
	must(t, err)
	_, err = setup.Init(dir, setup.Options{Host: "127.0.0.1:4222"})
	wantRefusal(t, err, "never overwritten")
	running := serve(t, filepath.Join(dir, "nats.conf"))
	reload := func() {
		options, err := server.ProcessConfigFile(filepath.Join(dir, "nats.conf"))
		must(t, err)
		options.Port, options.NoSigs = server.RANDOM_PORT, true
		must(t, running.ReloadOptions(options))
	}

	file, err := setup.AddUser(dir, "ada", true)
	must(t, err)
	reload()
	own, err := config.Load(file, true)
	must(t, err)
	closed := make(chan struct{})
	_, err = nats.Connect(running.ClientURL(), nats.UserInfo(own.NATS.User, own.NATS.Password), nats.RootCAs(filepath.Join(dir, "ca.pem")),
		nats.NoReconnect(), nats.ClosedHandler(func(*nats.Conn) { close(closed) }))
	must(t, err)
	policy := func() string {
		own, err := config.Load(filepath.Join(dir, "toolhost.toml"), true)
		must(t, err)
		return fmt.Sprint(own.Approval.Approvers, *own.Approval.SelfApproval)
	}
	before := policy()
	must(t, setup.RemoveUser(dir, "ada"))
	reload()
	<-closed
	if before != "[ada] false" || policy() != "[] false" {
		t.Errorf("the policy was %s, and is %s", before, policy())
	}
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		if info, _ := entry.Info(); info.Mode().Perm()&0o077 != 0 && !entry.IsDir() && entry.Name() != setup.PidFile {
			t.Errorf("others can read %s", entry.Name())
		}
	}
}

func TestWhoeverSteersATaskCannotApproveIt(t *testing.T) {
	asked, steered := make(chan struct{}), make(chan struct{})
	s := newTeam(t, func(ctx context.Context, r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			close(asked)
			<-steered
		}
		return scripted.Steps(editOf("a.txt", "alpha", "ALPHA"), scripted.Say("Done."))(ctx, r)
	}, config.Approval{Approvers: []string{"reviewer", "colleague"}, SelfApproval: new(false)})
	id, err := s.client("developer").Submit(s.Ctx, s.Task("build", "shout"))
	must(t, err)
	<-asked
	must(t, s.client("reviewer").Send(s.Ctx, id, "Louder."))
	close(steered)
	s.Wait(id)
	_, err = s.client("reviewer").Approve(s.Ctx, id)
	wantRefusal(t, err, "reviewer steered it")
	wantRefusal(t, err, "Ask colleague")
	if rights, err := s.Client.MayApprove(s.Ctx, id); err != nil || !rights.Approve || rights.Always || s.Get("a.txt") != "alpha\n" {
		t.Errorf("colleague's rights: %v, %v", rights, err)
	}
}

func TestACampaignIsItsOwnersAndTheApprovers(t *testing.T) {
	s := newTeam(t, scripted.Steps(scripted.Say("Nothing to do.")), onlyReviewer)
	request := &pb.CampaignRequest{Name: "bump", Repositories: []string{s.Remote("one", "a.txt", "a\n")}, Task: &pb.Task{Agent: "build", Prompt: "Look."}, Redo: true}
	must(t, s.client("developer").RunCampaign(s.Ctx, request))
	s.WaitCampaign("bump")
	wantRefusal(t, s.Client.RunCampaign(s.Ctx, request), "Ask developer or reviewer")
	wantRefusal(t, s.Client.DeleteCampaign(s.Ctx, "bump"), "Ask developer or reviewer")
	must(t, s.client("reviewer").RunCampaign(s.Ctx, request))
	if again := s.WaitCampaign("bump"); again.GetRound() != 2 || again.GetOwner() != "developer" {
		t.Errorf("redone: %v", again)
	}
}

func TestAGrantServesOnlyTheHolderOfARunThatHasNotEnded(t *testing.T) {
	s := newSite(t, delegating)
	id := s.Submit(s.Task("build", "shout"))
	run := s.Until(id, func(task *pb.Report) bool { return len(task.GetRuns()) > 0 }).GetRuns()[0].GetId()
	worker := s.as("worker")
	last, err := worker.Last(s.Ctx, bus.RunJournal(id, run))
	must(t, err)
	holder := worker.Appender(bus.RunJournal(id, run), last.GetSequence())
	claim := func() { must(t, holder.Append(s.Ctx, &pb.Event{Kind: &pb.Event_Claimed{Claimed: &pb.Claimed{}}})) }
	read := func(key []byte) error {
		call := &pb.ToolCall{Name: "read_file", Arguments: `{"file_path": "a.txt"}`}
		_, err := bus.Toolhost{Bus: worker, Workspace: rig.Name}.Tool(s.Ctx, &pb.ToolRequest{Task: id, Run: run, Writer: holder.Writer(), WriterKey: key, Call: call})
		return err
	}
	claim()
	must(t, read(holder.Key()))
	wantRefusal(t, read([]byte("a guess")), "only the worker that holds the run")
	must(t, holder.Append(s.Ctx, &pb.Event{Kind: &pb.Event_RunFinished{RunFinished: &pb.RunFinished{}}}))
	claim()
	wantRefusal(t, read(holder.Key()), "the run has ended")
}

var errLost = errors.New("the answer was lost")

// answerLost lets the cluster decide, and then fails as a command does that loses the toolhost.
type answerLost struct{ toolhost.Folders }

func (a answerLost) Decide(ctx context.Context, name string, request *pb.GateRequest, ask func() (*pb.GateResponse, error)) (*pb.GateResponse, error) {
	return a.Folders.Decide(ctx, name, request, func() (*pb.GateResponse, error) {
		_, err := ask()
		return nil, errors.Join(err, errLost)
	})
}

func TestAnUploadSendsWhatChangedAndItsApprovalMergesOnTheLaptop(t *testing.T) {
	s := newTeam(t, delegating, config.Approval{Approvers: []string{"reviewer"}, SelfApproval: new(false)})
	uploads := s.Roles(s.as("toolhost")).Toolhost
	uploads.Dir, uploads.Repositories.Globs, uploads.Uploads, uploads.StateDir = "", nil, true, t.TempDir()
	s.Start(system.Roles{Toolhost: uploads})
	laptop, own := t.TempDir(), s.as("developer")
	put := func(name, content string) { must(t, os.WriteFile(filepath.Join(laptop, name), []byte(content), 0o644)) }
	expect := func(want string) {
		t.Helper()
		if got, _ := os.ReadFile(filepath.Join(laptop, "a.txt")); string(got) != want {
			t.Errorf("the laptop has %q, want %q", got, want)
		}
	}
	for name, content := range map[string]string{"a.txt": "alpha\n1\n2\n3\n", "large": strings.Repeat("x", 1<<20), "empty": "", ".env": "A=b\n", ".gitignore": "built\n", "built": "x"} {
		put(name, content)
	}
	put("notes.txt", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte(rand.Text() + rand.Text() + rand.Text())})))
	state := t.TempDir()
	folders := toolhost.Folders{Bus: own, StateDir: state, Config: func(dir string) (toolhost.Config, error) {
		return toolhost.Config{Dir: dir, StateDir: state, User: config.Fixed(new(config.File)), Getenv: os.Getenv}, nil
	}}
	name, first, err := folders.Add(s.Ctx, laptop)
	must(t, err)
	put("new.txt", "new\n")
	_, second, err := folders.Add(s.Ctx, laptop)
	if err != nil || first.Sent != 4 || second.Sent != 1 {
		t.Fatalf("sent %v and then %v: %v", first, second, err)
	}

	developer := client.New(own)
	developer.UseFolders(folders)
	task := s.runAs("developer", &pb.Task{Workspace: name, Agent: "build", Prompt: "shout"})
	_, err = s.client("reviewer").Approve(s.Ctx, task.GetId())
	wantRefusal(t, err, "somebody's own folder")
	_, err = s.client("developer").Approve(s.Ctx, task.GetId())
	wantRefusal(t, err, "on that machine")
	if theirs := s.runAs("colleague", &pb.Task{Workspace: name, Agent: "build", Prompt: "shout"}); len(theirs.GetRuns()) > 0 {
		t.Errorf("a colleague ran a task in it: %v", theirs)
	}

	put("a.txt", "alpha\n1\n2\nthree\n")
	if _, err = developer.Approve(s.Ctx, task.GetId()); !errors.Is(err, client.ErrRefused) { // the merge is shown first
		t.Errorf("the first approval: %v", err)
	}
	cutOff := client.New(own)
	cutOff.UseFolders(answerLost{folders})
	_, err = cutOff.Approve(s.Ctx, task.GetId())
	if !errors.Is(err, errLost) {
		t.Fatalf("the approval whose answer is lost: %v", err)
	}
	expect("alpha\n1\n2\nthree\n")
	_, err = developer.Approve(s.Ctx, task.GetId())
	must(t, err)
	expect("ALPHA\n1\n2\nthree\n")
	_, err = developer.Approve(s.Ctx, task.GetId())
	wantRefusal(t, err, "no undecided proposal")
	_, err = developer.Undo(s.Ctx, task.GetId())
	must(t, err)
	expect("alpha\n1\n2\nthree\n")
}
