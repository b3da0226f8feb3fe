package gate

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// CheckResults are the required checks as run on a group of proposals.
type CheckResults struct {
	Checks []*pb.Check
	// Current reports whether the workspace's other files are still as the checks saw them.
	Current func() bool
}

// maxCheckRuns is how often one request has the checks run while other files keep changing under them.
const maxCheckRuns = 3

// checkRuns is what one request knows of the required checks, from one transaction to the next.
type checkRuns struct {
	// results has the latest, by the fingerprint of the group, and outdated counts those that other changes overtook.
	results  map[string]CheckResults
	outdated int
	// held is the weight that the request holds of the gate's semaphore.
	held int64
}

// run has the checks run on a group. A request that was overtaken has the workspace to itself until it has
// written, since tasks that check and write side by side would otherwise keep outdating each other's results.
func (c *checkRuns) run(ctx context.Context, g *Gate, rules Rules, group change.Change) (err error) {
	c.release(g)
	weight := int64(1)
	if c.outdated > 0 {
		weight = wholeWorkspace
	}
	if err := g.checking.Acquire(ctx, weight); err != nil {
		return err
	}
	c.held = weight
	if c.results == nil {
		c.results = map[string]CheckResults{}
	}
	c.results[group.Fingerprint()], err = rules.Check(ctx, group)
	return err
}

const wholeWorkspace = math.MaxInt32

func (c *checkRuns) release(g *Gate) {
	g.checking.Release(c.held)
	c.held = 0
}

// checksOn returns the required checks' results on a group. If it has none that hold, it returns nil and asks for them to be run.
// With keepFailure, a failure that is on record for just this group is kept. A recorded pass never is: other files may have changed.
func (t *transaction) checksOn(group change.Change, keepFailure bool) []*pb.Check {
	results, ran := t.checks.results[group.Fingerprint()]
	switch {
	case !ran && keepFailure && t.failedOn(group):
		return group[0].GetChecks()
	case !ran:
	case slices.ContainsFunc(results.Checks, taskstate.Failed) || results.Current():
		return results.Checks
	default:
		t.checks.outdated++
		if t.checks.outdated == maxCheckRuns {
			return unfinished(results.Checks)
		}
	}
	t.unchecked = group
	return nil
}

// failedOn reports whether the record has a check that ran on exactly this group, and failed.
func (t *transaction) failedOn(group change.Change) bool {
	recorded := group[0].GetChecks()
	if !slices.ContainsFunc(recorded, func(check *pb.Check) bool { return check.GetState() == pb.CheckState_CHECK_STATE_FAILED }) {
		return false
	}
	checked := t.proposals.where(func(other *pb.Proposal) bool {
		return other.GetState() != applied && slices.Contains(t.proposals.entries[other.GetId()].checked, recorded[0].GetId())
	})
	return checked.Fingerprint() == group.Fingerprint()
}

// unfinished returns passes as what they are once the files have changed under them.
func unfinished(passed []*pb.Check) (checks []*pb.Check) {
	for _, check := range passed {
		checks = append(checks, &pb.Check{
			Name: check.GetName(), State: pb.CheckState_CHECK_STATE_STOPPED,
			Output: "Other files kept changing while it ran. If a program writes to the workspace, have git ignore what it writes.",
		})
	}
	return checks
}

// copiesWithOutput keeps a change to thousands of files from storing a check's output as often.
const copiesWithOutput = 50

// copyFor returns the checks as the proposal at a position of their group records them.
func copyFor(position int, checks []*pb.Check) []*pb.Check {
	if position < copiesWithOutput {
		return checks
	}
	brief := slices.Clone(checks)
	for i, check := range brief {
		brief[i] = &pb.Check{Id: check.GetId(), Name: check.GetName(), State: check.GetState()}
	}
	return brief
}

// failures names the checks that did not pass, or is empty.
func failures(checks []*pb.Check) string {
	var failed []string
	for _, check := range checks {
		if taskstate.Failed(check) {
			failed = append(failed, "required check "+check.GetName()+" "+report.CheckState(check.GetState()))
		}
	}
	return strings.Join(failed, ", ")
}
