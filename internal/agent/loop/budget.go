package loop

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// DefaultMaxTokens is the budget of a task that sets none. It only stops a runaway.
const DefaultMaxTokens = 20_000_000

// Budget bounds a task's tokens and dollars, each where it is above zero.
type Budget struct {
	Tokens  int64
	Dollars float64
}

// Reached returns the limit that is spent, or zero.
func (b Budget) Reached(spent Spent) pb.StopReason {
	switch {
	case b.Tokens > 0 && spent.Tokens() >= b.Tokens:
		return pb.StopReason_STOP_REASON_TOKEN_LIMIT
	case b.Dollars > 0 && spent.Dollars() >= b.Dollars:
		return pb.StopReason_STOP_REASON_COST_LIMIT
	}
	return 0
}

// Refuse returns how a run ends whose next call would not fit beside what is spent, or nil.
func (b Budget) Refuse(spent Spent, next *pb.Usage) *pb.RunFinished {
	switch needed := next.GetInputTokens() + next.GetOutputTokens(); {
	case b.Tokens > 0 && spent.Tokens()+needed > b.Tokens:
		return &pb.RunFinished{Reason: pb.StopReason_STOP_REASON_TOKEN_LIMIT, Error: fmt.Sprintf(
			"the next call would pass the task's token limit: it would take about %d, and %d are left", needed, max(0, b.Tokens-spent.Tokens()))}
	case b.Dollars > 0 && spent.Dollars()+next.GetCostUsd() > b.Dollars:
		return &pb.RunFinished{Reason: pb.StopReason_STOP_REASON_COST_LIMIT, Error: fmt.Sprintf(
			"the next call would pass the task's cost limit: it would take %s, and %s is left", text.Dollars(next.GetCostUsd()), text.Dollars(max(0, b.Dollars-spent.Dollars())))}
	}
	return nil
}

func (s *State) budget() Budget { return Budget{s.Started.GetMaxTokens(), s.Started.GetMaxCostUsd()} }

// unaffordableError ends a run as its budget says.
type unaffordableError struct{ *pb.RunFinished }

func (e unaffordableError) Error() string { return e.GetError() }

// nextCall expects the history as it is now, and a reply as long as the latest.
func (l *Loop) nextCall() *pb.Usage {
	state, latest := l.State, l.State.latest
	next := &pb.Usage{InputTokens: int64(state.tokenEstimator.tokens(l.fixedBytes())), OutputTokens: latest.GetOutputTokens()}
	// A provider that caches will read the previous request from there, unless a compaction has rewritten it.
	if latest.GetCachedTokens()+latest.GetCacheWriteTokens() > 0 && state.compactedInRow == 0 {
		next.CachedTokens = min(latest.GetInputTokens(), next.GetInputTokens())
	}
	if latest.GetCacheWriteTokens() > 0 {
		next.CacheWriteTokens = next.GetInputTokens() - next.GetCachedTokens()
	}
	return next
}

// Remaining returns how many more output tokens, each at a price, the budget covers beside what is spent and a call.
func (b Budget) Remaining(spent Spent, call *pb.Usage, tokenUSD float64) int64 {
	spare := int64(math.MaxInt32)
	if b.Tokens > 0 {
		spare = min(spare, b.Tokens-spent.Tokens()-call.GetInputTokens()-call.GetOutputTokens())
	}
	if b.Dollars > 0 && tokenUSD > 0 {
		spare = int64(min(float64(spare), (b.Dollars-spent.Dollars()-call.GetCostUsd())/tokenUSD))
	}
	return max(0, spare)
}

// shortestReply is the lowest output limit that every API takes.
const shortestReply = 16

// reserver returns a Request.Reserve for a call that is expected to have this usage.
// Each attempt reserves anew, so that a run holds nothing of a shared budget while it waits to retry.
func (l *Loop) reserver(ctx context.Context, expected *pb.Usage) func(*pb.Usage) (int, error) {
	return func(discarded *pb.Usage) (int, error) {
		return l.reserve(ctx, proto.CloneOf(cmp.Or(discarded, expected)))
	}
}

// reserve returns once a call with this usage fits the budget, with the limit of its reply. A metered
// run asks the coordinator, which alone knows what the runs beside it have spent and are spending.
func (l *Loop) reserve(ctx context.Context, next *pb.Usage) (replyLimit int, err error) {
	next.OutputTokens = max(next.GetOutputTokens(), shortestReply)
	var tokenUSD float64
	if l.Price != nil {
		next.CostUsd, tokenUSD = new(l.Price(next)), l.Price(&pb.Usage{OutputTokens: 1})
	}
	budget := l.State.budget()
	refusal, spare := budget.Refuse(l.State.Spent, next), budget.Remaining(l.State.Spent, next, tokenUSD)
	if refusal == nil && l.State.Started.GetMetered() {
		quote := &pb.Quote{Id: rand.Uint64(), Usage: next, OutputTokenUsd: tokenUSD}
		if err := l.record(ctx, &pb.Event{Kind: &pb.Event_Quote{Quote: quote}}); err != nil {
			return 0, err
		}
		funding, err := l.awaitReservation(ctx, quote.GetId())
		if err != nil {
			return 0, err
		}
		refusal, spare = funding.GetRefusal(), min(spare, funding.GetExtraOutputTokens())
	}
	if refusal != nil {
		return 0, unaffordableError{refusal}
	}
	// The window is a limit already, and some servers refuse one that does not fit in it.
	if limit, room := next.GetOutputTokens()+spare, int64(l.window())-next.GetInputTokens(); limit < room {
		return int(limit), nil
	}
	return 0, nil
}

// reservationNoticeAfter is how long a run waits for its reservation before it says so.
const reservationNoticeAfter = 2 * time.Second

func (l *Loop) awaitReservation(ctx context.Context, quote uint64) (*pb.Funding, error) {
	brief, cancel := context.WithTimeout(l.wanted, reservationNoticeAfter)
	defer cancel()
	if funding, err := l.AwaitReservation(brief, quote); err == nil || l.wanted.Err() != nil {
		return funding, err
	}
	if err := l.noteWait(ctx, "waiting for a coordinator to fit its next call into the budget"); err != nil {
		return nil, err
	}
	return l.AwaitReservation(l.wanted, quote)
}
