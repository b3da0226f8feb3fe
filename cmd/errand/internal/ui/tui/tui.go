// Package tui is errand's terminal program. [Converse] holds a conversation, whose finished output goes into
// the terminal's own scrollback. [Watch] shows a single turn full-screen, as a dashboard of cards.
package tui

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Options are what a conversation is given.
type Options struct {
	Client *client.Client
	// Template has the settings of each turn.
	Template *pb.Task
	// Continue is the task to carry on from, or empty. Its model stays unless ModelChosen is set.
	Continue    string
	ModelChosen bool
	// Models lists those to choose from beside the present one, and CheckModel says why one cannot be used.
	Models     func(ctx context.Context, present string) ([]string, error)
	CheckModel func(name string) error
	// Files lists those that @ completes, and Attach reads one.
	Files  func(context.Context) ([]string, error)
	Attach func(name string) (*pb.Attachment, error)
	// Notes are shown as they come, since nothing else may write to the terminal.
	Notes <-chan string
}

// Converse holds a conversation until the person leaves, and returns its latest turn, if it had one.
func Converse(ctx context.Context, options Options, in, out *os.File) (*pb.Report, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := newModel(ctx, options)
	err := draw.Interact(ctx, m, in, out)
	return m.latest(), err
}

// ErrLeft means that the person pressed Ctrl-C before the task ended.
var ErrLeft = errors.New("left before the task ended")

// Watch shows a task until it ends or is interrupted, and leaves the screen as it found it.
// It returns the latest report also with an error. Signals are the caller's to handle, through ctx.
func Watch(ctx context.Context, client *client.Client, task string, in, out *os.File) (*pb.Report, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := newWatcher(ctx, client, task)
	if err := draw.Interact(ctx, m, in, out); err != nil {
		return m.latest(), err
	}
	if m.notice.failure { // a refused decision can end the task before anyone has read why
		fmt.Fprintln(out, m.notice.text)
	}
	return m.latest(), m.dashboard.err
}
