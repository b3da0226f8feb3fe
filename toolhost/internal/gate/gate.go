// Package gate is the only code that writes to a workspace, or carries out an action. It writes exactly
// the bytes of a proposal, only over the base that its diff was taken from, and
// all of a decision's files or none. For that it first records an intent: the
// list of the writes, from which a crash's leftovers are finished or taken back.
package gate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Gate guards one workspace. It keeps nothing that it cannot read again from the log.
type Gate struct {
	bus     *bus.Bus
	name    string
	target  Target
	ledgers *ledgers

	lock *lock
	// checking is held from the start of a request's required checks until it has acted on them.
	checking *semaphore.Weighted
}

// Rules are the workspace's settings at the time of one request.
type Rules struct {
	// By is the user who asks, if NATS named one.
	By string
	// Files refuses the paths that are closed now.
	Files *workspace.Workspace
	// Grant returns what a run of the request's task may do.
	Grant func(ctx context.Context, run string) (*pb.Grant, error)
	// Permit says why a run may not make a change, as part of a draft, if it may not.
	Permit func(grant *pb.Grant, change *pb.FileChange, drafted func(path string) bool) error
	// NeedsPerson says why a path is not written without asking. It returns the zero Reason if it is.
	NeedsPerson func(grant *pb.Grant, path string) taskstate.Reason
	// PrepareCall readies the call of an action. If it fails, nothing has been called.
	PrepareCall func(ctx context.Context, action taskstate.Action) (Call, error)
	// Check runs the required checks on the workspace with a change laid on it. It is nil if none is required.
	Check func(ctx context.Context, c change.Change) (CheckResults, error)
}

// lockFolder is where the state folder keeps the gates' lock files.
const lockFolder = "locks"

// Open returns the gate of a target, whose workspace is served under a name. It follows the log until ctx ends.
// Proposals is the subject of all that it may be asked about.
func Open(ctx context.Context, b *bus.Bus, name string, target Target, proposals bus.Subject) (*Gate, error) {
	if err := os.MkdirAll(filepath.Dir(target.lockFile()), 0o700); err != nil {
		return nil, fmt.Errorf("create the state folder (--state-dir): %w", err)
	}
	g := &Gate{
		bus: b, name: name, target: target, ledgers: &ledgers{bus: b},
		lock: newLock(target.lockFile()), checking: semaphore.NewWeighted(wholeWorkspace),
	}
	return g, b.OnChange(ctx, proposals, g.ledgers.expire)
}

// Recover finishes a write that a crash left half done, and tells of it. If that fails, each decision tries again and says why.
func (g *Gate) Recover(ctx context.Context, tell func(string)) error {
	last, err := g.bus.Last(ctx, g.target.intents())
	if last.GetIntent() != nil {
		if err := g.exclusively(ctx, forever, recovery{tell: tell}, func(*bus.Appender) error { return nil }); err != nil {
			tell(err.Error())
		}
	}
	return err
}

// Waiting returns a task's accepted proposals that are not yet written. Its runs see them as if they were.
func (g *Gate) Waiting(ctx context.Context, task string) ([]*pb.Proposal, error) {
	known, err := g.ledgers.recent(ctx, task)
	return known.where(taskstate.Waiting), err
}

// Changes reports whether a task has accepted any change that is, or may yet be, written.
func (g *Gate) Changes(ctx context.Context, task string) (bool, error) {
	known, err := g.ledgers.current(ctx, task)
	return len(known.where(func(proposal *pb.Proposal) bool { return taskstate.Waiting(proposal) || wrote(proposal) })) > 0, err
}

// Decide carries out one operation. What cannot be done is a refusal in the response, not an error.
func (g *Gate) Decide(ctx context.Context, request *pb.GateRequest, rules Rules) (*pb.GateResponse, error) {
	response := new(pb.GateResponse)
	op := &operation{Gate: g, Rules: rules, request: request, tasks: []string{request.GetTask()}, reported: map[string]bool{}, displaced: map[string]bool{}}
	checks := &op.checks
	defer checks.release(g)
	interrupted := recovery{tell: func(notice string) { response.Notice = notice }, rejected: request.GetReject().GetProposals()}
	timeout := forever // a person keeps their place
	if request.GetWriter() != 0 {
		timeout = coordinatorTimeout
	}
	// Checks take minutes, so they run between transactions, and each transaction looks at the disk afresh.
	for ; ; timeout = forever {
		tx := &transaction{operation: op}
		err := g.exclusively(ctx, timeout, interrupted, func(intents *bus.Appender) error { return tx.run(ctx, intents) })
		if err == nil && tx.unchecked == nil {
			checks.release(g)
			response.Notice = strings.Trim(response.GetNotice()+"; "+tx.remark, "; ")
			err = g.runApproved(ctx, tx.approved, rules)
		}
		switch {
		case errors.Is(err, errFencedLead):
			return &pb.GateResponse{Fenced: true}, nil
		case isRefusal(err):
			response.Refusal = strings.ToValidUTF8(err.Error(), "\uFFFD")
		case err != nil:
			return nil, err
		case tx.unchecked != nil:
			if err := checks.run(ctx, g, rules, tx.unchecked); err != nil {
				return nil, err
			}
			continue
		}
		if request.GetWriter() == 0 { // a person's decision is not taken again after a power cut, as a task's would be
			if err := g.bus.Sync(); err != nil {
				return nil, err
			}
		}
		// A toolhost that is leaving has finished what it began, and still says so.
		answering, cancel := contexts.Linger(ctx, recordFor)
		defer cancel()
		known, err := g.ledgers.across(answering, op.tasks)
		response.Proposals = known.where(func(proposal *pb.Proposal) bool { return op.reported[proposal.GetId()] })
		return response, err
	}
}

// recovery says how to deal with a write that a crash interrupted. Its zero value finishes the write, silently.
type recovery struct {
	tell func(string)
	// rejected are the proposals that the caller rejects. A write of any of them is taken back instead.
	rejected []string
}

// exclusively runs work under the workspace's lock, with no intent left unfinished.
func (g *Gate) exclusively(ctx context.Context, timeout time.Duration, interrupted recovery, work func(intents *bus.Appender) error) error {
	if err := g.lock.take(ctx, timeout); err != nil {
		return err
	}
	defer g.lock.release()

	last, err := g.bus.Last(ctx, g.target.intents())
	if err != nil {
		return err
	}
	intents := g.bus.Appender(g.target.intents(), last.GetSequence())
	if intent := last.GetIntent(); intent != nil {
		what := fmt.Sprintf("an earlier write of %s for %s had been interrupted", text.Count(len(intent.GetWrites()), "file"), intent.GetTask())
		tell := func(notice string) {
			if interrupted.tell != nil {
				interrupted.tell(notice)
			}
		}
		unwanted := slices.ContainsFunc(intent.GetProposals(), func(meant *pb.Proposal) bool {
			return meant.GetState() == applied && slices.Contains(interrupted.rejected, meant.GetId())
		})
		switch err := g.finishIntent(ctx, intents, intent, unwanted); {
		case isRefusal(err):
			tell(what + ", and has now been taken back: " + describe(intent.GetObstacle()))
		case err != nil:
			return fmt.Errorf("%s: %w", what, err)
		case writesAnything(intent):
			tell(what + ", and has now been finished")
		}
	}
	return work(intents)
}

var errFencedLead = errors.New("the asking coordinator no longer holds the task")

// refusal says why an operation was not done, for a person or the lead.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

func isRefusal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}
