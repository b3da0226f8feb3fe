package coordinator

import (
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// needsPerson reports whether the task must not end yet, because someone is watching who has yet to decide.
func (t *task) needsPerson(fold *taskstate.Fold) bool {
	return t.request.GetAttended() && !fold.Unattended && fold.Own.Stop != pb.StopReason_STOP_REASON_STOPPED &&
		slices.ContainsFunc(fold.Proposals(), func(proposal *pb.Proposal) bool {
			return taskstate.AwaitsApproval(proposal) || taskstate.Running(proposal)
		})
}

// awaitPerson stops the clock until the person has decided on everything, or until other holds.
func (t *task) awaitPerson(ctx context.Context, other func(*taskstate.Fold) bool) error {
	if !read(t, t.needsPerson) {
		return nil
	}
	t.update(func() { t.awaitsPerson = true })
	defer t.update(func() { t.awaitsPerson = false })
	over := func(fold *taskstate.Fold) bool { return !t.needsPerson(fold) || other(fold) }
	acting := func(fold *taskstate.Fold) bool { return slices.ContainsFunc(fold.Proposals(), taskstate.Running) }
	unannounced := func(fold *taskstate.Fold) bool { return !fold.AwaitsPerson && !over(fold) } // any later notice takes its place
	for {
		if read(t, unannounced) {
			if err := t.journal.Notify(ctx, &pb.Notice{Text: "waiting for approval", Waiting: true, ForPerson: true}); err != nil {
				return err
			}
		}
		if err := t.await(ctx, func(fold *taskstate.Fold) bool { return over(fold) || acting(fold) }); err != nil || read(t, over) {
			return err
		}
		brief, cancel := context.WithTimeout(ctx, askAfterActionEvery)
		err := t.await(brief, func(fold *taskstate.Fold) bool { return over(fold) || !acting(fold) })
		cancel()
		if err != nil { // whoever ran it may have died, which the gate finds out with any request
			if err := t.accept(ctx, &pb.Decision{Hold: true}); err != nil {
				return err
			}
		}
	}
}

const askAfterActionEvery = 5 * time.Second
