package loop

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// NoLimit lets a run go on until the model stops calling tools.
const NoLimit = -1

// maxSentBack is how often an answer that does not fit the schema is asked for again.
const maxSentBack = 2

// maxMendings is how often an answer on which a required check fails is sent back.
const maxMendings = 3

var errNoPolicy = errors.New("the run was started without a stop policy: set its step and token limits, to NoLimit if there is none")

// judge applies the stop policy between steps. It returns the run's end, a word
// of warning for the model, or nil to go on.
func (s *State) judge(halt pb.StopReason) *pb.Event {
	steps, tokens := s.Started.GetMaxSteps(), s.Started.GetMaxTokens()
	if steps == 0 || tokens == 0 {
		return Fail(errNoPolicy) // a forgotten field must not choose when runs end
	}
	limit := halt
	switch reached := s.budget().Reached(s.Spent); {
	case reached != 0:
		limit = reached
	case steps > 0 && s.Steps >= steps:
		limit = pb.StopReason_STOP_REASON_STEP_LIMIT
	}
	switch {
	case s.Answered && s.lacks() != "" && !s.reminded && limit == 0:
		return hear(&pb.Heard{Speaker: pb.Speaker_SPEAKER_REMINDER, Text: s.lacks()})
	case s.Answered && s.misfit != "" && s.sentBack < maxSentBack && limit == 0:
		return hear(&pb.Heard{Speaker: pb.Speaker_SPEAKER_MISFIT, Text: fmt.Sprintf(
			"Your answer does not fit the schema: %s. Answer again in full, with the JSON alone.", s.misfit)})
	case s.Answered && s.misfit != "":
		return Finish(&pb.RunFinished{Reason: pb.StopReason_STOP_REASON_ANSWERED, Error: "the answer does not fit the schema: " + s.misfit})
	case s.Answered:
		return finish(pb.StopReason_STOP_REASON_ANSWERED)
	case limit != 0:
		return finish(limit)
	case s.repeats.cycles(stopRounds, stopSteps) && s.repeats.warned:
		return finish(pb.StopReason_STOP_REASON_LOOPING)
	case s.repeats.cycles(warnRounds, warnSteps) && !s.repeats.warned:
		return hear(&pb.Heard{Speaker: pb.Speaker_SPEAKER_LOOP_WARNING, Text: loopWarning})
	}
	return nil
}

// judgeChecks returns what follows an answer on which a required check fails, or nil if none does.
func (s *State) judgeChecks(result *pb.ToolResult) *pb.Event {
	switch {
	case !result.GetFailed():
		return nil
	case s.mendings < maxMendings:
		return hear(&pb.Heard{Speaker: pb.Speaker_SPEAKER_CHECK, Text: "The work is not done. " + result.GetOutput() +
			"\nYour changes are still in place. Mend the cause and answer again, or give up and say why. Do not weaken the check."})
	}
	return Finish(&pb.RunFinished{Reason: pb.StopReason_STOP_REASON_CHECK_FAILED, Error: text.Gist(result.GetOutput())})
}

const loopWarning = "You are repeating the same tool calls and getting the same results. Do something different, or answer with what you have. " +
	"If you go on repeating them, this run will be stopped."

// A cycle of up to longestCycle steps earns a warning, then a stop, once it has
// filled that many rounds and that many steps.
const (
	longestCycle          = 5
	warnRounds, warnSteps = 2, 3
	stopRounds, stopSteps = 3, 6
)

// repeats remembers the latest steps by their calls and results. Polling, or a flaky test, gives new results and so is no loop.
type repeats struct {
	steps []uint64
	// warned holds for as long as the cycle that was warned of goes on.
	warned bool
}

var stepSeed = maphash.MakeSeed()

func (r *repeats) add(calls []*pb.ToolCall, results []*pb.ToolResult) {
	if !slices.ContainsFunc(results, func(result *pb.ToolResult) bool { return !result.GetWaited() }) {
		return
	}
	sum := new(maphash.Hash)
	sum.SetSeed(stepSeed)
	for _, call := range calls {
		io.WriteString(sum, call.GetName())
		io.WriteString(sum, call.GetArguments())
	}
	for _, result := range results {
		// An action or a spawn gets a new id each time, which does not make repeating it useful.
		if !result.GetActed() && result.GetName() != tool.SpawnAgent {
			io.WriteString(sum, result.GetOutput())
		}
	}
	r.steps = append(r.steps[max(0, len(r.steps)-longestCycle*stopRounds):], sum.Sum64())
	r.warned = r.warned && r.cycles(warnRounds, warnSteps)
}

// cycles reports whether the latest steps are a cycle of at least so many rounds and steps.
func (r *repeats) cycles(rounds, steps int) bool {
	for period := 1; period <= longestCycle; period++ {
		span := max(period*rounds, steps)
		if span > len(r.steps) {
			break
		}
		if tail := r.steps[len(r.steps)-span:]; slices.Equal(tail[period:], tail[:span-period]) {
			return true
		}
	}
	return false
}
