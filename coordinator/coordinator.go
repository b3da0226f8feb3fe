// Package coordinator is the role that takes tasks and campaigns, runs leads and
// publishes their sub-agents' jobs. A program starts one with [Serve]. To submit
// tasks, follow them and decide on proposals, it needs only package client.
package coordinator

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/errand/errand/coordinator/internal/campaigns"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/contexts"
)

// Run takes tasks until host.Drain ends and they are handed over, or until ctx
// ends.
//
// It is for the errand command, which shares one connection between roles.
func Run(ctx context.Context, host runner.Host) error {
	if err := host.Bus.RequireOwner(bus.Coordinator); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	host.Metrics.WatchQueues(host.Bus)
	open, shut := contexts.Until(ctx, host.Drain)
	defer shut()
	if err := host.Bus.TakeSubmissions(open); err != nil {
		return err
	}
	c := &coordinator{Host: host, tools: slices.Concat(delegationTools(), reviewTools()), indexDue: make(chan struct{}, 1)}
	// A command's own coordinator starts before the command has submitted its task.
	// It prunes only once it has that task, or it could erase the conversation that the task continues.
	startUpkeep := sync.OnceFunc(func() { go c.maintain(ctx) })
	if !host.Bus.Tasks().Private() {
		startUpkeep()
	}
	return host.Work(ctx, bus.Coordinator, host.Bus.Tasks(), func(job bus.Delivery, log zerolog.Logger) runner.Job {
		startUpkeep()
		if job.GetCampaign() != nil {
			return campaigns.NewRound(host, job)
		}
		return newTask(c, job, log)
	})
}

type coordinator struct {
	runner.Host
	// tools are the lead's own.
	tools    []leadTool
	closed   atomic.Int64
	indexDue chan struct{}
}
