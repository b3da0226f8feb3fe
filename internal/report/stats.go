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

// Census sums finished runs by agent, model and errand version, and by who submitted them. Its zero value is empty.
type Census struct {
	groups, people groups
	// hollow has, for each agent's recent runs, whether it was empty or ended after one tool call.
	hollow map[string][]bool
}

type groups map[groupKey]*group

type groupKey struct{ agent, model, version, person string }

type group struct {
	row   *pb.StatsRow
	steps []int32
}

// Add counts a task's runs. Tasks must come oldest first.
func (c *Census) Add(task *pb.Report) {
	if c.groups == nil {
		c.groups, c.people, c.hollow = groups{}, groups{}, map[string][]bool{}
	}
	for _, run := range task.GetRuns() {
		c.groups.add(groupKey{agent: run.GetAgent(), model: run.GetModel(), version: run.GetVersion()}, run)
		c.people.add(groupKey{person: task.GetSubmittedBy()}, run)
		if run.GetOutcome() == pb.Outcome_OUTCOME_CANCELLED { // says nothing about the agent
			continue
		}
		// A lead that took a third step with one call had waited for the sub-agent that it started.
		delegated := run.GetId() == ids.Lead(run.GetTask()) && run.GetSteps() > 2
		recent := append(c.hollow[run.GetAgent()], run.GetOutcome() == pb.Outcome_OUTCOME_EMPTY || (run.GetToolCalls() == 1 && !delegated))
		c.hollow[run.GetAgent()] = recent[max(0, len(recent)-recentRuns):]
	}
}

func (g groups) add(key groupKey, run *pb.Run) {
	if g[key] == nil {
		g[key] = &group{row: &pb.StatsRow{Agent: key.agent, Model: key.model, Version: key.version, SubmittedBy: key.person}}
	}
	row := g[key].row
	g[key].steps = append(g[key].steps, run.GetSteps())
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
	default:
		row.Failed++
	}
}

func (g groups) rows() (rows []*pb.StatsRow) {
	for _, group := range g {
		slices.Sort(group.steps)
		group.row.MedianSteps, group.row.MaxSteps = group.steps[len(group.steps)/2], slices.Max(group.steps)
		rows = append(rows, group.row)
	}
	slices.SortFunc(rows, func(a, b *pb.StatsRow) int {
		return cmp.Or(cmp.Compare(a.GetSubmittedBy(), b.GetSubmittedBy()),
			cmp.Compare(a.GetAgent(), b.GetAgent()), cmp.Compare(a.GetModel(), b.GetModel()), cmp.Compare(a.GetVersion(), b.GetVersion()))
	})
	return rows
}

// Stats returns the sums, and a warning for each agent whose recent runs are mostly hollow.
func (c *Census) Stats() *pb.Stats {
	stats := &pb.Stats{Rows: c.groups.rows(), People: c.people.rows()}
	if people := stats.GetPeople(); len(people) == 1 && people[0].GetSubmittedBy() == "" {
		stats.People = nil
	}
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
