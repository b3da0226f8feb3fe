package toolhost

import (
	"context"
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxDrafts bounds a cache that is only ever a saving.
const maxDrafts = 32

// drafts keeps the large drafts that calls name by their blobs.
type drafts struct {
	mu     sync.Mutex
	byBlob map[[2]string]*pb.Draft
}

// of returns the draft that a call carries, by path.
func (d *drafts) of(ctx context.Context, b *bus.Bus, request *pb.ToolRequest) (map[string]*pb.FileChange, error) {
	draft := loop.Draft{}
	if hash := request.GetDraftBlob(); hash != "" {
		stored, err := d.load(ctx, b, request.GetTask(), hash)
		if err != nil {
			return nil, fmt.Errorf("read the draft: %w", err)
		}
		draft.Lay(stored.GetChanges()...)
	}
	draft.Lay(request.GetDraft()...)
	return draft, nil
}

func (d *drafts) load(ctx context.Context, b *bus.Bus, task, hash string) (*pb.Draft, error) {
	key := [2]string{task, hash}
	d.mu.Lock()
	draft := d.byBlob[key]
	d.mu.Unlock()
	if draft != nil {
		return draft, nil
	}
	content, err := b.Blob(ctx, task, hash)
	if err != nil {
		return nil, err
	}
	draft = new(pb.Draft)
	if err := proto.Unmarshal(content, draft); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byBlob == nil || len(d.byBlob) >= maxDrafts {
		d.byBlob = map[[2]string]*pb.Draft{}
	}
	d.byBlob[key] = draft
	return draft, nil
}
