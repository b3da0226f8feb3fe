package toolhost

import (
	"context"
	"errors"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/tracing"
)

// defaultSlots is how many repositories a program's toolhost has checked out at once.
const defaultSlots = 64

// Options sets up a toolhost. Server, Workspace, Dir and StateDir are required.
type Options struct {
	// Server is the cluster's NATS URLs. NATS adds credentials or TLS.
	Server string
	NATS   []nats.Option
	// Workspace is what tasks call the workspace, and Dir its folder.
	Workspace, Dir string
	// Repositories are globs of the git URLs that it checks out for campaigns. With them, Workspace and Dir may be empty.
	Repositories []string
	// StateDir holds the workspace's lock, and what has been trusted and allowed. Tools cannot reach it.
	StateDir string
	// ConfigFile is a configuration file, or empty for none.
	ConfigFile string
	// Tools are offered beside errand's own.
	Tools []Tool
	// Log is silent unless it is set.
	Log zerolog.Logger
	// Ready, if set, is called once the toolhost serves.
	Ready func()
}

// Serve runs a toolhost until ctx ends.
func Serve(ctx context.Context, o Options) error {
	switch {
	case o.Server == "" || o.Dir == "" && len(o.Repositories) == 0 || o.StateDir == "":
		return errors.New("a toolhost needs a Server, a Dir and a StateDir")
	case o.Dir != "" && !bus.ValidName(o.Workspace):
		return errors.New("the Workspace must be 1 to 64 letters, digits, hyphens and underscores")
	}
	o.Dir, o.StateDir, o.ConfigFile = config.ExpandHome(o.Dir), config.ExpandHome(o.StateDir), config.ExpandHome(o.ConfigFile)
	file, err := config.Watch(o.ConfigFile, o.ConfigFile != "")
	if err != nil {
		return err
	}
	b, err := bus.Connect(ctx, bus.Options{URL: o.Server, NATS: o.NATS, Patient: true, Log: o.Log})
	if err != nil {
		return err
	}
	defer b.Close()
	tracer, err := tracing.FromEnvironment(o.Log)
	if err != nil {
		return err
	}
	defer tracer.Close()
	if o.Ready == nil {
		o.Ready = func() {}
	}
	return Run(ctx, Config{
		Bus: b, Name: o.Workspace, Dir: o.Dir, StateDir: o.StateDir, User: file, UserFile: o.ConfigFile,
		Getenv: os.Getenv, Ready: o.Ready, Log: o.Log, Tracer: tracer, Tools: o.Tools, Shared: true,
		Repositories: Repositories{o.Repositories, defaultSlots, bus.DefaultLease},
	})
}
