package loop

import (
	"fmt"

	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// unaffordable returns the run's end if what is left of a budget would not cover the next call.
// That is taken to have the history as it is now, and a reply as long as the latest.
func (l *Loop) unaffordable() *pb.Event {
	state := l.State
	spent, latest := state.Spent, state.Latest
	if l.Team != nil {
		spent = l.Team.Spent()
	}
	next := &pb.Usage{InputTokens: int64(state.gauge.tokens(l.fixedBytes())), OutputTokens: latest.GetOutputTokens()}
	// A provider that caches will read the previous request from there, unless a compaction rewrites it.
	if latest.GetCachedTokens()+latest.GetCacheWriteTokens() > 0 && state.compactedInRow == 0 && !l.nearlyFull() {
		next.CachedTokens = min(latest.GetInputTokens(), next.GetInputTokens())
	}
	if limit, needed := state.Started.GetMaxTokens(), next.GetInputTokens()+next.GetOutputTokens(); limit > 0 && spent.Tokens()+needed > limit {
		return Finish(&pb.RunFinished{Reason: pb.StopReason_STOP_REASON_TOKEN_LIMIT, Error: fmt.Sprintf(
			"the task reached its token limit: the next call would take about %d, and %d are left", needed, max(0, limit-spent.Tokens()))})
	}
	if limit := state.Started.GetMaxCostUsd(); limit > 0 && spent.Dollars()+l.Price(next) > limit {
		return Finish(&pb.RunFinished{Reason: pb.StopReason_STOP_REASON_COST_LIMIT, Error: fmt.Sprintf(
			"the task reached its cost limit: the next call would take %s, and %s is left", text.Dollars(l.Price(next)), text.Dollars(max(0, limit-spent.Dollars())))})
	}
	return nil
}

// Opening estimates the tokens of a run's first call.
func Opening(started *pb.RunStarted) int64 {
	size := len(started.GetInstructions()) + len(started.GetPrompt())
	for _, spec := range started.GetToolSpecs() {
		size += turnOverhead + len(spec.GetDescription()) + len(spec.GetSchema())
	}
	return int64(size / bytesPerToken)
}
