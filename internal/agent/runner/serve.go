package runner

import (
	"cmp"
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model"
	"github.com/errand/errand/internal/tracing"
)

const (
	// DefaultSlots is how many agents call a model at once in a process that is not told.
	DefaultSlots = 64
	// TasksAtOnce is a coordinator's slots. It is high because a task that waits costs little.
	TasksAtOnce = 4096
)

// Program is how another program sets up a role that runs agents.
type Program struct {
	Server            string
	NATS              []nats.Option
	ConfigFile, Model string
	Concurrency       int
	Log               zerolog.Logger
	Ready             func()
}

// Serve runs a role until ctx ends and it has handed its jobs over.
func (p Program) Serve(ctx context.Context, role func(context.Context, Host) error) error {
	if p.Server == "" {
		return errors.New("no NATS server is given")
	}
	file, err := config.Watch(config.ExpandHome(p.ConfigFile), p.ConfigFile != "")
	if err != nil {
		return err
	}
	slots := cmp.Or(p.Concurrency, DefaultSlots)
	options := model.FromEnvironment(file)
	options.Default, options.Concurrency = p.Model, slots
	models, err := model.NewRegistry(options)
	if err != nil {
		return err
	}
	defer models.Close()
	b, err := bus.Connect(ctx, bus.Options{URL: p.Server, NATS: p.NATS, Patient: true, Log: p.Log})
	if err != nil {
		return err
	}
	defer b.Close()
	tracer, err := tracing.FromEnvironment(p.Log)
	if err != nil {
		return err
	}
	defer tracer.Close()
	host := Host{Bus: b, Tracer: tracer, Models: models, Slots: slots, Lease: bus.DefaultLease, Drain: ctx, Ready: p.Ready, Log: p.Log}
	if host.Ready == nil {
		host.Ready = func() {}
	}
	return role(context.WithoutCancel(ctx), host)
}
