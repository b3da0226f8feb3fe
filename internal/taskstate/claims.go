package taskstate

import (
	"fmt"

	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// maxStalls keeps one bad job from killing every process in turn.
	maxStalls = 5
	// maxWaits does so for a job that always has to wait before it does its harm.
	maxWaits = 45
)

// Claims follows who holds a journal.
type Claims struct {
	Latest *pb.Claimed
	// Held is false before the first claim and after a graceful handover.
	Held bool
	// Count leaves out the claims of processes that found they could not serve the run. Those are in Declined.
	Count    int32
	Declined []string
	// Takeovers counts the claims on a holder that had not let go.
	Takeovers int32
	// Seized holds if the latest claim was one.
	Seized bool
	// stalled counts the claims since the latest progress or wait, less those that were handed over.
	stalled int
	// waited counts the claims that a wait has taken out of stalled.
	waited int
	// waiting holds if the holder's last word was that the job is blocked, so that its end says nothing of the job.
	waiting bool
}

// Apply folds in one event of the journal.
func (c *Claims) Apply(event *pb.Event) {
	switch kind := event.GetKind().(type) {
	case *pb.Event_Claimed:
		if kind.Claimed.GetEpoch() > c.Latest.GetEpoch() {
			c.stalled, c.waited = 0, 0
		} else if c.Held && c.waiting && c.waited < maxWaits {
			c.forgiveStalls()
		}
		c.Seized = c.Held
		if c.Seized {
			c.Takeovers++
		}
		c.Latest, c.Held = kind.Claimed, true
		c.Count++
		c.stalled++
	case *pb.Event_Released:
		c.Held = false
		c.excuse()
		if kind.Released.GetUnable() != "" {
			c.Count, c.Declined = c.Count-1, append(c.Declined, kind.Released.GetProcess())
		}
	}
	if advances(event) {
		c.progress()
	}
	c.waiting = event.GetNotice().GetWaiting()
}

// progress notes that the job is getting somewhere. A poisoned job stays poisoned: its previous holder may already have acted on that.
func (c *Claims) progress() {
	if c.stalled < maxStalls {
		c.stalled, c.waited = 0, 0
	}
}

// advances holds for an event that no successor has to bring about again.
func advances(event *pb.Event) bool {
	switch event.GetKind().(type) {
	case *pb.Event_TaskOpened, *pb.Event_Scripted, *pb.Event_RunStarted, *pb.Event_Replied, *pb.Event_ToolsRan, *pb.Event_RunFinished:
		return true
	}
	return false
}

// forgiveStalls follows a holder that only waited. Those before it may have died before they could say that they waited too.
func (c *Claims) forgiveStalls() {
	forgiven := 1
	if c.stalled < maxStalls {
		forgiven = min(max(c.stalled, 1), maxWaits-c.waited)
	}
	c.waited, c.stalled = c.waited+forgiven, max(0, c.stalled-forgiven)
}

func (c *Claims) excuse() { c.stalled = max(0, c.stalled-1) }

// Poisoned returns why the latest claimant must fail the job instead of running it, if it must.
func (c *Claims) Poisoned() error {
	if c.stalled < maxStalls {
		return nil
	}
	return fmt.Errorf("it was claimed %d times with no progress between: it may be crashing the processes that take it, so see their logs", c.stalled+c.waited)
}
