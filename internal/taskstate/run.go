package taskstate

import (
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/tool"
	pb "github.com/errand/errand/proto/errand/v1"
)

// RunState is what the log says of one journal.
type RunState struct {
	ID string
	loop.Tally
	Claims Claims
	// Last is the sequence of the journal's latest event.
	Last uint64
	// Stop is the latest stop in its inbox.
	Stop pb.StopReason
	// Waiting says why it is blocked.
	Waiting string

	// Idle holds while its latest step answered, or asked to wait.
	Idle  bool
	Model string
	// ContextTokens is what its history took of ContextWindow at the latest step.
	ContextTokens int64
	ContextWindow int32
	// Read has the sequence of the latest read of each file.
	Read map[string]uint64
	// HeardAt is the sequence at which the lead heard its result.
	HeardAt                      uint64
	QueuedAt, StartedAt, EndedAt time.Time

	// AnsweredBefore has, for each message that it has heard, the answer that it had just given, if any.
	AnsweredBefore []string
	// Reservation is the run's request for its next model call, until that is paid for.
	Reservation *pb.Quote

	// steers are the messages in its inbox, of which it has heard those up to heardUpTo.
	steers    []*pb.Event
	heardUpTo uint64
	// reservationReplies has the answer to each reservation, by its id.
	reservationReplies map[uint64]*pb.Funding
	granted            bool
	// createdAt is the sequence of its first event, and changedAt that of its latest edit or action.
	createdAt, changedAt uint64
	// toolsRanAt is the sequence at which its latest calls ended.
	toolsRanAt    uint64
	stoppedByLead bool
	// answered holds from an answer until the next reply or message.
	answered bool
}

// ReservationReply returns the answer to the run's reservation, or nil.
func (r *RunState) ReservationReply() *pb.Funding { return r.reservationReplies[r.Reservation.GetId()] }

// beyondCoordinator holds for a run that its coordinator can only wait for.
func (r *RunState) beyondCoordinator() bool { return r.Waiting != "" || r.Claims.Held }

// Unheard returns the messages that wait for the run, or that it never heard.
func (r *RunState) Unheard() (messages []string) {
	for _, event := range r.steers {
		if event.GetSequence() > r.heardUpTo {
			messages = append(messages, event.GetSteer().GetText())
		}
	}
	return messages
}

// CreatedAt returns the sequence of the run's first event.
func (r *RunState) CreatedAt() uint64 { return r.createdAt }

// Heard reports whether the lead has been told how the run ended.
func (r *RunState) Heard() bool { return r.HeardAt > 0 }

func (r *RunState) observe(event *pb.Event) {
	if event.GetDraftProposed() == nil {
		r.Idle = (event.GetReplied() != nil && len(event.GetReplied().GetCalls()) == 0) ||
			slices.ContainsFunc(event.GetToolsRan().GetResults(), (*pb.ToolResult).GetWaited)
	}
	switch kind := event.GetKind().(type) {
	case *pb.Event_Quote:
		r.Reservation = kind.Quote
	case *pb.Event_Replied, *pb.Event_Compacted, *pb.Event_Released:
		if usage := event.GetReplied().GetUsage(); event.GetReleased() == nil {
			r.ContextTokens = usage.GetInputTokens() + usage.GetOutputTokens()
		}
		if reply := event.GetReplied(); reply != nil {
			r.answered = len(reply.GetCalls()) == 0
		}
		r.Reservation = nil
	case *pb.Event_Heard:
		if kind.Heard.GetSpeaker() == pb.Speaker_SPEAKER_STEER {
			r.noteAnswerBeforeMessage()
		}
		r.heardUpTo = max(r.heardUpTo, kind.Heard.GetInboxSequence())
	case *pb.Event_Retried:
		r.Reservation = nil
		if kind.Retried.GetDelay().AsDuration() > 0 {
			r.Waiting = "trying the model again, after: " + kind.Retried.GetCause()
		}
	case *pb.Event_RunStarted:
		r.QueuedAt, r.createdAt = event.GetTime().AsTime(), event.GetSequence()
	case *pb.Event_Claimed:
		if r.StartedAt.IsZero() {
			r.StartedAt = event.GetTime().AsTime()
		}
		r.Reservation = nil
	case *pb.Event_ModelChosen:
		r.Model, r.ContextWindow = kind.ModelChosen.GetId(), kind.ModelChosen.GetContextWindow()
	case *pb.Event_Notice:
		if kind.Notice.GetWaiting() {
			r.Waiting = kind.Notice.GetText()
		}
	case *pb.Event_ToolsRan:
		r.toolsRanAt = event.GetSequence()
		for _, result := range kind.ToolsRan.GetResults() {
			if result.GetName() == tool.ReadFile && result.GetSeen() != nil {
				r.Read[result.GetSeen().GetPath()] = event.GetSequence()
			}
			if result.GetActed() || len(loop.Drafted(result)) > 0 {
				r.changedAt = event.GetSequence()
			}
		}
	case *pb.Event_RunFinished:
		r.Reservation, r.EndedAt = nil, event.GetTime().AsTime()
	}
}

func (r *RunState) noteAnswerBeforeMessage() {
	answer := ""
	if r.answered {
		answer = r.Answer
	}
	r.AnsweredBefore, r.answered = append(r.AnsweredBefore, answer), false
}

// steeredBytes keeps a message's attachments, which come first, out of every report.
const steeredBytes = 1000

// Steered returns the ends of the messages that the run has heard.
func (r *RunState) Steered() (heard []string) {
	for _, steer := range r.steers[:len(r.steers)-len(r.Unheard())] {
		said := steer.GetSteer().GetText()
		heard = append(heard, strings.ToValidUTF8(said[max(0, len(said)-steeredBytes):], ""))
	}
	return heard
}
