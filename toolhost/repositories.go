package toolhost

import (
	"context"
	"errors"
	"time"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/checkout"
	"github.com/errand/errand/toolhost/internal/forge"
	"github.com/errand/errand/toolhost/internal/lifetime"
	"github.com/errand/errand/toolhost/internal/publish"
)

// Repositories says which remote repositories a toolhost checks out.
type Repositories struct {
	// Globs match their URLs.
	Globs []string
	// Slots is how many it has checked out at once, and Lease how long it keeps one if it falls silent.
	Slots int
	Lease time.Duration
}

// takeCheckouts takes tasks that need a repository from the queue, and serves each under its own name until it ends.
func (p *process) takeCheckouts(ctx context.Context, ready func()) error {
	return p.Bus.Work(ctx, bus.ConsumerConfig{
		Queue: p.Bus.Checkouts(), Slots: p.Repositories.Slots, Lease: p.Repositories.Lease, Ready: ready,
		Describe: func(self *pb.Presence) { self.Repositories, self.Policy = p.Repositories.Globs, p.describePolicy() },
		Handle: func(job bus.Delivery) error {
			return p.serveCheckout(ctx, job.GetTask(), job.GetRequest().GetCheckout().GetRepository())
		},
	})
}

func (p *process) serveCheckout(ctx context.Context, task, repository string) error {
	if !remote.Allowed(p.Repositories.Globs, repository) {
		if closing, err := p.Bus.Last(ctx, bus.Closing(task)); closing != nil || err != nil {
			return err
		}
		return bus.ErrDeclined
	}
	open, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(lifetime.Wait(open, p.Bus, lifetime.TaskClosed(task))) }()
	router := router{process: p, name: bus.CheckoutOf(repository, task), repository: repository}
	switch err := p.Bus.Serve(open, bus.Service{Workspace: router.name, Ready: func() {}, Tool: router.call, Gate: p.guarded(router.decide)}); {
	case errors.Is(context.Cause(open), lifetime.ErrTaskClosed):
		return nil
	case ctx.Err() != nil:
		return bus.ErrHandedOver
	default:
		return errors.Join(err, context.Cause(open))
	}
}

// servePublishing answers, beside the other toolhosts that check repositories out, for what campaigns have made.
func (p *process) servePublishing(ctx context.Context, ready func()) error {
	return p.Bus.Serve(ctx, bus.Service{
		Workspace: bus.Repositories, Repositories: p.Repositories.Globs, Policy: p.describePolicy, Ready: ready, Tool: noTools,
		Gate: p.guarded(func(ctx context.Context, d decision, request *pb.GateRequest) (*pb.GateResponse, error) {
			settings := p.settings()
			if discover := request.GetDiscover(); discover != nil {
				items, err := p.discover(ctx, settings.forges, discover)
				if err != nil {
					return refusal(ctx, err)
				}
				return &pb.GateResponse{Items: items}, nil
			}
			if request.GetPublish() == nil {
				return nil, errors.ErrUnsupported
			}
			publisher := publish.Publisher{Bus: p.Bus, Forges: settings.forges, Folder: p.checkoutFolder(), Secrets: forge.TokenVariables(settings.Forges)}
			return publisher.Publish(ctx, request.GetTask(), request.GetPublish(), d.by)
		}),
	})
}

func noTools(context.Context, *pb.ToolRequest) (*pb.ToolResult, error) {
	return nil, errors.ErrUnsupported
}

func (p *process) remote(repository string) checkout.Remote {
	return checkout.Remote{URL: repository, Token: p.settings().forges.Token(repository)}
}
