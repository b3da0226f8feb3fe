package toolhost

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/patch"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// maxDrafts bounds a cache that is only ever a saving.
const maxDrafts = 32

// drafts keeps the large drafts that calls name by their blobs.
type drafts struct {
	mu     sync.Mutex
	byBlob map[[2]string]storedDraft
}

// storedDraft is shared between calls, which only read it.
type storedDraft struct {
	entries loop.Draft
	overlay workspace.Overlay
}

// draftOf returns the draft that a call carries, and the view that it makes of a base. Neither may be changed.
func (h *host) draftOf(ctx context.Context, request *pb.ToolRequest, base workspace.View) (loop.Draft, workspace.View, error) {
	task, changes := request.GetTask(), request.GetDraft()
	stored, err := h.storedDraft(ctx, task, request.GetDraftBlob())
	if err != nil {
		return nil, base, fmt.Errorf("read the draft: %w", err)
	}
	draft, view := stored.entries, workspace.View{Workspace: base.Workspace, Overlay: stored.overlay}
	if len(changes) > 0 {
		draft = maps.Clone(draft)
		draft.Lay(changes...)
	}
	if len(base.Overlay) > 0 || slices.ContainsFunc(changes, func(change *pb.FileChange) bool { return draft[change.GetPath()] == nil }) {
		return draft, tools.Lay(ctx, base, h.Bus, task, slices.Collect(maps.Values(draft))), nil
	} else if len(changes) > 0 {
		view.Overlay = maps.Clone(view.Overlay)
		maps.Copy(view.Overlay, tools.Lay(ctx, base, h.Bus, task, changes).Overlay)
	}
	return draft, view, nil
}

func (h *host) storedDraft(ctx context.Context, task, hash string) (storedDraft, error) {
	d, key := &h.drafts, [2]string{task, hash}
	d.mu.Lock()
	stored, known := d.byBlob[key]
	d.mu.Unlock()
	if known {
		return stored, nil
	}
	stored = (storedDraft{loop.Draft{}, workspace.Overlay{}})
	if hash == "" {
		return stored, nil
	}
	content, err := h.Bus.Blob(ctx, task, hash)
	draft := new(pb.Draft)
	if err == nil {
		err = proto.Unmarshal(content, draft)
	}
	if err != nil {
		return stored, err
	}
	stored.entries.Lay(draft.GetChanges()...)
	for path, change := range stored.entries { // no content is kept, since this outlasts the call
		if patch.IsGitPath(path) {
			continue
		}
		stored.overlay[path] = workspace.Drafted{
			Hash: change.GetHash(), Mode: patch.FileMode(change.GetMode(), 0), Load: func() ([]byte, error) { return h.Bus.Blob(h.serving, task, change.GetHash()) },
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byBlob == nil || len(d.byBlob) >= maxDrafts {
		d.byBlob = map[[2]string]storedDraft{}
	}
	d.byBlob[key] = stored
	return stored, nil
}
