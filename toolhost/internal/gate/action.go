package gate

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// An action's start is in the log before its call is made, and whoever makes the call holds a file lock until the
// result is there too. So one that is running with its lock free was cut short by a crash.

const mayHaveHappened = "it may have happened, and is not repeated: "

// Call carries an action out. An error means that it gave no result.
type Call func(ctx context.Context, arguments string) (*pb.ToolResult, error)

// Act makes a proposal of an action, unless a repeat of the request finds it made. With a call, it needs no approval and is carried out.
func (g *Gate) Act(ctx context.Context, proposal *pb.Proposal, call Call) (*pb.Proposal, error) {
	proposal.Workspace, proposal.Path, proposal.Revision = g.name, proposal.GetAction().GetTool(), 1
	proposal.State, proposal.Reason = awaiting, "an action needs a person"
	if call != nil {
		proposal.Accepted = true
		return g.run(ctx, proposal, "", call)
	}
	if err := g.exclusively(ctx, forever, recovery{}, func(*bus.Appender) error { return g.record(ctx, []*pb.Proposal{proposal}) }); err != nil {
		return nil, err
	}
	known, err := g.ledgers.current(ctx, proposal.GetTask())
	return known.get(proposal.GetId()), err
}

// Acted returns an action in its current state once any call of it is over, or nil if there is none.
func (g *Gate) Acted(ctx context.Context, task, id string) (*pb.Proposal, error) {
	known, err := g.ledgers.current(ctx, task)
	if action := known.get(id); !taskstate.Running(action) {
		return action, err
	}
	return g.run(ctx, known.get(id), "", nil) // one that has begun is not called again
}

func (g *Gate) actionLock(id string) *flock.Flock {
	return flock.New(filepath.Join(filepath.Dir(g.lock.file.Path()), id))
}

// run makes an action's call unless the log shows that it has been decided, and returns it in its state then.
func (g *Gate) run(ctx context.Context, proposal *pb.Proposal, by string, call Call) (*pb.Proposal, error) {
	lock := g.actionLock(proposal.GetId())
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return nil, err
	}
	defer lock.Close()
	begun := false
	proposal, err := g.advance(ctx, proposal, func(next *pb.Proposal) bool {
		begun = next.GetState() == awaiting
		if begun {
			next.State, next.DecidedBy, next.Reason = running, by, "its call has begun. If no result follows, it may have happened, and is not repeated"
			return true
		}
		return abandon(next)
	})
	if err != nil || !begun {
		return proposal, err
	}
	result, failure := call(ctx, proposal.GetAction().GetArguments())
	recording, cancel := contexts.Linger(ctx, recordFor)
	defer cancel()
	proposal, err = g.advance(recording, proposal, func(next *pb.Proposal) bool {
		next.State, next.Reason, next.Action.Result = applied, "", result.GetOutput()
		if failure != nil {
			next.State, next.Reason = failed, mayHaveHappened+strings.ToValidUTF8(failure.Error(), "\uFFFD")
		} else if result.GetFailed() {
			next.State, next.Reason = failed, text.Brief(result.GetOutput(), 300)
		}
		return true
	})
	if err == nil {
		_ = os.Remove(lock.Path()) // whoever comes later finds the result first
	}
	return proposal, err
}

// abandon is for an action whose lock is free.
func abandon(action *pb.Proposal) bool {
	if !taskstate.Running(action) {
		return false
	}
	action.State, action.Reason = failed, mayHaveHappened+"its toolhost stopped before the result came"
	return true
}

// advance records a change to an action as the log has it, or as given if it is new.
func (g *Gate) advance(ctx context.Context, action *pb.Proposal, change func(*pb.Proposal) bool) (*pb.Proposal, error) {
	err := g.exclusively(ctx, forever, recovery{}, func(*bus.Appender) error {
		known, err := g.ledgers.current(ctx, action.GetTask())
		action = proto.CloneOf(cmp.Or(known.get(action.GetId()), action))
		if err != nil || !change(action) {
			return err
		}
		action.Revision++
		return g.appendAfter(ctx, known, action) // a toolhost with another state folder shares no lock
	})
	if err != nil {
		return action, err
	}
	return action, g.bus.Sync() // if a power cut lost its start, it could be approved again
}

// abandonActions ends those of the task that a crash left running.
func (t *transaction) abandonActions() {
	for _, action := range t.proposals.where(taskstate.Running) {
		lock := t.actionLock(action.GetId())
		if free, _ := lock.TryLock(); free { // in doubt it is still running
			abandon(t.revise(action))
			_ = errors.Join(os.Remove(lock.Path()), lock.Close())
		}
	}
}

// runApproved carries actions out in order, and stops at the first that fails.
func (g *Gate) runApproved(ctx context.Context, actions change.Change, rules Rules) error {
	for _, action := range actions {
		if ctx.Err() != nil {
			return refuse("%s was not called, and still waits: the toolhost is stopping", action.GetPath())
		}
		call, err := rules.PrepareCall(ctx, taskstate.Action{Proposal: action})
		if err != nil {
			return refuse("%s was not called, and still waits: %v", action.GetPath(), err)
		}
		if action, err = g.run(ctx, action, rules.By, call); err != nil {
			return err
		} else if action.GetState() != applied {
			return refuse("%s", report.DescribeProposal(action))
		}
	}
	return nil
}
