package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/internal/agent/metrics"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/bus/broker"
	"github.com/errand/errand/internal/version"
)

// operation is the settings of a process that serves until it is told to stop.
type operation struct {
	metricsAddress string
	replicas       int
	maxStoreBytes  int64
	retention      time.Duration
	repos          []string
	uploads        bool
}

func (o *operation) flags(flags *pflag.FlagSet) {
	flags.StringVar(&o.metricsAddress, "metrics-addr", "", "serve /healthz, /readyz and /metrics on this `address` (default: off)")
	flags.IntVar(&o.replicas, "replicas", 0, "copies of each stream (default: as they are, or 1)")
	flags.Int64Var(&o.maxStoreBytes, "max-store-bytes", 0, "limit of the log, and of the file contents (default: as it is, or none)")
}

func (o *operation) reposFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&o.uploads, "uploads", false, "serve the folders that people send with --upload")
	flags.StringArrayVar(&o.repos, "repos", nil, "check out, for campaigns, the repositories whose URLs match this `glob`, such as 'https://github.com/acme/**'; repeatable")
}

func (o *operation) retentionFlag(flags *pflag.FlagSet) {
	flags.Var(age{&o.retention}, "retention", "prune finished tasks after this long; 0 keeps them. The store remembers it (default: as it is, or for ever)")
	flags.Lookup("retention").DefValue = ""
}

func (a *app) coordinatorCommand() *cobra.Command {
	var o operation
	command := &cobra.Command{
		Use:   "coordinator",
		Short: "Take tasks, run their leads, and publish their sub-agents' jobs",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.operate(command, o, a.slots, func() system.Roles {
				return system.Roles{Coordinator: a.agentHost(runner.TasksAtOnce)}
			}, nil)
		},
	}
	o.flags(command.Flags())
	o.retentionFlag(command.Flags())
	a.hostFlags(command.Flags())
	command.Flags().IntVar(&a.slots, "concurrency", runner.DefaultSlots, "leads that call a model at once")
	return command
}

func (a *app) workerCommand() *cobra.Command {
	var o operation
	command := &cobra.Command{
		Use:   "worker",
		Short: "Run the sub-agents of one pool",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.operate(command, o, a.slots, func() system.Roles { return system.Roles{Worker: a.agentHost(a.slots), Pool: a.pool} }, nil)
		},
	}
	o.flags(command.Flags())
	a.hostFlags(command.Flags())
	a.slotsFlag(command.Flags())
	a.poolFlag(command.Flags())
	return command
}

func (a *app) toolhostCommand() *cobra.Command {
	var o operation
	var dir string
	command := &cobra.Command{
		Use:   "toolhost --dir DIR | --repos GLOB | --uploads",
		Short: "Serve one workspace, or the repositories of campaigns: the tools, and the gate that writes",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			var workspace workspaceRef
			if dir != "" {
				workspace, err = a.resolveWorkspace(dir)
			} else if len(o.repos) == 0 && !o.uploads {
				err = usagef("give the folder to serve with --dir, the repositories with --repos, or --uploads")
			}
			if err != nil {
				return err
			}
			return a.operate(command, o, 1, func() system.Roles {
				own := a.toolhostOf(workspace)
				own.Allow = a.allow
				return system.Roles{Toolhost: own}
			}, nil)
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "the workspace's folder; its name is the default for --workspace")
	o.flags(command.Flags())
	o.reposFlag(command.Flags())
	a.allowFlag(command.Flags())
	a.leaseFlag(command.Flags())
	command.Flags().IntVar(&a.slots, "concurrency", runner.DefaultSlots, "with --repos, repositories that it has checked out at once")
	return command
}

