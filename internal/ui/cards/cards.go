// Package cards is the live view of a task in a terminal: a card for each run, and a queue of approvals.
package cards

import (
	"context"
	"errors"
	"fmt"
	"os"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/coordinator/client"
	pb "github.com/errand/errand/proto/errand/v1"
)

// ErrLeft means that the user pressed Ctrl-C before the task ended.
var ErrLeft = errors.New("left before the task ended")

// The size of a terminal that does not tell its own.
const (
	assumedWidth  = 80
	assumedHeight = 24
)

// Run shows a task on out, with keys from in, until it ends or is interrupted.
// It returns the latest report, if there was one, also with an error, and leaves
// the screen as it found it. Signals are the caller's to handle, through ctx.
func Run(ctx context.Context, client *client.Client, task string, in, out *os.File) (*pb.Report, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := newModel(ctx, client, task)
	_, err := tea.NewProgram(m, tea.WithInput(in), tea.WithOutput(out), tea.WithContext(ctx),
		tea.WithoutSignalHandler(), tea.WithWindowSize(assumedWidth, assumedHeight)).Run()
	switch {
	case ctx.Err() != nil:
		return m.report, context.Cause(ctx)
	case err != nil:
		return m.report, fmt.Errorf("draw the cards: %w", err)
	case m.notice.failure: // a refused decision can end the task before anyone has read why
		fmt.Fprintln(out, m.notice.text)
	}
	return m.report, m.err
}
