package gate_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const task, run = "task_000000000000", "run_000000000000"

// tree is a folder's files, each as "mode content".
type tree map[string]string

func fileOf(entry string) patch.File {
	mode, content, exists := strings.Cut(entry, " ")
	return patch.File{Content: []byte(content), Mode: map[string]fs.FileMode{"644": 0o644, "755": 0o755, "link": fs.ModeSymlink}[mode], Exists: exists}
}

func (files tree) put(r *rig.Rig, dir string) {
	for name, entry := range files {
		name, file := filepath.Join(dir, name), fileOf(entry)
		r.Must(os.MkdirAll(filepath.Dir(name), 0o755))
		if file.IsLink() {
			r.Must(os.Symlink(string(file.Content), name))
		} else {
			r.Must(os.WriteFile(name, file.Content, file.Mode))
		}
	}
}

func treeOf(r *rig.Rig, dir string) tree {
	files := tree{}
	r.Must(filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		if target, err := os.Readlink(name); err == nil {
			files[name[len(dir)+1:]] = "link " + target
			return nil
		}
		content, err := os.ReadFile(name)
		files[name[len(dir)+1:]] = fmt.Sprintf("%o %s", info.Mode().Perm()&0o755, content)
		return err
	}))
	return files
}

// guarded is a gate on a real broker, with a folder of its own.
type guarded struct {
	*rig.Rig
	gate  *gate.Gate
	rules gate.Rules
	dir   string
	step  int32
}

func open(t *testing.T, r *rig.Rig, before tree) *guarded {
	files, err := workspace.Open(t.TempDir())
	r.Must(err)
	t.Cleanup(func() { _ = files.Close() })
	g := &guarded{Rig: r, dir: files.Dir(), rules: gate.Rules{
		Files:       files,
		Grant:       func(context.Context, string) (*pb.Grant, error) { return &pb.Grant{Conversation: task}, nil },
		Permit:      func(*pb.Grant, *pb.FileChange, func(string) bool) error { return nil },
		NeedsPerson: func(*pb.Grant, string) taskstate.Reason { return taskstate.NotAllowed },
	}}
	before.put(r, g.dir)
	g.gate, err = gate.Open(r.Ctx, r.Bus, rig.Name, gate.Folder{Bus: r.Bus, Name: rig.Name, Dir: g.dir, StateDir: t.TempDir(), Tree: files}, bus.AllProposals)
	r.Must(err)
	return g
}

func allowAll(*pb.Grant, string) taskstate.Reason { return taskstate.Reason{} }

func (g *guarded) ask(request *pb.GateRequest) *pb.GateResponse {
	request.Task = task
	response, err := g.gate.Decide(g.Ctx, request, g.rules)
	g.Must(err)
	return response
}

// propose returns the proposals that take one tree to another.
func (g *guarded) propose(before, after tree) []*pb.Proposal {
	store := func(file patch.File) (hash string) {
		if file.Exists {
			var err error
			hash, err = g.Bus.PutBlob(g.Ctx, task, file.Content)
			g.Must(err)
		}
		return hash
	}
	g.step++
	draft := &pb.Propose{Run: run, Step: g.step}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))))) {
		if from, to := fileOf(before[name]), fileOf(after[name]); before[name] != after[name] {
			change := &pb.FileChange{Path: name, Base: store(from), Hash: store(to)}
			change.BaseMode, change.Mode = patch.Modes(from, to)
			draft.Draft = append(draft.Draft, change)
		}
	}
	return g.ask(&pb.GateRequest{Operation: &pb.GateRequest_Propose{Propose: draft}}).GetProposals()
}

func on(proposals []*pb.Proposal) *pb.Decision {
	decision := &pb.Decision{Revisions: map[string]int32{}}
	for _, proposal := range proposals {
		decision.Proposals, decision.Revisions[proposal.GetId()] = append(decision.Proposals, proposal.GetId()), proposal.GetRevision()
	}
	return decision
}

func (g *guarded) approve(proposals []*pb.Proposal) *pb.GateResponse {
	return g.ask(&pb.GateRequest{Operation: &pb.GateRequest_Approve{Approve: on(proposals)}})
}

func (g *guarded) accept(proposals []*pb.Proposal) []*pb.Proposal {
	return g.ask(&pb.GateRequest{Operation: &pb.GateRequest_Accept{Accept: on(proposals)}}).GetProposals()
}

func (g *guarded) expect(t *testing.T, when, dir string, want tree) {
	t.Helper()
	if got := treeOf(g.Rig, dir); !maps.Equal(got, want) {
		t.Fatalf("%s:\n got %q\nwant %q", when, got, want)
	}
}

func randomTree(random *rand.Rand) tree {
	entries := []string{"644 one\n", "644 two\n", "755 one\n", "644 \x00\xff", "755 \x00\x01", "644 ", "link nowhere", "link elsewhere"}
	files := tree{}
	for _, name := range []string{"a", "b", "c"} {
		for _, path := range [][]string{nil, {name}, {name}, {name + "/x"}, {name + "/x", name + "/y/z"}}[random.IntN(5)] {
			files[path] = entries[random.IntN(len(entries))]
		}
	}
	return files
}

