package tasks

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

type (
	args    = scripted.Args
	reply   = scripted.Reply
	request = scripted.Request
)

var (
	say      = scripted.Say
	call     = scripted.Call
	together = scripted.Together
	steps    = scripted.Steps
)

func read(path string) reply { return call("read_file", args{"file_path": path}) }

func edit(path, old, replacement string) reply {
	return call("edit_file", args{"file_path": path, "old_string": old, "new_string": replacement})
}

func write(path, content string) reply {
	return call("write_file", args{"file_path": path, "content": content})
}

func spawn(agent, prompt string) reply {
	return call("spawn_agent", args{"agent": agent, "description": prompt, "prompt": prompt})
}

// cast gives each agent its script, by its prompt.
type cast map[string]scripted.Script

func (c cast) play(ctx context.Context, r *request) reply {
	if len(r.Tools) == 0 {
		return say("A summary.")
	}
	return c[r.Prompt()](ctx, r)
}

// asked returns the requests for one agent's steps.
func asked(r *rig.Rig, prompt string) []*request {
	return slices.DeleteFunc(r.Model.Requests(), func(q *request) bool { return len(q.Tools) == 0 || q.Prompt() != prompt })
}

func lastAsked(r *rig.Rig, prompt string) *request {
	requests := asked(r, prompt)
	return requests[len(requests)-1]
}

var (
	proposalID = regexp.MustCompile(`prop_\w+`)
	runID      = regexp.MustCompile(`run_[a-z0-9]{12}`)
)

// unaccepted accepts each proposal that the lead has heard of and not yet accepted.
func unaccepted(r *request) (calls []reply) {
	done := strings.Join(r.Calls("accept_proposal"), " ")
	for _, id := range proposalID.FindAllString(r.Heard(), -1) {
		if !strings.Contains(done, id) {
			done, calls = done+id, append(calls, call("accept_proposal", args{"id": id}))
		}
	}
	return calls
}

// acceptingLead makes its opening calls and then accepts whatever it hears of.
func acceptingLead(opening ...reply) scripted.Script {
	return func(_ context.Context, r *request) reply {
		if r.Step() == 0 {
			return together(opening...)
		}
		if calls := unaccepted(r); len(calls) > 0 {
			return together(calls...)
		}
		return say("All done.")
	}
}

// latch holds an agent at one step until it is opened.
type latch struct {
	reached, opened chan struct{}
	reach, open     func()
}

func newLatch() *latch {
	l := &latch{reached: make(chan struct{}), opened: make(chan struct{})}
	l.reach, l.open = sync.OnceFunc(func() { close(l.reached) }), sync.OnceFunc(func() { close(l.opened) })
	return l
}

func (l *latch) at(step int, script scripted.Script) scripted.Script {
	return func(ctx context.Context, r *request) reply {
		if r.Step() == step {
			l.reach()
			select {
			case <-l.opened:
			case <-ctx.Done():
			}
		}
		return script(ctx, r)
	}
}

func (l *latch) wait(r *rig.Rig) {
	select {
	case <-l.reached:
	case <-r.Ctx.Done():
		r.Must(r.Ctx.Err())
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

// states lists a task's proposals, sorted, as "path state, path state".
func states(task *pb.Report) string {
	var all []string
	for _, proposal := range task.GetProposals() {
		all = append(all, proposal.GetPath()+" "+report.State(proposal.GetState()))
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

func ending(run *pb.Run) string {
	return report.Outcome(run.GetOutcome()) + " " + strings.TrimPrefix(run.GetStopReason().String(), "STOP_REASON_")
}

func show(r *rig.Rig, id string) *pb.Report {
	task, err := r.Client.Report(r.Ctx, id)
	r.Must(err)
	return task
}

func inState(task *pb.Report, state pb.ProposalState) *pb.Proposal {
	for _, proposal := range task.GetProposals() {
		if proposal.GetState() == state {
			return proposal
		}
	}
	return nil
}

const (
	awaiting = pb.ProposalState_PROPOSAL_STATE_AWAITING_APPROVAL
	applied  = pb.ProposalState_PROPOSAL_STATE_APPLIED
	conflict = pb.ProposalState_PROPOSAL_STATE_CONFLICT
)
