package term

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Batch shows the progress of many tasks. It is safe for concurrent use.
type Batch struct {
	footer
	total   int
	started time.Time

	outcomes draw.Tally
	ended    int
	// undecided counts the tasks that left a proposal waiting.
	undecided int
}

// Batch starts the display of a number of tasks, with a progress bar if Err is a terminal.
func (p *Printer) Batch(total int) *Batch {
	b := &Batch{total: total, started: time.Now(), outcomes: draw.Tally{}}
	b.start(p, func() []string {
		return []string{fmt.Sprintf("%s  %s  %s", bar(b.ended, b.total), draw.Duration(time.Since(b.started)), b.outcomes)}
	})
	return b
}

// Watch returns a watcher for the task on a line of the batch's file. It tells of retries and notices only.
func (b *Batch) Watch(line int) func(*pb.Update) error {
	prefix := fmt.Sprintf("line %d ", line)
	return func(update *pb.Update) error {
		lines := progress(update, prefix, func(kind pb.LineKind) bool {
			return kind == pb.LineKind_LINE_KIND_RETRY || kind == pb.LineKind_LINE_KIND_NOTICE
		})
		if len(lines) > 0 {
			b.above(true, func() { b.printer.err(lines...) })
		}
		return nil
	}
}

// Finished counts a task and, if show is set, prints its outcome and answer on Out.
func (b *Batch) Finished(line int, task *pb.Report, show bool) {
	b.mu.Lock()
	if task.GetOutcome() != pb.Outcome_OUTCOME_UNSPECIFIED {
		b.ended++
		b.outcomes[task.GetOutcome()]++
	}
	if slices.ContainsFunc(task.GetProposals(), taskstate.Undecided) {
		b.undecided++
	}
	b.mu.Unlock()
	if !show {
		return
	}
	lines := []string{fmt.Sprintf("line %d: %s %s", line, draw.StatusOrOutcome(task.GetStatus(), task.GetOutcome()), draw.Line(task.GetId()))}
	if reason := draw.Line(report.WhyTask(task)); reason != "" {
		lines[0] += ": " + reason
	}
	if tested := draw.Tested(task); tested != "" {
		lines[0] += " (" + tested + ")"
	}
	for _, answer := range b.printer.outScreen.answer(task.GetAnswer(), len(gap)) {
		lines = append(lines, gap+answer) // indented, so that no answer can pose as another task's outcome
	}
	b.Pause(func() { b.printer.out(lines...) })
}

// Pause calls write, which may write whole lines to Out, with the bar and other writers out of the way.
func (b *Batch) Pause(write func()) { b.above(b.printer.outScreen.terminal(), write) }

// Close removes the bar and prints the totals on Err.
func (b *Batch) Close() {
	b.stop()
	b.mu.Lock()
	defer b.mu.Unlock()
	totals := []string{b.outcomes.String(), fmt.Sprintf("%d unfinished", b.total-b.ended)}
	switch b.ended {
	case b.total:
		totals = totals[:1]
	case 0:
		totals = totals[1:]
	}
	headline := text.Count(b.total, "task") + " in " + draw.Duration(time.Since(b.started)) + ": " + strings.Join(totals, ", ")
	b.printer.err(strings.TrimSuffix(headline, ": "))
	if b.undecided > 0 {
		b.printer.err(text.Count(b.undecided, "task") + " left proposals to decide on: " + draw.Bold.On("errand proposals"))
	}
}
