package tui

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const briefBytes = 400

// border is how a card's border is drawn. The selected card's differs without colour too.
type border struct {
	ink                                                      draw.Ink
	across, down, topLeft, topRight, bottomLeft, bottomRight string
}

func (b *board) border(run *pb.Run) border {
	switch {
	case b.isSelected(run.GetId()):
		return border{draw.Cyan, "━", "┃", "┏", "┓", "┗", "┛"}
	case draw.Undelivered(run.GetOutcome()):
		return border{draw.OutcomeInk(run.GetOutcome()), "─", "│", "╭", "╮", "╰", "╯"}
	}
	return border{draw.Faint, "─", "│", "╭", "╮", "╰", "╯"}
}

// card draws a run in height lines, its border included.
func (b *board) card(run *pb.Run, height int) []string {
	f, inner := b.border(run), b.width-4
	remark := remark(run)
	var body []string
	if remark != "" {
		body = firstLines(draw.Hang("  ", remark, inner), max(1, min(previewLines, height-3)), inner)
	}
	body = append(b.narration(run.GetId()).latest(inner, max(0, height-2-len(body))), body...)

	lines := []string{spread(f.ink.On(f.topLeft)+" "+b.title(run), " "+draw.StatusOrOutcome(run.GetStatus(), run.GetOutcome())+" "+f.ink.On(f.topRight), b.width, rule(f.ink, f.across))}
	for _, line := range fill(body, max(0, height-2)) {
		lines = append(lines, f.ink.On(f.down)+" "+draw.Pad(line, inner)+" "+f.ink.On(f.down))
	}
	return append(lines, spread(f.ink.On(f.bottomLeft)+" "+draw.Faint.On(b.runAndWorker(run)), " "+b.figures(run)+" "+f.ink.On(f.bottomRight), b.width, rule(f.ink, f.across)))
}

// row draws a run on one line.
func (b *board) row(run *pb.Run) string {
	doing := cmp.Or(remark(run), b.narration(run.GetId()).doing())
	if run.GetStatus() == pb.Status_STATUS_FINISHED {
		doing = draw.Outcome(run.GetOutcome()) + " " + remark(run)
	}
	_, steps, _ := strings.Cut(text.Count(run.GetSteps(), "step"), " ")
	figures := fmt.Sprintf(" %2d %-5s %5s %5s ", run.GetSteps(), steps, tokens(run), draw.Duration(b.elapsed(run.GetStartedAt(), run.GetEndedAt())))
	titleWidth := b.width * 2 / 5
	return spread("  "+draw.Pad(draw.Clip(b.title(run), titleWidth), titleWidth)+" "+doing, draw.Faint.On(figures), b.width, blanks)
}

func (b *board) title(run *pb.Run) string {
	brief := cmp.Or(run.GetDescription(), b.report.GetPrompt())
	return b.symbol(run) + " " + draw.Bold.On(draw.Line(run.GetAgent())) + " " + draw.Line(text.Brief(brief, briefBytes))
}

func (b *board) symbol(run *pb.Run) string {
	switch {
	case run.GetOutcome() == pb.Outcome_OUTCOME_DELIVERED:
		return draw.Green.On("✓")
	case draw.Undelivered(run.GetOutcome()):
		return draw.OutcomeInk(run.GetOutcome()).On("✗")
	case run.GetStatus() == pb.Status_STATUS_RUNNING:
		return b.spinner()
	}
	return draw.Faint.On("○")
}

func (b *board) spinner() string { return draw.Spinner(b.now) }

// remark says why a run did not deliver, or what it waits for.
func remark(run *pb.Run) string {
	if why := report.Why(run); why != "" {
		return draw.OutcomeInk(run.GetOutcome()).With(draw.Bold).On(draw.Line(why))
	}
	return draw.Yellow.On(draw.Line(run.GetWaiting()))
}

// runAndWorker names a run and its worker. On this machine the process id is enough.
func (b *board) runAndWorker(run *pb.Run) string {
	if run.GetHolder() == "" {
		return draw.Line(run.GetId())
	}
	if pid, local := strings.CutPrefix(run.GetHolder(), b.host+":"); local {
		return draw.Line(run.GetId() + " · pid " + pid)
	}
	return draw.Line(run.GetId() + " on " + run.GetHolder())
}

func (b *board) figures(run *pb.Run) string {
	retries := ""
	if run.GetRetries() > 0 {
		retries = draw.Yellow.On(fmt.Sprintf("%d retried", run.GetRetries()))
	}
	return draw.Dotted(retries, text.Count(run.GetSteps(), "step"), tokens(run)+" tokens", draw.Duration(b.elapsed(run.GetStartedAt(), run.GetEndedAt())))
}

func tokens(run *pb.Run) string { return draw.Amount(run.GetInputTokens() + run.GetOutputTokens()) }

func (b *board) elapsed(from, to *timestamppb.Timestamp) time.Duration {
	switch {
	case from == nil:
		return 0
	case to == nil:
		return b.now.Sub(from.AsTime())
	}
	return to.AsTime().Sub(from.AsTime())
}
