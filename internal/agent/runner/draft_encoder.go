package runner

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxInline is how many entries of a draft travel with each call.
const maxInline = 64

// draftEncoder gets a draft to the toolhost. A large one is stored once as a blob, and each
// call carries only what has changed since, so that a call's size does not grow with it.
type draftEncoder struct {
	bus  *bus.Bus
	task string

	blob string
	// since has the changes that were made after the blob was stored.
	since map[string]*pb.FileChange
}

// encodedDraft is a draft as a ToolRequest carries it.
type encodedDraft struct {
	blob    string
	changes []*pb.FileChange
	empty   bool
}

// note is told of every change to the draft, but for its being emptied.
func (p *draftEncoder) note(changes []*pb.FileChange) {
	for _, change := range changes {
		if p.blob != "" {
			p.since[change.GetPath()] = change
		}
	}
}

// encode returns the draft as it is after some results of a step.
func (p *draftEncoder) encode(ctx context.Context, before loop.Draft, results []*pb.ToolResult) (encodedDraft, error) {
	if p.blob != "" && len(before) > maxInline && len(p.since) <= maxInline {
		return encodedDraft{blob: p.blob, changes: slices.Collect(maps.Values(p.since))}, nil
	}
	draft := maps.Clone(before)
	draft.Lay(loop.Drafted(results...)...)
	p.blob = ""
	if len(draft) <= maxInline {
		return encodedDraft{changes: draft.Changes(), empty: len(draft) == 0}, nil
	}
	content, err := proto.Marshal(&pb.Draft{Changes: draft.Changes()})
	if err != nil {
		return encodedDraft{}, err
	}
	p.blob, err = p.bus.PutBlob(ctx, p.task, content)
	p.since = map[string]*pb.FileChange{}
	return encodedDraft{blob: p.blob}, err
}