func TestAnyTreeBecomesAnyOtherAsItsDiffSaysAndIsUndone(t *testing.T) {
	r, random := rig.Idle(t, nil, t.TempDir()), rand.New(rand.NewPCG(3, 4))
	for round := range int32(60) {
		before, after := randomTree(random), randomTree(random)
		g := open(t, r, before)
		g.step = round
		proposals := g.propose(before, after)
		g.expect(t, "before approval", g.dir, before)

		var diff []byte
		for _, proposal := range proposals {
			part, err := patch.Of(r.Ctx, r.Bus, proposal)
			r.Must(err)
			diff = append(diff, part...)
		}
		if other := t.TempDir(); !strings.Contains(fmt.Sprint(before), "link") { // git writes nothing where a link has been
			before.put(r, other)
			apply := exec.Command("git", "apply", "--allow-empty")
			apply.Dir, apply.Stdin, apply.Env = other, bytes.NewReader(diff), []string{"GIT_CEILING_DIRECTORIES=" + filepath.Dir(other)}
			if output, err := apply.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s\n%s", err, output, diff)
			}
			g.expect(t, "after git apply", other, after)
		}

		written := g.approve(proposals)
		g.expect(t, "after approval "+written.GetRefusal(), g.dir, after)
		undone := g.ask(&pb.GateRequest{Operation: &pb.GateRequest_Undo{Undo: on(written.GetProposals())}})
		g.expect(t, "after undo "+undone.GetRefusal(), g.dir, before)
	}
}

func TestAnApprovalOfAViewThatHasChangedIsRefused(t *testing.T) {
	before, half, whole := tree{"a": "644 1"}, tree{"a": "644 2"}, tree{"a": "644 2", "b": "644 breaks it"}
	g := open(t, rig.Idle(t, nil, t.TempDir()), before)
	g.rules.Check = func(_ context.Context, proposals change.Change) (gate.CheckResults, error) {
		states := map[int]pb.CheckState{1: pb.CheckState_CHECK_STATE_PASSED, 2: pb.CheckState_CHECK_STATE_FAILED}
		return gate.CheckResults{Checks: []*pb.Check{{Id: fmt.Sprint(len(proposals)), Name: "test", State: states[len(proposals)]}}, Current: func() bool { return true }}, nil
	}
	passed := g.accept(g.propose(before, half))
	failed := g.accept(g.propose(half, whole))
	if len(failed) != 2 {
		t.Fatalf("the check did not see both halves: %v", failed)
	}
	if refusal := g.approve(passed).GetRefusal(); !strings.Contains(refusal, "changed since it was shown") {
		t.Errorf("approving %s: refusal %q", client.Seen(passed[0]), refusal)
	}
	g.expect(t, "after the refusal", g.dir, before)
}

func TestARejectionWritesNothingThatItWasHolding(t *testing.T) {
	before, after := tree{}, tree{"a": "644 1", "b": "644 2"}
	g := open(t, rig.Idle(t, nil, t.TempDir()), before)
	g.rules.NeedsPerson = allowAll
	g.rules.Check = func(context.Context, change.Change) (gate.CheckResults, error) {
		return gate.CheckResults{Checks: []*pb.Check{{Id: "1", State: pb.CheckState_CHECK_STATE_PASSED}}, Current: func() bool { return true }}, nil
	}
	proposals := g.propose(before, after)
	g.accept(proposals[:1])
	g.ask(&pb.GateRequest{Operation: &pb.GateRequest_Reject{Reject: on(proposals[1:])}})
	g.expect(t, "after the rejection", g.dir, before)
	g.accept(nil)
	g.expect(t, "after the release", g.dir, tree{"a": "644 1"})
}

func TestAReadOnlyOrLinkedFileWaitsForAPerson(t *testing.T) {
	before, after := tree{"generated": "644 1", "twin": "644 1", "plain": "644 1"}, tree{"generated": "644 2", "twin": "644 2", "plain": "644 2"}
	g := open(t, rig.Idle(t, nil, t.TempDir()), before)
	g.rules.NeedsPerson = allowAll
	g.Must(os.Chmod(g.dir+"/generated", 0o444))
	g.Must(os.Link(g.dir+"/twin", g.dir+"/other"))
	for _, proposal := range g.accept(g.propose(before, after)) {
		if want := map[string]string{"generated": "read-only", "twin": "hard links"}[proposal.GetPath()]; !strings.Contains(proposal.GetReason(), want) {
			t.Errorf("%s: the reason is %q", proposal.GetPath(), proposal.GetReason())
		}
	}
	g.expect(t, "on the allow-list", g.dir, tree{"generated": "444 1", "twin": "644 1", "other": "644 1", "plain": "644 2"})
}

func TestALinkOutOfTheWorkspaceOrContentThatIsNotStoredIsRefused(t *testing.T) {
	g := open(t, rig.Idle(t, nil, t.TempDir()), nil)
	forged := &pb.Propose{Run: run, Draft: []*pb.FileChange{{Path: "a", Hash: bus.Hash([]byte("never stored"))}}}
	proposals := append(g.propose(nil, tree{"up": "link ../outside", "secret": "link .env"}),
		g.ask(&pb.GateRequest{Operation: &pb.GateRequest_Propose{Propose: forged}}).GetProposals()...)
	for _, proposal := range proposals {
		if g.approve([]*pb.Proposal{proposal}).GetRefusal() == "" {
			t.Errorf("%s was approved", proposal.GetPath())
		}
	}
	g.expect(t, "afterwards", g.dir, tree{})
}
