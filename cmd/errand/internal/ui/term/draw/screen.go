package draw

import (
	"context"
	"fmt"
	"os"

	tea "charm.land/bubbletea/v2"
)

// The size of a terminal that does not tell its own.
const (
	AssumedWidth  = 80
	AssumedHeight = 24
)

// Interact shows a model on out, with keys from in, until it quits. Signals are the caller's to handle, through ctx.
func Interact(ctx context.Context, model tea.Model, in, out *os.File) error {
	_, err := tea.NewProgram(model, tea.WithInput(in), tea.WithOutput(out), tea.WithContext(ctx),
		tea.WithoutSignalHandler(), tea.WithWindowSize(AssumedWidth, AssumedHeight)).Run()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("draw on the terminal: %w", err)
	}
	return nil
}
