package toolhost

import (
	"context"
	"fmt"
	"sync"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxGrants bounds a cache that is only ever a saving.
const maxGrants = 16_384

// runAccess is what a run may do: its grant, under the policy at its first call or since the user's configuration last changed.
type runAccess struct {
	grant  *pb.Grant
	policy *policy
}

type grants struct {
	mu sync.Mutex
	// known has each task's, by run.
	known map[string]map[string]runAccess
}

// serves reports whether a run of the task has had access.
func (g *grants) serves(task string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.known[task] != nil
}

// access reads a run's grant from the log, where only a coordinator can have put it.
func (h *host) access(ctx context.Context, task, run string) (runAccess, error) {
	h.grants.mu.Lock()
	found, known := h.grants.known[task][run]
	h.grants.mu.Unlock()
	if known && found.policy.settings == h.settings() {
		return found, nil
	}

	event, err := h.Bus.Last(ctx, bus.Grant(task, run))
	if err != nil {
		return runAccess{}, err
	}
	found.grant = event.GetGrant()
	if found.grant.GetWorkspace() != h.name {
		return runAccess{}, fmt.Errorf("the run has no grant for workspace %s", h.name)
	}
	found.policy = h.loadPolicy()
	if found.policy.broken != nil {
		return found, nil // look again once it may be mended
	}
	found.policy.files = found.policy.files.Denying(found.grant.GetDenyRead())

	h.grants.mu.Lock()
	defer h.grants.mu.Unlock()
	if h.grants.known == nil || len(h.grants.known) >= maxGrants {
		h.grants.known = map[string]map[string]runAccess{}
	}
	if h.grants.known[task] == nil {
		h.grants.known[task] = map[string]runAccess{}
	}
	h.grants.known[task][run] = found
	return found, nil
}
