package gate_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
	"github.com/errand/errand/toolhost/internal/checkout"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// contents is the model of a target: the text of each file.
type contents map[string]string

// scenario is an agent's change, and what a person does to the target before it is written.
type scenario struct {
	before, after contents
	// saved is a file that the agent edits too, and the person's version of it. Clashes holds if the two cannot be merged.
	saved, savedText string
	clashes          bool
}

func lines(first, last string) string { return first + "\n1\n2\n3\n4\n" + last + "\n" }

func randomScenario(random *rand.Rand, personEdits bool) scenario {
	s := scenario{before: contents{"edited": lines("old", "end"), "kept": "kept\n"}, after: contents{"edited": lines("new", "end"), "kept": "kept\n"}}
	for _, name := range []string{"a", "dir/b", "dir/c"} {
		switch random.IntN(3) {
		case 0:
			s.after[name] = "created " + name + "\n"
		case 1:
			s.before[name] = "deleted " + name + "\n"
		default:
			s.before[name], s.after[name] = "from\n", "to\n"
		}
	}
	if personEdits {
		s.saved, s.clashes = "edited", random.IntN(2) == 0
		s.savedText = map[bool]string{true: lines("mine", "end"), false: lines("old", "mine")}[s.clashes]
	}
	return s
}

func (c contents) with(name, text string) contents {
	c = maps.Clone(c)
	if name != "" {
		c[name] = text
	}
	return c
}

// world is one task with its target, and a gate that can be killed at a chosen write.
type world struct {
	*rig.Rig
	t                   *testing.T
	kind                taskstate.TargetKind
	task, dir, stateDir string
	writer              uint64
	// untilCrash counts down the writes to the log. Zero means that the crash is over.
	untilCrash int
	lands      bool
	random     *rand.Rand
}

const branch = "work"

func newWorld(t *testing.T, r *rig.Rig, kind taskstate.TargetKind, before contents) *world {
	w := &world{Rig: r, t: t, kind: kind, task: ids.NewTask(), dir: t.TempDir(), stateDir: t.TempDir()}
	for name, text := range before {
		w.put(name, text)
	}
	if kind != taskstate.Folder {
		r.Commit(w.dir)
		r.Git(w.dir, "branch", branch)
	}
	journal := r.Bus.Appender(bus.LeadJournal(w.task), 0)
	r.Must(journal.Append(r.Ctx, &pb.Event{Kind: &pb.Event_TaskOpened{TaskOpened: &pb.TaskOpened{Task: &pb.Task{Prompt: "Change it."}}}}))
	w.writer = journal.Writer()
	return w
}

func (w *world) put(name, text string) {
	path := filepath.Join(w.dir, name)
	if text == "" {
		w.Must(os.RemoveAll(path))
		return
	}
	w.Must(os.MkdirAll(filepath.Dir(path), 0o755))
	w.Must(os.WriteFile(path, []byte(text), 0o644))
}

// save is a person's edit to the target.
func (w *world) save(name, text string) {
	w.put(name, text)
	if w.kind == taskstate.Branch {
		w.Commit(w.dir)
		w.Git(w.dir, "branch", "-f", branch)
	}
}

// open returns the target as a toolhost that has just started would.
func (w *world) open(b *bus.Bus) (target gate.Target, laidOut *checkout.Checkout) {
	dir, local := w.dir, checkout.Local{Dir: w.dir, Branch: branch}
	if w.kind != taskstate.Folder {
		var err error
		laidOut, err = local.CheckOut(w.Ctx, checkout.Folder(w.stateDir), w.Git(w.dir, "rev-parse", branch))
		w.Must(err)
		w.t.Cleanup(laidOut.Remove)
		dir = laidOut.Dir
	}
	files, err := workspace.Open(dir)
	w.Must(err)
	w.t.Cleanup(func() { _ = files.Close() })
	if w.kind == taskstate.Folder {
		return gate.Folder{Bus: b, Name: w.task, Dir: dir, StateDir: w.stateDir, Tree: files}, nil
	}
	tree := gate.Checkout{Bus: b, Task: w.task, Request: &pb.Checkout{Branch: branch, Commit: laidOut.Commit}, Git: laidOut, Tree: files}
	if w.kind == taskstate.Remote {
		return gate.Remote{Checkout: tree}, laidOut
	}
	return gate.Branch{Checkout: tree, Local: local, StateDir: w.stateDir}, laidOut
}

