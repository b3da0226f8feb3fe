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

// Census sums finished runs, in any order.
type Census map[tallyKey]*pb.Tally

type tallyKey struct{ workspace, agent, model, version, person string }

func keyOf(tally *pb.Tally) tallyKey {
	row := tally.GetRow()
	return tallyKey{tally.GetWorkspace(), row.GetAgent(), row.GetModel(), row.GetVersion(), row.GetSubmittedBy()}
}

// CensusOf carries on from stored tallies.
func CensusOf(tallies []*pb.Tally) Census {
	c := Census{}
	for _, tally := range tallies {
		c.merge(keyOf(tally), tally)
	}
	return c
}

// Add counts a task's runs under a workspace.
func (c Census) Add(workspace string, task *pb.Report) {
	for _, run := range task.GetRuns() {
		row := &pb.StatsRow{Runs: 1, InputTokens: run.GetInputTokens(), OutputTokens: run.GetOutputTokens(), CachedTokens: run.GetCachedTokens(), CostUsd: run.CostUsd}
		if run.CostUsd == nil && run.GetInputTokens() > 0 {
			row.UnpricedRuns = 1
		}
		// A lead that took a third step with one call had waited for the sub-agent that it started.
		delegated := run.GetId() == ids.Lead(run.GetTask()) && run.GetSteps() > 2
		hollow := map[int64]bool{run.GetEndedAt().AsTime().UnixNano(): run.GetOutcome() == pb.Outcome_OUTCOME_EMPTY || (run.GetToolCalls() == 1 && !delegated)}
		switch run.GetOutcome() {
		case pb.Outcome_OUTCOME_DELIVERED:
			row.Delivered = 1
		case pb.Outcome_OUTCOME_EMPTY:
			row.Empty = 1
		case pb.Outcome_OUTCOME_PARTIAL:
			row.Partial = 1
		case pb.Outcome_OUTCOME_CANCELLED:
			row.Cancelled, hollow = 1, nil // says nothing about the agent
		default:
			row.Failed = 1
		}
		key := tallyKey{workspace, run.GetAgent(), run.GetModel(), run.GetVersion(), task.GetSubmittedBy()}
		c.merge(key, &pb.Tally{Row: row, Steps: map[int32]int32{run.GetSteps(): 1}, Hollow: hollow})
	}
}

func (c Census) merge(key tallyKey, more *pb.Tally) {
	if c[key] == nil {
		c[key] = &pb.Tally{
			Workspace: key.workspace, Row: &pb.StatsRow{Agent: key.agent, Model: key.model, Version: key.version, SubmittedBy: key.person},
			Steps: map[int32]int32{}, Hollow: map[int64]bool{},
		}
	}
	tally, sum, row := c[key], c[key].GetRow(), more.GetRow()
	sum.Runs += row.GetRuns()
	sum.Delivered += row.GetDelivered()
	sum.Empty += row.GetEmpty()
	sum.Partial += row.GetPartial()
	sum.Cancelled += row.GetCancelled()
	sum.Failed += row.GetFailed()
	sum.InputTokens += row.GetInputTokens()
	sum.OutputTokens += row.GetOutputTokens()
	sum.CachedTokens += row.GetCachedTokens()
	sum.UnpricedRuns += row.GetUnpricedRuns()
	if row != nil && row.CostUsd != nil {
		sum.CostUsd = new(sum.GetCostUsd() + row.GetCostUsd())
	}
	for steps, runs := range more.GetSteps() {
		tally.Steps[steps] += runs
	}
	for maps.Copy(tally.Hollow, more.GetHollow()); len(tally.Hollow) > recentRuns; {
		delete(tally.Hollow, slices.Min(slices.Collect(maps.Keys(tally.Hollow))))
	}
}

// Tallies returns them in a fixed order.
func (c Census) Tallies() []*pb.Tally {
	return slices.SortedFunc(maps.Values(c), func(first, second *pb.Tally) int {
		a, b := keyOf(first), keyOf(second)
		return cmp.Or(cmp.Compare(a.person, b.person), cmp.Compare(a.agent, b.agent), cmp.Compare(a.model, b.model), cmp.Compare(a.version, b.version), cmp.Compare(a.workspace, b.workspace))
	})
}

// regroup sums a workspace's tallies, or all, by a part of their keys.
func (c Census) regroup(workspace string, by func(tallyKey) tallyKey) []*pb.Tally {
	groups := Census{}
	for _, tally := range c.Tallies() {
		if workspace == "" || workspace == tally.GetWorkspace() {
			groups.merge(by(keyOf(tally)), tally)
		}
	}
	return groups.Tallies()
}

func rowsOf(tallies []*pb.Tally) (rows []*pb.StatsRow) {
	for _, tally := range tallies {
		row, shorter := tally.GetRow(), int32(0)
		for _, steps := range slices.Sorted(maps.Keys(tally.GetSteps())) {
			row.MaxSteps = steps
			if shorter <= row.GetRuns()/2 {
				row.MedianSteps = steps
			}
			shorter += tally.GetSteps()[steps]
		}
		rows = append(rows, row)
	}
	return rows
}

// Stats returns the sums of a workspace or, if it is empty, of all, and a warning for each agent whose recent runs are mostly hollow.
func (c Census) Stats(workspace string) *pb.Stats {
	stats := &pb.Stats{
		Rows:   rowsOf(c.regroup(workspace, func(k tallyKey) tallyKey { return tallyKey{agent: k.agent, model: k.model, version: k.version} })),
		People: rowsOf(c.regroup(workspace, func(k tallyKey) tallyKey { return tallyKey{person: k.person} })),
	}
	if people := stats.GetPeople(); len(people) == 1 && people[0].GetSubmittedBy() == "" {
		stats.People = nil
	}
	for _, agent := range c.regroup(workspace, func(k tallyKey) tallyKey { return tallyKey{agent: k.agent} }) {
		recent := len(agent.GetHollow())
		maps.DeleteFunc(agent.Hollow, func(_ int64, hollow bool) bool { return !hollow })
		if hollow := len(agent.GetHollow()); recent >= fewestRuns && 2*hollow > recent {
			stats.Warnings = append(stats.Warnings, fmt.Sprintf(
				"%d of the last %d runs of %s ended after one tool call or came back empty: try its model with 'errand doctor'",
				hollow, recent, agent.GetRow().GetAgent()))
		}
	}
	return stats
}
