package loop

import pb "github.com/errand/errand/proto/errand/v1"

const (
	// bytesPerToken errs on the low side, as code is denser than prose.
	bytesPerToken = 3
	// turnOverhead stands for the role, the id and the template around a turn.
	turnOverhead = 40
	// pixelsPerToken is the side of the square that Claude counts as one. Others count fewer.
	pixelsPerToken = 28
	// clearGrowth is a number of bytes that no tokenizer counts as nothing.
	clearGrowth = 2000
)

const droppedHistory = "the history grew but the server counted no more input tokens, so it may be dropping old messages; " +
	"raise the server's context length, or set --context-window to what it really is"

// tokenEstimator estimates the history's size in tokens from the server's latest count.
type tokenEstimator struct {
	bytes int
	// The server counted this many tokens when the history had this many bytes.
	countedTokens, countedBytes int
	dropping, warned            bool
	// reasoned holds once a reply's reasoning is in the history. Many servers leave
	// that out once a user message follows it, so the next count may fall.
	reasoned, mayFall bool
}

// interrupt notes that a user message follows the replies so far.
func (g *tokenEstimator) interrupt() { g.mayFall = g.reasoned }

func (g *tokenEstimator) replied(reply *pb.Reply) {
	g.calibrate(reply.GetUsage())
	g.reasoned, g.mayFall = g.reasoned || len(reply.GetEcho()) > 0, false
}

func (g *tokenEstimator) calibrate(usage *pb.Usage) {
	tokens := int(usage.GetInputTokens())
	if tokens <= 0 || usage.GetEstimated() {
		return
	}
	if g.countedTokens > 0 && tokens <= g.countedTokens && !g.mayFall {
		// Keep the earlier count: this one cannot be of the whole history.
		g.dropping = g.dropping || g.bytes-g.countedBytes >= clearGrowth
		return
	}
	g.countedTokens, g.countedBytes = tokens, g.bytes
}

// tokens estimates a request, given the bytes of its instructions and tools.
func (g *tokenEstimator) tokens(fixedBytes int) int {
	if g.countedTokens == 0 {
		return (fixedBytes + g.bytes) / bytesPerToken
	}
	return g.countedTokens + (g.bytes-g.countedBytes)/bytesPerToken
}

func (s *State) droppedHistoryWarning() *pb.Event {
	if !s.tokenEstimator.dropping || s.tokenEstimator.warned {
		return nil
	}
	return &pb.Event{Kind: &pb.Event_Notice{Notice: &pb.Notice{Text: droppedHistory, HistoryDropped: true}}}
}

func turnBytes(turn *pb.Turn) int {
	size := turnOverhead + len(told(turn)) + len(turn.GetReply().GetText())
	for _, image := range Images(turn) {
		size += ImageTokens(image) * bytesPerToken
	}
	for _, call := range turn.GetReply().GetCalls() {
		size += turnOverhead + len(call.GetArguments())
	}
	return size
}

// ImageTokens estimates what an image takes of the window.
func ImageTokens(image *pb.Image) int {
	return int(image.GetWidth()/pixelsPerToken+1) * int(image.GetHeight()/pixelsPerToken+1)
}

// told returns what a turn told the model, which is nothing if it is the model's own.
func told(turn *pb.Turn) string {
	if result := turn.GetResult(); result != nil {
		return result.GetOutput()
	}
	return turn.GetUser()
}
