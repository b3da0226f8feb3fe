package loop

import (
	"slices"
	"strings"

	"github.com/errand/errand/internal/text"

	"github.com/errand/errand/internal/agent/tool"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Tally is what a run has done: the part of its state that reports need.
type Tally struct {
	Started  *pb.RunStarted
	Finished *pb.RunFinished
	// Answer is the latest reply that called no tool, or else why the agent gave up.
	Answer string
	Draft  Draft

	Steps, ToolCalls, Compactions, Retries int32
	Spent                                  Spent
	// SucceededCalls counts the tool calls that were no error.
	SucceededCalls int32

	// misfit is why the answer does not fit the task's schema.
	misfit string
	// fatal is why the toolhost says that the run cannot go on.
	fatal string

	// usedTool holds once a call of any tool has succeeded, and looked once one of the toolhost's has.
	usedTool, looked bool
	gaveUp, acted    bool
	// editFailed holds once a call that was to change a file has failed.
	editFailed bool
}

// Apply folds one event in and reports whether it counted. Nothing counts
// before the start or after the end, and a run starts once: so whoever holds a
// run can change neither what is expected of it nor how it ended.
func (t *Tally) Apply(event *pb.Event) bool {
	if t.Started == nil {
		t.Started, t.Draft = event.GetRunStarted(), Draft{}
		t.looked = t.Started.GetAttached()
		t.usedTool = t.looked || t.Started.GetPrevious().GetUsedTool()
		return t.Started != nil
	}
	if t.Finished != nil {
		return false
	}
	switch kind := event.GetKind().(type) {
	case *pb.Event_RunStarted:
		return false
	case *pb.Event_Replied:
		t.Steps++
		t.Spent.AddUsage(kind.Replied.GetUsage())
		if len(kind.Replied.GetCalls()) == 0 {
			t.Answer, t.misfit = kind.Replied.GetText(), kind.Replied.GetMisfit()
			if t.Started.GetOutputSchema() != "" {
				t.Answer = bare(t.Answer)
			}
		}
	case *pb.Event_ToolsRan:
		for _, result := range kind.ToolsRan.GetResults() {
			t.ToolCalls++
			t.count(result)
		}
		t.Draft.Lay(Drafted(kind.ToolsRan.GetResults()...)...)
	case *pb.Event_DraftProposed:
		clear(t.Draft)
	case *pb.Event_Heard:
		if kind.Heard.GetDraftProposed() {
			clear(t.Draft)
		}
	case *pb.Event_Retried:
		t.Retries++
		t.Spent.AddUsage(kind.Retried.GetUsage())
	case *pb.Event_Compacted:
		t.Compactions++
		if t.Started.GetCompact() {
			t.Answer = "The conversation so far is now a summary."
		}
		t.Spent.AddUsage(kind.Compacted.GetUsage())
	case *pb.Event_RunFinished:
		t.Finished = kind.RunFinished
		t.Spent.AddUsage(kind.RunFinished.GetUsage())
	}
	return true
}

// bare is a typed answer without what a model may put around it.
func bare(answer string) string { return text.Unfenced(strings.TrimSpace(answer)) }

func (t *Tally) count(result *pb.ToolResult) {
	switch {
	case result.GetGaveUp() != "":
		t.Answer, t.gaveUp = result.GetGaveUp(), true
	case result.GetFatal() != "":
		t.fatal = result.GetFatal()
	case result.GetFailed():
		t.editFailed = t.editFailed || tool.Edits([]string{result.GetName()})
	default:
		t.SucceededCalls++
		t.acted = t.acted || result.GetActed()
		t.usedTool, t.looked = true, t.looked || !slices.Contains(tool.Delegation, result.GetName())
	}
}

// UsedTool reports whether any tool call has succeeded, in this run or earlier in its conversation.
func (t *Tally) UsedTool() bool { return t.usedTool }

// Looked reports whether the run has used a tool of the toolhost's, as opposed to only directing others.
func (t *Tally) Looked() bool { return t.looked }

// Outcome says whether the run did its work, whatever the model claimed.
func (t *Tally) Outcome() pb.Outcome {
	if t.Finished == nil {
		return pb.Outcome_OUTCOME_UNSPECIFIED
	}
	switch t.Finished.GetReason() {
	case pb.StopReason_STOP_REASON_ANSWERED:
		if t.lacks() != "" || t.Answer == "" || t.misfit != "" {
			return pb.Outcome_OUTCOME_EMPTY
		}
		return pb.Outcome_OUTCOME_DELIVERED
	case pb.StopReason_STOP_REASON_STEP_LIMIT, pb.StopReason_STOP_REASON_TOKEN_LIMIT, pb.StopReason_STOP_REASON_COST_LIMIT,
		pb.StopReason_STOP_REASON_TIME_LIMIT, pb.StopReason_STOP_REASON_LOOPING, pb.StopReason_STOP_REASON_TRUNCATED, pb.StopReason_STOP_REASON_GAVE_UP,
		pb.StopReason_STOP_REASON_CHECK_FAILED:
		return pb.Outcome_OUTCOME_PARTIAL
	case pb.StopReason_STOP_REASON_STOPPED:
		return pb.Outcome_OUTCOME_CANCELLED
	default:
		return pb.Outcome_OUTCOME_FAILED
	}
}

// lacks returns a reminder of what the run is expected to bring and has not, if anything.
func (t *Tally) lacks() string {
	switch {
	case t.Started.GetLead(), t.Started.GetCompact():
		return ""
	case t.owesChange() && len(t.Draft) == 0 && !t.acted:
		return "You have not changed any file: describing a change does not make it. " +
			"Make the edits with your tools now. If no change is needed, answer again and say why; if you cannot make it, call give_up."
	case len(t.Started.GetTools()) > 0 && !t.usedTool:
		return "You have not used any tool successfully, so your answer rests on nothing that you looked at. " +
			"Check with your tools now, then answer again in full."
	}
	return ""
}

// owesChange holds for a run that is expected to change something, and for a follow-up that set out to.
func (t *Tally) owesChange() bool {
	followsUp := t.Started.GetPrevious() != nil
	return t.Started.GetExpects() == pb.Expectation_EXPECTATION_PROPOSALS || followsUp && t.editFailed && tool.Edits(t.Started.GetTools())
}