// operate runs roles, and beside them alongside, until a signal; then it drains them.
func (a *app) operate(command *cobra.Command, o operation, agentsAtOnce int, roles func() system.Roles, alongside func(context.Context) error) error {
	ctx := command.Context()
	a.logsProgress = true
	if at := slices.IndexFunc(o.repos, func(glob string) bool { return !doublestar.ValidatePattern(glob) }); at >= 0 {
		return usagef("--repos %q must be a glob, such as 'https://github.com/acme/**'", o.repos[at])
	}
	if err := a.configure(agentsAtOnce); err != nil {
		return err
	}
	var serving atomic.Bool
	var unusable error // set before serving is
	health := new(runner.Health)
	counted, err := a.serveMetrics(o.metricsAddress, func() bool {
		return serving.Load() && ctx.Err() == nil && a.bus.Connected() && unusable == nil && health.Err() == nil
	})
	if err != nil {
		return err
	}
	var running *system.System
	err = a.connect(ctx, bus.Options{Patient: true, Replicas: cmp.Or(o.replicas, a.cluster.Replicas), MaxBytes: o.maxStoreBytes})
	if err == nil && command.Flags().Changed("retention") {
		err = a.bus.SetRetention(ctx, o.retention)
	} else if err == nil && command.Flags().Lookup("retention") != nil && a.cluster.Retention != nil {
		err = a.bus.SetRetention(ctx, a.cluster.Retention.Duration)
	}
	if err == nil {
		chosen := roles()
		if chosen.Toolhost != nil {
			chosen.Toolhost.Repositories, chosen.Toolhost.Uploads = a.repositories(o.repos, a.slots), o.uploads
		}
		for _, host := range []*runner.Host{chosen.Coordinator, chosen.Worker} {
			if host != nil {
				host.Metrics, host.Health, unusable = counted, health, a.models.Usable()
			}
		}
		if err := a.models.Check(""); err != nil && (chosen.Coordinator != nil || chosen.Worker != nil) {
			a.log.Warn().Err(err).Msg("only tasks that name a model can run")
		}
		running, err = system.Start(ctx, chosen)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil
	case errors.Is(err, bus.ErrNameTaken), errors.Is(err, bus.ErrMayNotServe):
		return usage(err)
	case err != nil:
		return err
	}
	serving.Store(true)
	failed := make(chan error, 1)
	if alongside != nil {
		go func() { failed <- alongside(ctx) }()
	}
	ready, state := a.log.Info(), "ready"
	if unusable != nil {
		ready, state = a.log.Error().Err(unusable), "unready: it can call no model, and leaves jobs to others"
	}
	ready = ready.Str("role", command.Name()).Str("server", a.bus.Server())
	if command.Flags().Lookup("pool") != nil {
		ready = ready.Str("pool", a.pool)
	}
	ready.Str("holder", a.bus.Holder()).Str("version", version.String()).Msg(state)
	select {
	case err = <-failed:
	case <-running.Alive().Done():
	case <-ctx.Done():
	}
	a.log.Info().Msg("handing over")
	return errors.Join(err, running.Drain())
}

// serveMetrics returns nil, which counts nothing, unless there is an address.
func (a *app) serveMetrics(address string, ready func() bool) (*metrics.Metrics, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, usagef("--metrics-addr: %w", err)
	}
	if log, err := a.logger(true); err == nil { // otherwise the connection says what is wrong
		log.Info().Stringer("metrics", listener.Addr()).Msg("listening")
	}
	counted := metrics.New()
	server := &http.Server{Handler: counted.Handler(ready), ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }() // if it fails, so do the probes
	a.closers = append(a.closers, func() { _ = server.Close() })
	return counted, nil
}

func (a *app) brokerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "broker",
		Short:  "The local NATS server, which other commands start when they need it",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// Its work is a chain of small handoffs, and a second thread spends more time spinning than it saves.
			runtime.GOMAXPROCS(1)
			err := broker.Serve(command.Context(), a.stateDir, broker.IdleExit)
			if err != nil {
				fmt.Print(err) // for the command that started it
			}
			return err
		},
	}
}
