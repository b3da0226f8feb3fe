package taskstate

import (
	"context"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Read folds the events of a subject, which is usually a task's whole log.
func Read(ctx context.Context, b *bus.Bus, task string, subject bus.Subject) (*Fold, error) {
	fold := NewFold(task)
	_, err := b.Read(ctx, subject, 0, func(event *pb.Event) error {
		fold.Apply(event)
		return nil
	})
	return fold, err
}
