// Package system runs errand's roles in one process. They still talk only through the bus.
package system

import (
	"context"
	"errors"
	"sync"

	"github.com/errand/errand/coordinator"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/toolhost"
	"github.com/errand/errand/worker"
)

// Roles says which roles to run. Those left nil are not run. Start sets their Ready and Drain.
type Roles struct {
	Coordinator *runner.Host
	Worker      *runner.Host
	Pool        string
	Toolhost    *toolhost.Config
}

// System is roles that are running.
type System struct {
	alive context.Context
	abort context.CancelCauseFunc
	drain context.CancelFunc
	// agents are the roles that depend on the toolhost, which therefore leaves last.
	agents, all sync.WaitGroup
}

var errStopped = errors.New("stopped")

// Start returns once every role serves. Ending ctx gives up the start, but does not stop a started system.
func Start(ctx context.Context, roles Roles) (*System, error) {
	s := new(System)
	s.alive, s.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	var draining context.Context
	draining, s.drain = context.WithCancel(context.Background())
	ready, started := make(chan struct{}, 3), 0
	signal := func() { ready <- struct{}{} }
	launch := func(role func() error) {
		started++
		s.all.Go(func() {
			if err := role(); err != nil {
				s.abort(err)
			}
		})
	}
	launchAgents := func(host *runner.Host, role func(runner.Host) error) {
		if host == nil {
			return
		}
		own := *host
		own.Ready, own.Drain = signal, draining
		s.agents.Add(1)
		launch(func() error { defer s.agents.Done(); return role(own) })
	}
	if roles.Toolhost != nil {
		config := *roles.Toolhost
		config.Ready = signal
		launch(func() error { return toolhost.Run(s.alive, config) })
	}
	launchAgents(roles.Worker, func(host runner.Host) error { return worker.Run(s.alive, host, roles.Pool) })
	launchAgents(roles.Coordinator, func(host runner.Host) error { return coordinator.Run(s.alive, host) })

	for range started {
		select {
		case <-ready:
		case <-s.alive.Done():
			return nil, s.Stop()
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), s.Stop())
		}
	}
	return s, nil
}

// Alive ends when the system stops, with the failure of a role as its cause.
func (s *System) Alive() context.Context { return s.alive }

// Drain lets model calls in flight finish, hands every job over, and stops. Stop cuts it short.
func (s *System) Drain() error {
	s.drain()
	s.agents.Wait()
	return s.Stop()
}

// Stop abandons every job where it stands, and returns the failure of a role, if one failed.
func (s *System) Stop() error {
	s.abort(errStopped)
	s.all.Wait()
	s.drain()
	if cause := context.Cause(s.alive); !errors.Is(cause, errStopped) {
		return cause
	}
	return nil
}
