package loop

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Shares of the window, in percent. What compactAt leaves is for the reply.
const (
	compactAt       = 80
	compactTo       = 60
	summaryShare    = 15
	transcriptShare = 60
	portionShare    = 20
)

const (
	// maxCompactionsInRow bounds the tries at a window that the server will not state.
	maxCompactionsInRow = 4
	// minClip keeps enough of a result for the model to see what it was.
	minClip     = 400
	clipMarker  = "\n[Cut to fit the context window. Ask for a smaller part.]"
	imageMarker = "\n[The image is left out to fit the context window. Look at fewer in one step.]"
)

//go:embed summary.md
var summaryInstructions string

func (l *Loop) window() int {
	return min(l.Window, cmp.Or(l.State.learnedWindow, l.Window))
}

func (l *Loop) fixedBytes() int {
	size := len(l.State.Started.GetInstructions())
	for _, tool := range l.Tools {
		size += turnOverhead + len(tool.Description) + len(tool.Schema)
	}
	return size
}

func (l *Loop) nearlyFull() bool {
	return l.State.compactedInRow == 0 && l.State.tokenEstimator.tokens(l.fixedBytes()) > l.window()*compactAt/100
}

// onlyCompact is all that a run does which was started to make room.
func (l *Loop) onlyCompact() (*pb.Event, error) {
	if l.State.Compactions == 0 {
		if event, err := l.compact(l.call, l.window(), nil); event != nil || err != nil {
			return event, err
		}
	}
	return finish(pb.StopReason_STOP_REASON_ANSWERED), nil
}

// shrink answers an overflow error, which shows that the window is smaller than was thought.
func (l *Loop) shrink(ctx context.Context, overflow *ModelError) (*pb.Event, error) {
	// Whatever window the server states, it has just refused a request of this estimated size.
	window := min(l.window(), l.State.tokenEstimator.tokens(l.fixedBytes())*9/10)
	window = min(window, cmp.Or(overflow.Window, window))
	if l.State.compactedInRow < maxCompactionsInRow {
		event, err := l.compact(ctx, window, overflow.Usage)
		if compacted := event.GetCompacted(); compacted != nil {
			compacted.ContextWindow = int32(window)
		}
		if event != nil || err != nil {
			return event, err
		}
	}
	return fail(&ModelError{Usage: overflow.Usage, Message: "the instructions, the prompt and the latest step alone exceed the " +
		"model's context window; shorten the prompt or use a model with a larger window: " + overflow.Message}), nil
}

// compact cuts between whole steps. It returns nil if there is nothing to cut;
// any other event also records paid, the usage of the call that made it necessary.
func (l *Loop) compact(ctx context.Context, window int, paid *pb.Usage) (*pb.Event, error) {
	state := l.State
	older, kept := state.splitAtLatestStep()
	compacted := &pb.Compacted{Summary: state.summary, KeptTurns: int32(len(kept))}
	var spent Spent
	spent.AddUsage(paid)
	if len(older) > 0 {
		summary, err := l.summarise(ctx, older, window, &spent)
		if failure, failed := errors.AsType[*ModelError](err); failed {
			return l.giveUpOn(&ModelError{Kind: failure.Kind, Message: failure.Message, Usage: spent.usage()})
		} else if err != nil {
			return nil, err
		}
		compacted.Summary = text.Clip(summary, share(window, summaryShare)) + l.restate()
	}
	compacted.Usage = spent.usage()

	room := share(window, compactTo) - l.fixedBytes() - turnBytes(state.prompt) - len(compacted.GetSummary())
	var outputs []string
	pictured := false
	for _, turn := range kept {
		room -= turnBytes(turn) - len(told(turn))
		outputs, pictured = append(outputs, told(turn)), pictured || len(Images(turn)) > 0
	}
	clip := max(minClip, fairShare(outputs, room))
	if (pictured && room < 0) || slices.ContainsFunc(outputs, func(output string) bool { return len(output) > clip+len(clipMarker) }) {
		compacted.ClipBytes = int32(clip)
	} else if len(older) == 0 {
		return nil, nil
	}
	return &pb.Event{Kind: &pb.Event_Compacted{Compacted: compacted}}, nil
}

// splitAtLatestStep returns the turns that a summary would replace, and those that stay.
func (s *State) splitAtLatestStep() (older, kept []*pb.Turn) {
	cut := s.recent
	for i := len(s.History) - 1; i >= s.recent; i-- {
		if s.History[i].GetReply() != nil {
			cut = i
			break
		}
	}
	if cut == s.recent && s.History[0] == s.prompt {
		return nil, s.History[cut:] // only the prompt and an earlier summary come before
	}
	return s.History[:cut], s.History[cut:]
}

