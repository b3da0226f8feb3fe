package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	pb "github.com/errand/errand/proto/errand/v1"
)

// finishFor is how long a toolhost that is leaving goes on with an intent. The next one settles the rest.
const finishFor = 3 * time.Second

// obstacle is why one file of an intent cannot be written.
type obstacle struct {
	path  string
	cause error
}

func (o *obstacle) Error() string { return fmt.Sprintf("%s: %v", o.path, o.cause) }

var errChanged = errors.New("the file changed while it was being written")

// settle carries a recorded intent out, or takes it back if any file is in the
// way. It is the same after a crash, since each file's hash shows how far it got.
func (g *Gate) settle(asked context.Context, intents *bus.Appender, intent *pb.Intent) error {
	ctx, cancel := contexts.Linger(asked, finishFor)
	defer cancel()

	failure, err := g.writeAll(ctx, intent)
	if err != nil {
		return err
	}
	states := intent.GetProposals()
	if failure != nil {
		states = takenBack(states, failure)
	}
	if err := g.record(ctx, intent.GetTask(), states); err != nil {
		return err
	}
	if err := intents.Append(ctx, &pb.Event{Kind: &pb.Event_IntentSettled{IntentSettled: &pb.IntentSettled{}}}); err != nil {
		return err
	}
	if failure != nil {
		return refuse("nothing was written: %v", failure)
	}
	return nil
}

// writeAll leaves every file written, or else none and says why.
func (g *Gate) writeAll(ctx context.Context, intent *pb.Intent) (*obstacle, error) {
	book, err := g.ledgers.current(ctx, intent.GetTask())
	if err != nil {
		return nil, err
	}
	// Once a result is on record the files were done with, and whatever they hold now is the user's.
	for _, meant := range intent.GetProposals() {
		if recorded := book.get(meant.GetId()); wrote(meant) && recorded.GetRevision() >= meant.GetRevision() {
			if recorded.GetState() == meant.GetState() {
				return nil, nil
			}
			return &obstacle{recorded.GetPath(), errors.New("it could not be written")}, nil
		}
	}
	for _, write := range intent.GetWrites() {
		change := write.GetChange()
		cause := g.move(ctx, intent.GetTask(), write, change.GetBase(), change.GetHash())
		if cause == nil {
			continue
		}
		for _, write := range intent.GetWrites() { // all of them: a crash may have got further
			change := write.GetChange()
			g.files.Abandon(change.GetPath())
			if err := g.move(ctx, intent.GetTask(), write, change.GetHash(), change.GetBase()); ctx.Err() != nil {
				return nil, ctx.Err()
			} else if err != nil && g.holds(change.GetPath(), change.GetHash()) {
				return nil, fmt.Errorf("take back %s: %w", change.GetPath(), err) // the intent stays open, to be tried again
			}
		}
		return &obstacle{change.GetPath(), cause}, ctx.Err()
	}
	return nil, nil
}

// move takes a file from one content to another, unless it is there already.
func (g *Gate) move(ctx context.Context, task string, write *pb.FileWrite, from, to string) error {
	path := write.GetChange().GetPath()
	// The content is fetched first, so that as little as possible comes between the look and the write.
	next, err := g.blob(ctx, task, to, write.GetMode())
	if err != nil {
		return err
	}
	file, err := g.files.Read(path)
	switch current := versionOf(file).hash; {
	case err != nil, current == to:
		return err
	case current != from:
		return errChanged
	case next.Exists:
		return g.files.Write(path, next.Content, next.Mode)
	}
	if err := g.files.Remove(path); err != nil {
		return err
	}
	g.files.RemoveEmptyParents(path) // as git does
	return nil
}

func (g *Gate) holds(path, hash string) bool {
	file, err := g.files.Read(path)
	return err == nil && versionOf(file).hash == hash
}

func wrote(proposal *pb.Proposal) bool {
	return proposal.GetState() == applied || proposal.GetState() == undone
}

// takenBack returns the states of an intent's proposals given that nothing was written.
func takenBack(meant []*pb.Proposal, failure *obstacle) (states []*pb.Proposal) {
	for _, proposal := range meant {
		proposal = proto.CloneOf(proposal)
		switch {
		case proposal.GetState() == undone:
			continue
		case proposal.GetState() != applied:
		case proposal.GetPath() == failure.path && errors.Is(failure.cause, errChanged):
			proposal.State, proposal.Reason = conflict, errChanged.Error()
		default:
			proposal.State, proposal.Reason = awaiting, "not written, because of "+failure.Error()
		}
		states = append(states, proposal)
	}
	return states
}

// record appends each state that the log does not have yet.
func (g *Gate) record(ctx context.Context, task string, states []*pb.Proposal) error {
	if len(states) == 0 {
		return nil
	}
	book, err := g.ledgers.current(ctx, task)
	if err != nil {
		return err
	}
	// What is undecided goes first, so that no watcher sees a moment in which nothing seems to wait.
	states = slices.Clone(states)
	slices.SortStableFunc(states, func(a, b *pb.Proposal) int { return settledRank(a) - settledRank(b) })
	for _, proposal := range states {
		known := book.entries[proposal.GetId()]
		if known.proposal.GetRevision() >= proposal.GetRevision() {
			continue
		}
		journal := g.bus.Appender(bus.Proposal(task, proposal.GetId()), known.sequence)
		if err := journal.Append(ctx, &pb.Event{Kind: &pb.Event_Proposal{Proposal: proposal}}); err != nil {
			return fmt.Errorf("record %s: %w", proposal.GetId(), err)
		}
	}
	return nil
}

func settledRank(proposal *pb.Proposal) int {
	if proposal.GetState() == proposed || proposal.GetState() == awaiting {
		return 0
	}
	return 1
}
