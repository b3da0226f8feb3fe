// Package chat is a conversation in the terminal. What is settled goes into the terminal's own
// scrollback; only what is under way, the composer and the status line are drawn again.
package chat

import (
	"context"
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
	// Editor is the command line that edits a file.
	Editor string
	// Notes are shown as they come, since nothing else may write to the terminal.
	Notes <-chan string
}

// Run holds a conversation until the person leaves, and returns its latest turn, if it had one.
func Run(ctx context.Context, options Options, in, out *os.File) (*pb.Report, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := newModel(ctx, options)
	err := draw.Interact(ctx, m, in, out)
	return m.latest(), err
}
