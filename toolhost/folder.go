package toolhost

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/secretscan"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// folder serves the person's own folder. If another takes its place, the tasks that were working in the first one
// stop, and new tasks get the new one.
type folder struct {
	*process
	// ctx ends every host.
	ctx context.Context

	mu sync.Mutex
	// hosts has one for each folder that has been at the path, the latest last.
	hosts []*host
}

func (p *process) serveFolder(ctx context.Context, ready func()) error {
	if _, err := os.Stat(p.Dir); errors.Is(err, fs.ErrNotExist) && p.ForDecision {
		return p.serveMissingFolder(ctx, ready)
	}
	ctx, cancel := context.WithCancel(ctx)
	f := &folder{process: p, ctx: ctx}
	defer func() { cancel(); f.close() }()
	h, err := f.openHost()
	if err != nil {
		return err
	}
	if !p.ForDecision {
		if err := h.gate.Recover(ctx, func(notice string) { p.Log.Warn().Msg(notice) }); err != nil {
			return err
		}
	}
	return p.Bus.Serve(ctx, bus.Service{
		Workspace: p.Name, Folder: bus.FolderName(h.files.Dir()), Policy: p.describePolicy, Ready: ready,
		Tool: func(ctx context.Context, request *pb.ToolRequest) (*pb.ToolResult, error) {
			return f.routerFor(request.GetTask()).call(ctx, request)
		},
		Gate: p.guarded(func(ctx context.Context, d decision, request *pb.GateRequest) (*pb.GateResponse, error) {
			if request.GetUpload() != nil {
				return p.receive(ctx, request.GetUpload())
			}
			if request.GetWriter() == 0 { // a person decides on the folder that is there now
				return f.routerFor("").decide(ctx, d, request)
			}
			return f.routerFor(request.GetTask()).decide(ctx, d, request)
		}),
	})
}

// routerFor returns the way to the folder that a task began in.
func (f *folder) routerFor(task string) router {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hosts[len(f.hosts)-1].files.InPlace() != nil {
		_, _ = f.openHost() // if nothing is there now, the earlier host says so
	}
	chosen := f.hosts[len(f.hosts)-1]
	for _, earlier := range f.hosts[:len(f.hosts)-1] {
		if earlier.grants.serves(task) {
			chosen = earlier
		}
	}
	return router{process: f.process, name: f.Name, folder: chosen}
}

func (f *folder) openHost() (*host, error) {
	h, err := f.open(f.ctx, f.Name, f.Dir, f.runner)
	if err != nil {
		return nil, err
	}
	h.folder, h.secrets = h, secretscan.New(f.ctx, f.StateDir)
	h.servers = h.newPool()
	h.target = gate.Folder{Bus: f.Bus, Name: f.Name, Dir: h.files.Dir(), StateDir: f.StateDir, Tree: h.files}
	if h.gate, err = gate.Open(f.ctx, f.Bus, f.Name, h.target, bus.AllProposals); err != nil {
		return nil, errors.Join(err, h.files.Close())
	}
	f.hosts = append(f.hosts, h)
	return h, nil
}

func (f *folder) close() {
	for _, h := range f.hosts {
		h.servers.Close()
		h.close()
	}
}

// serveMissingFolder lets a person reject the proposals of a workspace that has been moved or removed.
func (p *process) serveMissingFolder(ctx context.Context, ready func()) error {
	g, err := gate.Open(ctx, p.Bus, p.Name, gate.Folder{Bus: p.Bus, Name: p.Name, Dir: p.Dir, StateDir: p.StateDir}, bus.AllProposals)
	if err != nil {
		return err
	}
	return p.Bus.Serve(ctx, bus.Service{
		Workspace: p.Name, Ready: ready, Tool: noTools,
		Gate: p.guarded(func(ctx context.Context, d decision, request *pb.GateRequest) (*pb.GateResponse, error) {
			if request.GetReject() == nil {
				return refusal(ctx, workspace.MovedError(p.Dir))
			}
			return g.Decide(ctx, request, gate.Rules{By: d.by})
		}),
	})
}

// inPlace fails if the person's folder, which a branch's checkout also depends on, is no longer at its path.
func (h *host) inPlace() error {
	if h.folder == nil {
		return nil
	}
	return h.folder.files.InPlace()
}
