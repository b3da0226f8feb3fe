package coordinator

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/agent/runner"
)

// Options sets up a coordinator. Only Server is required.
type Options struct {
	// Server is the cluster's NATS URLs. NATS adds credentials or TLS.
	Server string
	NATS   []nats.Option
	// ConfigFile is a configuration file, or empty for none. Keys come from the environment, as for the errand command.
	ConfigFile string
	// Model is for the tasks that name none.
	Model string
	// Concurrency is how many leads call a model at once: by default 64.
	Concurrency int
	// Log is silent unless it is set.
	Log zerolog.Logger
	// Ready, if set, is called once the coordinator serves.
	Ready func()
}

// Serve runs a coordinator until ctx ends, then lets model calls in flight finish and hands its tasks over.
func Serve(ctx context.Context, o Options) error {
	program := runner.Program{Server: o.Server, NATS: o.NATS, ConfigFile: o.ConfigFile, Model: o.Model, Concurrency: o.Concurrency, Log: o.Log, Ready: o.Ready}
	return program.Serve(ctx, func(ctx context.Context, host runner.Host) error {
		host.Slots = max(host.Slots, runner.TasksAtOnce)
		return Run(ctx, host)
	})
}