// summarise asks with the turns as plain text and no tools, so that the request
// can be cut to any size and suits every provider.
func (l *Loop) summarise(ctx context.Context, turns []*pb.Turn, window int, spent *Spent) (string, error) {
	budget := share(window, transcriptShare)
	for attempt := 1; ; attempt++ {
		record := transcript(turns, budget)
		expected := &pb.Usage{InputTokens: int64((len(summaryInstructions) + len(record)) / bytesPerToken)}
		summary, err := l.Model.Complete(ctx, Request{
			Instructions: summaryInstructions,
			History:      []*pb.Turn{userTurn(record)},
			Bulk:         l.State.Started.GetBulk(),
			Reserve:      l.reserver(ctx, expected),
			Retried:      l.retrier(ctx),
			Wanted:       l.wanted,
		})
		failure, failed := errors.AsType[*ModelError](err)
		if !failed {
			spent.AddUsage(summary.GetUsage())
			return summary.GetText(), err
		}
		spent.AddUsage(failure.Usage)
		switch {
		case failure.Kind == nil, errors.Is(err, ErrUnserved):
			return "", err
		case errors.Is(err, ErrOverflow) && attempt < maxCompactionsInRow:
			budget /= 2
		default: // a model that cannot summarise may still work from an abridged record
			return transcript(turns, share(window, summaryShare)), nil
		}
	}
}

func transcript(turns []*pb.Turn, budget int) string {
	entries := make([]string, len(turns))
	for i, turn := range turns {
		switch kind := turn.GetKind().(type) {
		case *pb.Turn_User:
			entries[i] = "Told: " + kind.User
		case *pb.Turn_Result:
			entries[i] = "Result: " + kind.Result.GetOutput()
		case *pb.Turn_Reply:
			entry := []string{"Agent:"}
			for _, call := range kind.Reply.GetCalls() {
				entry = append(entry, call.GetName(), call.GetArguments())
			}
			entries[i] = strings.Join(append(entry, kind.Reply.GetText()), " ")
		}
	}
	// What the agent was told, earlier summaries included, cannot be read again: it has first call on the room.
	var messages, steps []string
	for i, turn := range turns {
		if turn.GetUser() != "" {
			messages = append(messages, entries[i])
		} else {
			steps = append(steps, entries[i])
		}
	}
	messageClip := fairShare(messages, budget/2)
	for _, message := range messages {
		budget -= min(len(message), messageClip)
	}
	stepClip := fairShare(steps, budget-2*len(entries))
	for i, turn := range turns {
		if turn.GetUser() != "" {
			entries[i] = text.Clip(entries[i], messageClip)
		} else {
			entries[i] = text.Clip(entries[i], stepClip)
		}
	}
	return strings.Join(entries, "\n\n")
}

// maxRestatedPaths keeps a codemod's draft from filling the room that was just made.
const maxRestatedPaths = 100

func (l *Loop) restate() (restated string) {
	if draft := l.State.Draft; len(draft) > 0 {
		restated = "\n\nYour draft already changes these files: " + text.List(slices.Sorted(maps.Keys(draft)), maxRestatedPaths)
	}
	room := Portion(l.window())
	for _, guidance := range slices.Backward(l.State.guidance) {
		if len(guidance.GetText()) <= room {
			restated, room = restated+"\n\n"+guidance.GetText(), room-len(guidance.GetText())
		} else {
			restated += "\n\nThere is no room to repeat the instructions of " + guidance.GetSource() + ". They still hold: read them again when you need them."
		}
	}
	if l.Team != nil {
		restated += "\n\n" + l.Team.Restate()
	}
	return strings.TrimRight(restated, "\n")
}

func (s *State) applyCompacted(compacted *pb.Compacted) {
	kept := s.History[len(s.History)-min(len(s.History), max(0, int(compacted.GetKeptTurns()))):]
	s.History, s.summary = nil, compacted.GetSummary()
	s.tokenEstimator = tokenEstimator{warned: s.tokenEstimator.warned}
	s.learnedWindow = cmp.Or(int(compacted.GetContextWindow()), s.learnedWindow)
	s.compactedInRow++

	s.add(s.prompt)
	if s.summary != "" {
		s.add(userTurn("Your earlier steps were replaced by this summary, to make room.\n\n" + s.summary))
	}
	s.recent = len(s.History)
	for _, turn := range kept {
		s.add(clipped(turn, int(compacted.GetClipBytes())))
	}
}

// clipped always returns a new turn, which tells a Model that the history was rewritten.
func clipped(turn *pb.Turn, limit int) *pb.Turn {
	cut := text.Clip(told(turn), limit) + clipMarker
	switch {
	case limit > 0 && len(Images(turn)) > 0:
		cut = text.Clip(told(turn), limit) + imageMarker
	case limit <= 0 || len(told(turn)) <= limit+len(clipMarker):
		return &pb.Turn{Kind: turn.GetKind(), Images: turn.GetImages()}
	}
	if turn.GetResult() == nil {
		return userTurn(cut)
	}
	result := proto.CloneOf(turn.GetResult())
	result.Output, result.Images = cut, nil
	return &pb.Turn{Kind: &pb.Turn_Result{Result: result}}
}

// Portion returns how many bytes a model with this window can be told at once, without a compaction cutting them.
func Portion(window int) int { return share(window, portionShare) }

// share returns a percentage of a window, in bytes.
func share(window, percent int) int { return window * bytesPerToken * percent / 100 }

// fairShare returns the greatest length to which texts can be cut so that together they fit a budget.
func fairShare(texts []string, budget int) int {
	byLength := slices.SortedFunc(slices.Values(texts), func(a, b string) int { return len(a) - len(b) })
	left := max(0, budget)
	for i, shortest := range byLength {
		if each := left / (len(texts) - i); len(shortest) > each {
			return each
		}
		left -= len(shortest)
	}
	return max(0, budget)
}
