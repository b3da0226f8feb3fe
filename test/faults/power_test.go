//go:build faults && linux

package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

var cuts = flag.Int("cuts", 18, "power cuts of the local store")

// TestPowerCuts holds the local store to its promises: a written file
// has its task and its undo, an action runs once, and what a command has confirmed stands.
func TestPowerCuts(t *testing.T) {
	programs := os.Getenv(insideVariable)
	if programs == "" {
		needRoot(t, "unshare", "ip", "mkfs.ext4", "mount")
		if _, err := os.Stat("/dev/loop-control"); err != nil {
			t.Skip("needs a loop device")
		}
		rerunInside(t, build(t))
		return
	}
	beInside(t)
	var answered sync.Map
	model := httptest.NewServer(scripted.New(func(_ context.Context, r *scripted.Request) scripted.Reply {
		reply := editAndAct(r)
		answered.Store(r.Prompt(), reply.Text != "")
		return reply
	}))
	t.Cleanup(model.Close)
	tracker := newTracker(t, loopback{}.home())
	laptop := newLaptop(t, programs, model.URL+"/v1", tracker.url)
	random := rand.New(rand.NewPCG(*seed, 0))
	for number := range *cuts {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // which turns a hang into a failure
		o := &outage{laptop: laptop, tracker: tracker, answered: &answered, name: folder(number)}
		o.prepare()
		points := o.points()
		if number%(len(points)+1) == 0 { // so each point in turn finds a store that has never been synced
			o.reinstall(ctx)
		} else if number%2 == 1 {
			o.fillLog(ctx, 1<<10+random.IntN(16<<10))
		}
		o.cutAt(ctx, points[number%len(points)], random)
		o.check(ctx)
		cancel()
	}
}

func editAndAct(r *scripted.Request) scripted.Reply {
	switch files := taskFiles(); {
	case r.Step() < len(files):
		return edit(r.Prompt()+"/"+files[r.Step()], 0)
	case r.Step() == len(files):
		return scripted.Call(actionTool, scripted.Args{"title": r.Prompt()})
	}
	return scripted.Reply{Text: "Done."}
}

// What a person has been told is done, in the order in which they do it.
const (
	ran = 1 + iota
	approved
	undone
)

// outage is one task on a folder of its own, and one power cut. The folder's name is the task's prompt and its action's title.
type outage struct {
	*laptop
	tracker *tracker
	// answered says, by prompt, whether the model has given its last reply.
	answered  *sync.Map
	name      string
	confirmed atomic.Int32
}

// point is when the power goes: up to some time after something has been seen.
type point struct {
	name   string
	seen   func() bool
	within time.Duration
}

func (o *outage) points() []point {
	confirmed := func(step int32) func() bool { return func() bool { return o.confirmed.Load() >= step } }
	written := func() bool { return o.written() > 0 }
	return []point{
		{"the start", confirmed(0), 150 * time.Millisecond},
		{"the model's answer", func() bool { last, _ := o.answered.Load(o.name); return last == true }, 15 * time.Millisecond},
		{"the first write", written, time.Microsecond},
		{"the first write", written, 10 * time.Millisecond},
		{"the task's end", confirmed(ran), 100 * time.Millisecond},
		{"the action's call", func() bool { return o.tracker.count(o.name) > 0 }, time.Millisecond},
		{"the approval", confirmed(approved), 50 * time.Millisecond},
		{"the undo's first write", func() bool { return o.confirmed.Load() >= approved && o.written() < len(taskFiles()) }, 2 * time.Millisecond},
		{"the undo", confirmed(undone), time.Millisecond},
	}
}

func (o *outage) prepare() {
	must(o.t, write(filepath.Join(o.workspace, o.name), taskFiles()...))
	o.sync()
}

// holding counts the files that have a content.
func (o *outage) holding(content func(path string) string) (count int) {
	for _, name := range taskFiles() {
		if got, _ := os.ReadFile(filepath.Join(o.workspace, o.name, name)); string(got) == content(o.name+"/"+name) { // an absent one is empty
			count++
		}
	}
	return count
}

