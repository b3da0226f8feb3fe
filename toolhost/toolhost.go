// Package toolhost is the role that serves a folder, and checkouts of repositories. It reads
// them for runs, turns their edits into drafts, and holds the gate through which
// reviewed proposals reach the disk. It keeps nothing about a run that it cannot
// read again from the log, so it can restart at any time.
//
// A program starts one with [Serve], and may add tools of its own.
package toolhost

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/tracing"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/secretscan"
	"github.com/errand/errand/toolhost/internal/tools/commands"
	"github.com/errand/errand/toolhost/internal/tools/servers"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Config is what a process gives to a toolhost.
type Config struct {
	Bus *bus.Bus
	// Name is what tasks call the workspace, and Dir its folder.
	Name, Dir string
	// Repositories, unless it has no globs, are the remote ones that it checks out for tasks. Dir may then be empty.
	Repositories Repositories
	// Uploads has it serve the folders that people send. Dir may then be empty.
	Uploads bool
	// StateDir holds the workspace's lock, and what the user has trusted and allowed.
	StateDir string
	// User is the user's configuration, read from UserFile. UserDir holds their agents folder. Either path may be empty.
	User              *config.Source
	UserFile, UserDir string
	// Home, unless it is empty, holds the agents and skills that the user has for other tools.
	Home   string
	Getenv func(string) string
	// Ready is called once the toolhost serves.
	Ready  func()
	Log    zerolog.Logger
	Tracer *tracing.Tracer
	// Tools are offered beside errand's own.
	Tools []Tool
	// Shared is set for a cluster's toolhost, which has no shell unless the configuration asks for one.
	Shared bool
	// Allow is added to the configuration's allow-list.
	Allow []string
	// ForDecision is set if the toolhost runs only for one decision of a person's, which may be a rejection.
	// So it leaves an interrupted write to that decision, and starts even if its folder is gone.
	ForDecision bool
}

// closed returns errand's own files, which no tool and no command reaches.
func (c Config) closed() []string {
	return slices.DeleteFunc([]string{c.StateDir, c.UserFile, c.UserDir}, func(path string) bool { return path == "" })
}

// process is what all of a toolhost's workspaces share.
type process struct {
	Config
	// serving ends with the toolhost.
	serving context.Context
	runner  *sandbox.Runner
	// uploaded is set if Dir is the copy of a person's own folder.
	uploaded  bool
	checkouts checkouts

	reload    sync.Mutex
	latest    *settings
	latestErr error
}

// host serves one workspace: the folder, or a task's checkout.
type host struct {
	*process
	name     string
	files    *workspace.Workspace
	target   gate.Target
	gate     *gate.Gate
	commands *commands.Runner
	// folder is the person's own, whose trusted settings and MCP servers hold in its checkouts too. It is nil for a remote repository.
	folder  *host
	servers *servers.Pool
	// checkout is nil for the folder.
	checkout *pb.Checkout
	// hasCommitHooks is set for a checkout of a folder whose repository has them.
	hasCommitHooks bool
	secrets        *secretscan.Scanner
	// resultsBefore has, by name, how each check that has failed in a checkout went without the change.
	resultsBefore sync.Map
	// configured is what the latest settings make of this workspace.
	configured atomic.Pointer[configured]
	runner     *sandbox.Runner
	grants     grants
	drafts     drafts
}

// Run serves until ctx ends.
func Run(ctx context.Context, config Config) error {
	var services errgroup.Group
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p := &process{Config: config, serving: ctx}
	first := p.settings()
	if err := cmp.Or(first.broken, config.Bus.RequireOwner(bus.ToolhostRole)); err != nil {
		return err
	}
	p.runner = config.sandbox(first.File)
	if err := config.Bus.TakeSubmissions(ctx); err != nil { // so that a task has its name while the coordinators are away
		return err
	}
	var starting atomic.Int32
	ready := func() {
		if starting.Add(-1) == 0 {
			config.Ready()
		}
	}
	var chosen []func(context.Context, func()) error
	if config.Dir != "" {
		chosen = append(chosen, p.serveFolder)
	}
	if len(config.Repositories.Globs) > 0 {
		chosen = append(chosen, p.servePublishing, p.takeCheckouts)
	}
	if config.Uploads {
		chosen = append(chosen, p.serveUploads)
	}
	starting.Store(int32(len(chosen)))
	for _, serve := range chosen {
		services.Go(func() error { defer cancel(); return serve(ctx, ready) })
	}
	defer p.checkouts.kept.Wait()
	return services.Wait()
}

// open returns a host with no gate yet. Once ctx has ended, it is to be closed.
func (p *process) open(ctx context.Context, name, dir string, runner *sandbox.Runner) (h *host, err error) {
	h = &host{process: p, name: name, runner: runner}
	h.commands = &commands.Runner{Bus: p.Bus, Workspace: name, Serving: ctx, Sandbox: func() *sandbox.Runner { return h.configure(p.settings()).sandbox }}
	if err := h.checkOwnTools(); err != nil {
		return nil, err
	}
	if h.files, err = workspace.Open(dir, p.closed()...); err != nil {
		return nil, fmt.Errorf("open the workspace: %w", err)
	}
	return h, nil
}

func (h *host) close() {
	h.commands.Wait()
	_ = h.files.Close() // it was only read
}