// ask makes a request, and repeats it with a new gate if the first one dies.
func (w *world) ask(request *pb.GateRequest) {
	request.Task = w.task
	for {
		crash := rig.CrashAt(w.Broker(), w.lands, func(frame []byte) bool {
			if !rig.WritesLog(frame) || w.untilCrash == 0 {
				return false
			}
			w.untilCrash--
			return w.untilCrash == 0
		})
		b := w.Connect(bus.Options{NATS: crash.Options()})
		target, _ := w.open(b)
		g, err := gate.Open(w.Ctx, b, w.task, target, bus.Proposals(w.task))
		w.Must(err)
		_, err = g.Decide(w.Ctx, request, gate.Rules{
			Files: target.Files(), NeedsPerson: allowAll,
			Grant:  func(context.Context, string) (*pb.Grant, error) { return &pb.Grant{Conversation: w.task}, nil },
			Permit: func(*pb.Grant, *pb.FileChange, func(string) bool) error { return nil },
		})
		crashed := !b.Connected()
		b.Close()
		<-crash.Dead
		if err == nil {
			return
		} else if !crashed {
			w.t.Fatal(err)
		}
		w.writeSomeFiles()
	}
}

// writeSomeFiles makes some of an unfinished intent's writes, as a gate would have that died between two files.
func (w *world) writeSomeFiles() {
	last, err := w.Bus.Last(w.Ctx, bus.Intents(w.task))
	w.Must(err)
	for _, write := range last.GetIntent().GetWrites() {
		var text []byte
		if hash := write.GetChange().GetHash(); hash != "" {
			text, err = w.Bus.Blob(w.Ctx, w.task, hash)
			w.Must(err)
		}
		if w.random.IntN(2) == 0 {
			w.put(write.GetChange().GetPath(), string(text))
		}
	}
}

func (w *world) fold() *taskstate.Fold {
	fold, err := taskstate.Read(w.Ctx, w.Bus, w.task, bus.Proposals(w.task))
	w.Must(err)
	return fold
}

func (w *world) decision(qualifies func(*pb.Proposal) bool) *pb.Decision {
	return &pb.Decision{Proposals: change.Change(w.fold().Proposals()).Where(qualifies).IDs()}
}

// expect compares the target with the model. A remote's commit is made again from the log, as publishing would.
func (w *world) expect(when string, want contents) {
	w.t.Helper()
	got := contents{}
	if w.kind == taskstate.Folder {
		for name, entry := range treeOf(w.Rig, w.dir) {
			got[name] = strings.TrimPrefix(entry, "644 ")
		}
	} else {
		commit := branch
		if w.kind == taskstate.Remote {
			commit = w.remake()
		}
		for name := range strings.FieldsSeq(w.Git(w.dir, "ls-tree", "-r", "--name-only", commit)) {
			got[name] = w.Git(w.dir, "show", commit+":"+name) + "\n"
		}
	}
	if !maps.Equal(got, want) {
		w.t.Fatalf("%s:\n got %q\nwant %q\nproposals: %v", when, got, want, w.fold().Proposals())
	}
}

func (w *world) remake() string {
	commit := w.fold().Commit
	_, laidOut := w.open(w.Bus)
	_, err := w.Bus.Read(w.Ctx, bus.Commits(w.task), 0, func(event *pb.Event) error {
		if made := event.GetIntent().GetCommit(); made != nil && made.GetHash() == commit {
			again, err := laidOut.Make(w.Ctx, w.Bus, event.GetIntent(), made)
			if again != commit {
				w.t.Errorf("commit %s was made again as %s", commit, again)
			}
			return err
		}
		return nil
	})
	w.Must(err)
	return commit
}

