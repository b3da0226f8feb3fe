package worker

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
)

// Options sets up a worker. Only Server is required.
type Options struct {
	// Server is the cluster's NATS URLs. NATS adds credentials or TLS.
	Server string
	NATS   []nats.Option
	// ConfigFile is a configuration file, or empty for none. Keys come from the environment, as for the errand command.
	ConfigFile string
	// Model is for the tasks that name none.
	Model string
	// Pool is the pool whose jobs it takes, and Concurrency how many at once: by default "default" and 64.
	Pool        string
	Concurrency int
	// Log is silent unless it is set.
	Log zerolog.Logger
	// Ready, if set, is called once the worker serves.
	Ready func()
}

// Serve runs a worker until ctx ends, then lets model calls in flight finish and hands its runs over.
func Serve(ctx context.Context, o Options) error {
	pool := cmp.Or(o.Pool, bus.DefaultPool)
	if !bus.ValidName(pool) {
		return fmt.Errorf("the pool %q must be up to 64 letters, digits, hyphens and underscores", pool)
	}
	program := runner.Program{Server: o.Server, NATS: o.NATS, ConfigFile: o.ConfigFile, Model: o.Model, Concurrency: o.Concurrency, Log: o.Log, Ready: o.Ready}
	return program.Serve(ctx, func(ctx context.Context, host runner.Host) error { return Run(ctx, host, pool) })
}