func (o *outage) written() int { return o.holding(func(path string) string { return edited(path, 1) }) }

func (o *outage) untouched() int { return o.holding(func(string) string { return original }) }

// work is a person who runs the task, approves its action, and undoes its files.
func (o *outage) work(ctx context.Context) error {
	if err := o.errand(ctx, "run", "--agent=build", "--allow=**", "--lease=1s", o.name); err != nil {
		return err
	}
	o.confirmed.Store(ran)
	task, err := o.task(ctx, o.name)
	if err == nil {
		err = o.errand(ctx, "approve", task.GetId())
	}
	if err != nil {
		return err
	}
	o.confirmed.Store(approved)
	if err := o.errand(ctx, "undo", task.GetId()); err != nil {
		return err
	}
	o.confirmed.Store(undone)
	return nil
}

// cutAt starts the work, cuts the power, and boots again.
func (o *outage) cutAt(ctx context.Context, at point, random *rand.Rand) {
	powered, kill := context.WithCancel(ctx)
	defer kill()
	ended := make(chan error, 1)
	go func() { ended <- o.work(powered) }()
	for !at.seen() {
		if len(ended) > 0 && !at.seen() {
			o.t.Fatalf("%s never got to %s: %v", o.name, at.name, <-ended)
		}
		time.Sleep(50 * time.Microsecond)
	}
	delay := time.Duration(random.Int64N(int64(at.within)))
	time.Sleep(delay)
	told := o.confirmed.Load()
	o.cutPower()
	kill()
	_ = o.broker.kill() // it may have given up on the disk first
	<-ended
	o.confirmed.Store(told) // with the power gone, nobody is told any more
	o.restorePower()
	fmt.Fprintf(o.t.Output(), "%s: cut %s after %s, which left %d files written and %d actions called\n", o.name, delay, at.name, o.written(), o.tracker.count(o.name))
	o.boot(ctx)
}

// check looks at what the cut has left, and then has the person finish their work.
func (o *outage) check(ctx context.Context) {
	t, all, told := o.t, len(taskFiles()), o.confirmed.Load()
	report := func() *pb.Report {
		task, err := o.task(ctx, o.name)
		must(t, err)
		return task
	}
	task := report()
	switch {
	case o.written()+o.untouched() != all:
		t.Fatalf("%s has a file that is neither old nor new", o.name)
	case task == nil && (o.written() > 0 || o.tracker.count(o.name) > 0 || told > 0):
		t.Fatalf("%s has lost its task", o.name)
	case task == nil:
		return
	case told >= ran && !delivered(task), told == ran && o.written() != all,
		told >= approved && actionOf(task).GetState() != pb.ProposalState_PROPOSAL_STATE_APPLIED, told == undone && o.untouched() != all:
		t.Fatalf("%s has lost what was confirmed in step %d: %v", o.name, told, task)
	}

	if task.GetEndedAt() == nil {
		must(t, o.errand(ctx, "resume", "--lease=1s", task.GetId()))
	}
	if told < approved {
		if o.written() != all && told < ran {
			t.Fatalf("%s has ended with %d files written: %v", o.name, o.written(), report())
		}
		_ = o.errand(ctx, "approve", task.GetId()) // it is refused if the action has begun
	}
	action, called := actionOf(report()), o.tracker.count(o.name)
	if called > 1 || action == nil || taskstate.Undecided(action) || called == 0 && action.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED {
		t.Fatalf("%s was called %d times: %v", o.name, called, action)
	}
	err := o.errand(ctx, "undo", task.GetId()) // it may find nothing left to undo
	if left, _ := os.ReadDir(filepath.Join(o.workspace, o.name)); o.untouched() != all || len(left) != all {
		t.Fatalf("after its undo, %s has %v, of which %d are as they were: %v", o.name, left, o.untouched(), err)
	}
}

func actionOf(task *pb.Report) *pb.Proposal {
	if at := slices.IndexFunc(task.GetProposals(), taskstate.IsAction); at >= 0 {
		return task.GetProposals()[at]
	}
	return nil
}