func (w *world) propose(s scenario) {
	store := func(text string) (hash string) {
		if text != "" {
			var err error
			hash, err = w.Bus.PutBlob(w.Ctx, w.task, []byte(text))
			w.Must(err)
		}
		return hash
	}
	draft := &pb.Propose{Run: run}
	for _, name := range []string{"a", "dir/b", "dir/c", "edited"} {
		draft.Draft = append(draft.Draft, &pb.FileChange{Path: name, Base: store(s.before[name]), Hash: store(s.after[name])})
	}
	w.ask(&pb.GateRequest{Writer: w.writer, Operation: &pb.GateRequest_Propose{Propose: draft}})
}

// play takes a change through its life, and checks the target against the model after each decision.
func (w *world) play(s scenario) {
	w.propose(s)
	if s.saved != "" {
		w.save(s.saved, s.savedText)
	}
	w.ask(&pb.GateRequest{Writer: w.writer, Operation: &pb.GateRequest_Accept{Accept: w.decision(taskstate.Undecided)}})
	if w.kind != taskstate.Folder {
		w.ask(&pb.GateRequest{Writer: w.writer, Operation: &pb.GateRequest_MakeCommit{MakeCommit: &pb.MakeCommit{}}})
	}
	w.ask(&pb.GateRequest{Writer: w.writer, Operation: &pb.GateRequest_Conclude{Conclude: &pb.Conclude{}}})
	untouched := s.before.with(s.saved, s.savedText)
	if s.saved == "" {
		w.expect("on the allow-list", s.after)
	} else {
		w.expect("on the allow-list, after the person's edit", untouched)
		w.ask(&pb.GateRequest{Operation: &pb.GateRequest_Approve{Approve: w.decision(taskstate.Undecided)}})
		if s.clashes {
			w.expect("after approving a conflict", untouched)
			w.ask(&pb.GateRequest{Operation: &pb.GateRequest_Reject{Reject: w.decision(func(p *pb.Proposal) bool { return p.GetPath() == s.saved })}})
			w.ask(&pb.GateRequest{Operation: &pb.GateRequest_Approve{Approve: w.decision(taskstate.Undecided)}})
			w.expect("after approving the rest", s.after.with(s.saved, s.savedText))
		} else {
			w.expect("after approving the merge", s.after.with(s.saved, lines("new", "mine")))
		}
	}
	if w.kind != taskstate.Remote {
		w.ask(&pb.GateRequest{Operation: &pb.GateRequest_Undo{Undo: w.decision(func(p *pb.Proposal) bool {
			return p.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED
		})}})
		w.expect("after the undo", untouched)
	}
	if left := w.fold().Proposals(); slices.ContainsFunc(left, taskstate.Undecided) {
		w.t.Errorf("something is left undecided: %v", left)
	}
}

func TestEachTargetFollowsItsModelWithACrashAtEveryWrite(t *testing.T) {
	for name, c := range map[string]struct {
		kind  taskstate.TargetKind
		seeds []uint64
	}{"folder": {taskstate.Folder, []uint64{0, 1, 2, 3, 5}}, "branch": {taskstate.Branch, []uint64{0, 1}}, "remote": {taskstate.Remote, []uint64{0}}} {
		for _, seed := range c.seeds {
			t.Run(fmt.Sprint(name, " with seed ", seed), func(t *testing.T) {
				t.Parallel()
				r, random := rig.Idle(t, nil, t.TempDir()), rand.New(rand.NewPCG(seed, 7))
				s := randomScenario(random, seed%2 == 1)
				for write, survived := 1, false; !survived; write++ {
					w := newWorld(t, r, c.kind, s.before)
					w.untilCrash, w.lands, w.random = write, random.IntN(2) == 0, random
					w.play(s)
					survived = w.untilCrash > 0
				}
			})
		}
	}
}
