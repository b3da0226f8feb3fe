package gate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// finishFor is how long a toolhost that is leaving goes on with an intent. The next one finishes the rest.
	finishFor = 20 * time.Second
	// recordFor is how long it waits for the log to take or give a result.
	recordFor = 3 * time.Second
)

var errChanged = errors.New("the file changed while it was being written")

// recordIntent returns once an intent would survive a power cut. Otherwise a file could change with no record to undo it by.
func (g *Gate) recordIntent(ctx context.Context, intents *bus.Appender, intent *pb.Intent) error {
	if err := intents.Append(ctx, &pb.Event{Kind: &pb.Event_Intent{Intent: intent}}); err != nil {
		return err
	}
	return g.syncIfWriting(intent)
}

// syncIfWriting leaves out a commit for a remote repository, which is only in the log until it is published.
func (g *Gate) syncIfWriting(intent *pb.Intent) error {
	if !writesAnything(intent) || g.target.Kind() == taskstate.Remote {
		return nil
	}
	return g.bus.Sync()
}

// finishIntent carries a recorded intent out, or takes it back if it is unwanted or any file is
// in the way. It is the same after a crash, since each file's hash shows how far it got.
func (g *Gate) finishIntent(asked context.Context, intents *bus.Appender, intent *pb.Intent, unwanted bool) error {
	ctx, cancel := contexts.Linger(asked, finishFor)
	defer cancel()
	known, err := g.ledgers.across(ctx, tasksOf(intent.GetProposals()))
	if err != nil {
		return err
	}
	// Once a result is on record the files were done with, and whatever they hold now is the user's.
	done := slices.IndexFunc(intent.GetProposals(), func(meant *pb.Proposal) bool {
		return wrote(meant) && known.get(meant.GetId()).GetRevision() >= meant.GetRevision()
	})
	switch {
	case done < 0:
		if err := g.writeAllOrNone(ctx, intents, intent, unwanted); err != nil {
			return err
		}
	case intent.GetObstacle() == nil && !wrote(known.get(intent.GetProposals()[done].GetId())): // the earliest stores recorded no obstacle
		intent.Obstacle = &pb.Obstacle{Path: intent.GetProposals()[done].GetPath(), Cause: "it could not be written"}
	}
	if err := g.record(ctx, statesAfter(intent)); err != nil {
		return err
	}
	if intent.GetObstacle() == nil {
		if err := g.markRewound(ctx, intent.GetRewound()); err != nil {
			return err
		}
	}
	if err := intents.Append(ctx, &pb.Event{Kind: &pb.Event_IntentSettled{IntentSettled: &pb.IntentSettled{}}}); err != nil {
		return err
	}
	if err := g.syncIfWriting(intent); err != nil {
		return err
	}
	if intent.GetObstacle() != nil {
		return refuse("nothing was written: %s", describe(intent.GetObstacle()))
	}
	return nil
}

func describe(obstacle *pb.Obstacle) string {
	if strings.Contains(obstacle.GetCause(), obstacle.GetPath()) {
		return obstacle.GetCause()
	}
	return obstacle.GetPath() + ": " + obstacle.GetCause()
}

// writeAllOrNone sets the intent's obstacle if it leaves none written. An error leaves the intent open.
func (g *Gate) writeAllOrNone(ctx context.Context, intents *bus.Appender, intent *pb.Intent, unwanted bool) error {
	if !writesAnything(intent) {
		return nil
	}
	if intent.GetObstacle() == nil {
		if unwanted && g.target.Kind() == taskstate.Folder { // a commit is never half made, and cannot be taken back
			intent.Obstacle = &pb.Obstacle{Cause: "a part of the change was rejected"}
		} else {
			intent.Obstacle = g.target.apply(ctx, intent)
		}
		if intent.GetObstacle() == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		// On record first, so that whoever finds the revert half done does not write the rest after all.
		if err := g.recordIntent(ctx, intents, intent); err != nil {
			return err
		}
	}
	if err := g.target.revert(ctx, intent); err != nil {
		return fmt.Errorf("a write is half done, and nothing else can be decided until it is taken back. It stopped at %s. Taking it back failed too: %w. "+
			"Mend that, and repeat the command", describe(intent.GetObstacle()), err)
	}
	return nil
}

func wrote(proposal *pb.Proposal) bool {
	return proposal.GetState() == applied || proposal.GetState() == undone
}

// statesAfter returns the states of an intent's proposals once it is finished.
func statesAfter(intent *pb.Intent) (states []*pb.Proposal) {
	obstacle := intent.GetObstacle()
	if obstacle == nil {
		return intent.GetProposals()
	}
	if len(intent.GetRewound()) > 0 { // a rewind changes all or nothing
		return nil
	}
	for _, proposal := range intent.GetProposals() {
		proposal = proto.CloneOf(proposal)
		proposal.Commit = ""
		switch {
		case proposal.GetState() == undone:
			continue
		case proposal.GetState() != applied:
		case proposal.GetPath() == obstacle.GetPath() && obstacle.GetChanged():
			proposal.State, proposal.Reason = conflict, errChanged.Error()
		case obstacle.GetPath() == "":
			proposal.State, proposal.Reason = awaiting, obstacle.GetCause()
		default:
			proposal.State, proposal.Reason = awaiting, "not written, because of "+describe(obstacle)
		}
		states = append(states, proposal)
	}
	return states
}

// record appends each state that the log does not have yet.
func (g *Gate) record(ctx context.Context, states []*pb.Proposal) error {
	known, err := g.ledgers.across(ctx, tasksOf(states))
	if err != nil {
		return err
	}
	store := func(inOrder []*pb.Proposal) error {
		for _, proposal := range inOrder {
			if known.get(proposal.GetId()).GetRevision() >= proposal.GetRevision() {
				continue
			}
			if err := g.appendAfter(ctx, known, proposal); err != nil {
				return err
			}
		}
		return nil
	}
	// New proposals are listed in the log's order, and one file's are undone in the reverse of it. The rest may race.
	// What is undecided goes before what is not, so that no watcher sees a moment in which nothing seems to wait.
	var fresh []*pb.Proposal
	undecided, decided := map[string][]*pb.Proposal{}, map[string][]*pb.Proposal{}
	for _, proposal := range states {
		switch path := proposal.GetPath(); {
		case known.get(proposal.GetId()) == nil:
			fresh = append(fresh, proposal)
		case proposal.GetState() == proposed || proposal.GetState() == awaiting:
			undecided[path] = append(undecided[path], proposal)
		default:
			decided[path] = append(decided[path], proposal)
		}
	}
	for _, round := range [][][]*pb.Proposal{{fresh}, slices.Collect(maps.Values(undecided)), slices.Collect(maps.Values(decided))} {
		if err := forEachParallel(round, store); err != nil {
			return err
		}
	}
	return nil
}

// appendAfter stores a proposal's next state, and fails if the log has moved on from the known state.
func (g *Gate) appendAfter(ctx context.Context, known proposalSet, proposal *pb.Proposal) error {
	journal := g.bus.Appender(bus.Proposal(proposal.GetTask(), proposal.GetId()), known.entries[proposal.GetId()].sequence)
	if err := journal.Append(ctx, &pb.Event{Kind: &pb.Event_Proposal{Proposal: proposal}}); err != nil {
		return fmt.Errorf("record %s: %w", proposal.GetId(), err)
	}
	return nil
}
