package gate

import (
	"context"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Target is where a gate's changes end up: a folder, a branch or a remote repository.
// An undo is a change like any other, with its two sides swapped.
type Target interface {
	Kind() taskstate.TargetKind
	// Files returns what changes are made against.
	Files() *workspace.Workspace

	// intents is where writes to the target are recorded, and lockFile what every gate of the target locks.
	intents() bus.Subject
	lockFile() string
	// prepare completes an intent before it is recorded. It changes nothing that a person could see.
	prepare(ctx context.Context, intent *pb.Intent) error
	// apply makes a recorded intent's writes, and returns what is in the way, if anything. After a crash it is repeated.
	apply(ctx context.Context, intent *pb.Intent) *pb.Obstacle
	// revert takes back whatever part of an intent was applied. It is repeated too.
	revert(ctx context.Context, intent *pb.Intent) error
}
