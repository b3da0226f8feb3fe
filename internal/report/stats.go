package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

// An agent is judged on its latest runs, once it has a few.
const (
	recentRuns = 20
	fewestRuns = 3
)

// Census sums finished runs by agent, model and errand version. Its zero value is empty.
type Census struct {
	groups map[[3]string]*group
	// hollow has, for each agent's recent runs, whether it was empty or ended after one tool call.
	hollow map[string][]bool
}

type group struct {
	row   *pb.StatsRow
	steps []int32
}

// Add counts a run. Runs must come oldest first.
func (c *Census) Add(run *pb.Run) {
	if c.groups == nil {
		c.groups, c.hollow = map[[3]string]*group{}, map[string][]bool{}
	}
	key := [3]string{run.GetAgent(), run.GetModel(), run.GetVersion()}
	if c.groups[key] == nil {
		c.groups[key] = &group{row: &pb.StatsRow{Agent: key[0], Model: key[1], Version: key[2]}}
	}
	row := c.groups[key].row
	c.groups[key].steps = append(c.groups[key].steps, run.GetSteps())
	row.Runs++
	row.InputTokens += run.GetInputTokens()
	row.OutputTokens += run.GetOutputTokens()
	row.CachedTokens += run.GetCachedTokens()
	if run.CostUsd != nil {
		row.CostUsd = new(row.GetCostUsd() + run.GetCostUsd())
	} else if run.GetInputTokens() > 0 {
		row.UnpricedRuns++
	}
	switch run.GetOutcome() {
	case pb.Outcome_OUTCOME_DELIVERED:
		row.Delivered++
	case pb.Outcome_OUTCOME_EMPTY:
		row.Empty++
	case pb.Outcome_OUTCOME_PARTIAL:
		row.Partial++
	case pb.Outcome_OUTCOME_CANCELLED:
		row.Cancelled++
		return // says nothing about the agent
	default:
		row.Failed++
	}
	// A lead that took a third step with one call had waited for the sub-agent that it started.
	delegated := run.GetId() == ids.Lead(run.GetTask()) && run.GetSteps() > 2
	recent := c.hollow[run.GetAgent()]
	recent = append(recent, run.GetOutcome() == pb.Outcome_OUTCOME_EMPTY || (run.GetToolCalls() == 1 && !delegated))
	c.hollow[run.GetAgent()] = recent[max(0, len(recent)-recentRuns):]
}

// Stats returns the sums, and a warning for each agent whose recent runs are mostly hollow.
func (c *Census) Stats() *pb.Stats {
	stats := new(pb.Stats)
	for _, group := range c.groups {
		slices.Sort(group.steps)
		group.row.MedianSteps, group.row.MaxSteps = group.steps[len(group.steps)/2], slices.Max(group.steps)
		stats.Rows = append(stats.Rows, group.row)
	}
	slices.SortFunc(stats.Rows, func(a, b *pb.StatsRow) int {
		return cmp.Or(cmp.Compare(a.GetAgent(), b.GetAgent()), cmp.Compare(a.GetModel(), b.GetModel()), cmp.Compare(a.GetVersion(), b.GetVersion()))
	})
	for _, agent := range slices.Sorted(maps.Keys(c.hollow)) {
		recent, hollow := c.hollow[agent], 0
		for _, isHollow := range recent {
			if isHollow {
				hollow++
			}
		}
		if len(recent) >= fewestRuns && 2*hollow > len(recent) {
			stats.Warnings = append(stats.Warnings, fmt.Sprintf(
				"%d of the last %d runs of %s ended after one tool call or came back empty: try its model with 'errand doctor'",
				hollow, len(recent), agent))
		}
	}
	return stats
}
