// Package toolhost is the role that serves one workspace. It reads the workspace
// for runs, turns their edits into drafts, and holds the gate through which
// reviewed proposals reach the disk. It keeps nothing about a run that it cannot
// read again from the log, so it can restart at any time.
//
// A program starts one with [Serve], and may add tools of its own.
package toolhost

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/commands"

	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/gate"
	"github.com/errand/errand/toolhost/internal/tools/servers"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Config is what a process gives to a toolhost.
type Config struct {
	Bus *bus.Bus
	// Name is what tasks call the workspace, and Dir its folder.
	Name, Dir string
	// StateDir holds the workspace's lock, and what the user has trusted and allowed.
	StateDir string
	// User is the user's configuration, read from UserFile. UserDir holds their agents folder. Either path may be empty.
	User              *config.File
	UserFile, UserDir string
	// Home, unless it is empty, holds the agents and skills that the user has for other tools.
	Home   string
	Getenv func(string) string
	// Ready is called once the toolhost serves.
	Ready func()
	Log   zerolog.Logger
	// Tools are offered beside errand's own.
	Tools []Tool
	// Shared is set for a cluster's toolhost, which has no shell unless the configuration asks for one.
	Shared bool
}

// closed returns errand's own files, which no tool and no command reaches.
func (c Config) closed() []string {
	return slices.DeleteFunc([]string{c.StateDir, c.UserFile, c.UserDir}, func(path string) bool { return path == "" })
}

type host struct {
	Config
	files    *workspace.Workspace
	gate     *gate.Gate
	commands *commands.Runner
	servers  *servers.Pool
	// tools are those that do not depend on the workspace's settings.
	tools  []tools.Tool
	grants grants
	drafts drafts
}

// Run serves the workspace until ctx ends.
func Run(ctx context.Context, config Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	files, err := workspace.Open(config.Dir, config.closed()...)
	if err != nil {
		return fmt.Errorf("open the workspace: %w", err)
	}
	defer files.Close()
	h := &host{
		Config: config, files: files, servers: config.serverPool(files.Dir()),
		commands: &commands.Runner{Bus: config.Bus, Sandbox: config.sandbox(), Serving: ctx},
	}
	defer func() { cancel(); h.servers.Close(); h.commands.Wait() }()
	if h.tools, err = h.standingTools(); err != nil {
		return err
	}
	if h.gate, err = gate.Open(ctx, config.Bus, config.Name, files, config.StateDir, func(notice string) { config.Log.Warn().Msg(notice) }); err != nil {
		return err
	}
	machine, _ := os.Hostname() // without it, the folder alone tells toolhosts apart
	return config.Bus.Serve(ctx, bus.Service{
		Workspace: config.Name, Folder: machine + ":" + filepath.ToSlash(files.Dir()), Ready: config.Ready, Tool: h.call, Gate: h.decide,
	})
}
