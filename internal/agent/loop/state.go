package loop

import (
	"slices"

	pb "github.com/errand/errand/proto/errand/v1"
)

// State is the fold of a run's events. Its zero value is a run not yet started.
type State struct {
	Tally
	History []*pb.Turn
	// Pending are the calls of the latest reply, until their results are recorded.
	Pending []*pb.ToolCall
	// Answered holds from a reply that called no tool until the run hears something.
	Answered bool
	// Waiting holds from a step that asked to wait for sub-agents until the run hears something.
	Waiting bool
	// InboxSequence is how far the inbox has been read.
	InboxSequence uint64

	seen     map[string]*pb.FileVersion
	reminded bool
	// sentBack counts the answers that were returned for not fitting the schema, and mendings those returned for a check.
	sentBack, mendings int
	// guidance is the folders' instructions and the skills that the run has been told, in order.
	guidance []*pb.Guidance
	// unreadNews is the bytes of news since the latest reply.
	unreadNews     int
	repeats        repeats
	tokenEstimator tokenEstimator
	// latest is the usage of the latest reply.
	latest *pb.Usage

	prompt  *pb.Turn
	summary string
	// recent is where the turns that follow the prompt and the summary begin.
	recent int
	// learnedWindow is what overflow errors have shown the window to be.
	learnedWindow int
	// compactedInRow counts compactions since the latest step.
	compactedInRow int
}

// Apply folds one event in.
func (s *State) Apply(event *pb.Event) {
	if !s.Tally.Apply(event) {
		return
	}
	switch kind := event.GetKind().(type) {
	case *pb.Event_RunStarted:
		s.seen, s.prompt = map[string]*pb.FileVersion{}, userTurn(kind.RunStarted.GetPrompt())
		s.prompt.Images = kind.RunStarted.GetImages()
		s.add(s.prompt)
		s.recent = len(s.History)
		s.Inherit(kind.RunStarted.GetHistory())
	case *pb.Event_Heard:
		s.applyHeard(kind.Heard)
	case *pb.Event_Replied:
		s.tokenEstimator.replied(kind.Replied)
		s.latest = kind.Replied.GetUsage()
		s.add(&pb.Turn{Kind: &pb.Turn_Reply{Reply: kind.Replied}})
		s.Pending, s.Answered = kind.Replied.GetCalls(), len(kind.Replied.GetCalls()) == 0
		s.compactedInRow, s.unreadNews, s.Waiting = 0, 0, false
	case *pb.Event_Retried:
		s.tokenEstimator.interrupt() // the next attempt may end with a hint
	case *pb.Event_ToolsRan:
		s.repeats.add(s.Pending, kind.ToolsRan.GetResults())
		s.Pending, s.Waiting = nil, slices.ContainsFunc(kind.ToolsRan.GetResults(), (*pb.ToolResult).GetWaited)
		for _, result := range kind.ToolsRan.GetResults() {
			s.add(&pb.Turn{Kind: &pb.Turn_Result{Result: result}})
			s.guidance = append(s.guidance, result.GetGuidance()...)
			if seen := result.GetSeen(); seen != nil {
				s.seen[seen.GetPath()] = seen
			}
		}
	case *pb.Event_Compacted:
		s.applyCompacted(kind.Compacted)
	case *pb.Event_Notice:
		s.tokenEstimator.warned = s.tokenEstimator.warned || kind.Notice.GetHistoryDropped()
	}
}

// Inherit puts the conversation's earlier turns before the run's own, unless a compaction has replaced them.
func (s *State) Inherit(earlier []*pb.Turn) {
	var guidance []*pb.Guidance
	size := 0
	for _, turn := range earlier {
		guidance = append(guidance, turn.GetResult().GetGuidance()...)
		size += turnBytes(turn)
	}
	s.guidance = append(guidance, s.guidance...)
	if s.Compactions > 0 {
		return
	}
	s.History, s.recent = slices.Concat(earlier, s.History), s.recent+len(earlier)
	s.tokenEstimator.bytes += size
	s.tokenEstimator.countedBytes += size // the server's count has included them
}

func (s *State) applyHeard(heard *pb.Heard) {
	s.add(userTurn(heard.GetText()))
	s.tokenEstimator.interrupt()
	s.Answered, s.Waiting = false, false
	s.InboxSequence = max(s.InboxSequence, heard.GetInboxSequence())
	switch heard.GetSpeaker() {
	case pb.Speaker_SPEAKER_NEWS:
		s.unreadNews += len(heard.GetText())
	case pb.Speaker_SPEAKER_REMINDER:
		s.reminded = true
	case pb.Speaker_SPEAKER_MISFIT:
		s.sentBack++
	case pb.Speaker_SPEAKER_CHECK:
		s.mendings++
	case pb.Speaker_SPEAKER_LOOP_WARNING:
		s.repeats.warned = true
	case pb.Speaker_SPEAKER_STEER:
		s.repeats = repeats{}
	}
}

func (s *State) add(turns ...*pb.Turn) {
	s.History = append(s.History, turns...)
	for _, turn := range turns {
		s.tokenEstimator.bytes += turnBytes(turn)
	}
}

// Seen returns the file versions that the run knows, those of later results last.
func (s *State) Seen(later ...*pb.ToolResult) []*pb.FileVersion {
	seen := make([]*pb.FileVersion, 0, len(s.seen))
	for _, version := range s.seen {
		seen = append(seen, version)
	}
	for _, result := range later {
		if result.GetSeen() != nil {
			seen = append(seen, result.GetSeen())
		}
	}
	return seen
}

// Guided returns the sources of the guidance that the run has been told.
func (s *State) Guided() (sources []string) {
	for _, guidance := range s.guidance {
		sources = append(sources, guidance.GetSource())
	}
	return sources
}

// WholeSteps returns the history without a last reply whose calls never ran,
// which no provider would take.
func (s *State) WholeSteps() []*pb.Turn {
	if len(s.Pending) > 0 {
		return slices.Clip(s.History[:len(s.History)-1])
	}
	return slices.Clip(s.History)
}

func userTurn(text string) *pb.Turn {
	return &pb.Turn{Kind: &pb.Turn_User{User: text}}
}
