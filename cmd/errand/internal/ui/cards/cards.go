// Package cards is the live view of a task in a terminal: a card for each run, and a queue of approvals.
package cards

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	pb "github.com/errand/errand/proto/errand/v1"
)

// ErrLeft means that the user pressed Ctrl-C before the task ended.
var ErrLeft = errors.New("left before the task ended")

// Run shows a task on out, with keys from in, until it ends or is interrupted.
// It returns the latest report, if there was one, also with an error, and leaves
// the screen as it found it. Signals are the caller's to handle, through ctx.
func Run(ctx context.Context, client *client.Client, task string, in, out *os.File) (*pb.Report, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := newModel(ctx, client, task)
	if err := draw.Interact(ctx, m, in, out); err != nil {
		return m.report, err
	}
	if m.notice.failure { // a refused decision can end the task before anyone has read why
		fmt.Fprintln(out, m.notice.text)
	}
	return m.report, m.err
}
