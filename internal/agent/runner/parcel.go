package runner

import (
	"context"
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxInline is how many entries of a draft travel with each call.
const maxInline = 64

// parcel gets a draft to the toolhost. A large one is stored once as a blob, and each
// call carries only what has changed since, so that a call's size does not grow with it.
type parcel struct {
	// bus is nil if the toolhost takes no blob.
	bus  *bus.Bus
	task string

	blob   string
	stored loop.Draft
}

// packed is a draft as a ToolRequest carries it.
type packed struct {
	blob    string
	changes []*pb.FileChange
	empty   bool
}

func (p *parcel) pack(ctx context.Context, draft loop.Draft) (packed, error) {
	if len(draft) <= maxInline || p.bus == nil {
		return packed{changes: draft.Changes(), empty: len(draft) == 0}, nil
	}
	if since := p.since(draft); len(since) <= maxInline {
		return packed{blob: p.blob, changes: since}, nil
	}
	content, err := proto.Marshal(&pb.Draft{Changes: draft.Changes()})
	if err != nil {
		return packed{}, err
	}
	blob, err := p.bus.PutBlob(ctx, p.task, content)
	if err == nil {
		p.blob, p.stored = blob, maps.Clone(draft)
	}
	return packed{blob: blob}, err
}

// since returns what to lay on the stored draft to get this one.
func (p *parcel) since(draft loop.Draft) (changes []*pb.FileChange) {
	for path, change := range draft {
		if p.stored[path] != change {
			changes = append(changes, change)
		}
	}
	for path := range p.stored {
		if draft[path] == nil {
			changes = append(changes, &pb.FileChange{Path: path})
		}
	}
	return changes
}
