package toolhost

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/checkout"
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
	return p.Bus.Work(ctx, bus.Shift{
		Queue: p.Bus.Checkouts(), Slots: p.Repositories.Slots, Lease: p.Repositories.Lease, Ready: ready,
		Describe: func(self *pb.Presence) { self.Repositories, self.Policy = p.Repositories.Globs, p.describePolicy() },
		Handle: func(job bus.Delivery) error {
			return p.serveCheckout(ctx, job.GetTask(), job.GetRequest().GetCheckout().GetRepository())
		},
	})
}

var errClosed = errors.New("the task has ended")

func (p *process) serveCheckout(ctx context.Context, task, repository string) error {
	if !remote.Allowed(p.Repositories.Globs, repository) {
		if closing, err := p.Bus.Last(ctx, bus.Closing(task)); closing != nil || err != nil {
			return err
		}
		return bus.ErrDeclined
	}
	open, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(cmp.Or(p.untilClosed(open, task), errClosed)) }()
	router := router{process: p, name: bus.CheckoutOf(repository, task), repository: repository}
	switch err := p.Bus.Serve(open, bus.Service{Workspace: router.name, Ready: func() {}, Tool: router.call, Gate: p.guarded(router.decide)}); {
	case errors.Is(context.Cause(open), errClosed):
		return nil
	case ctx.Err() != nil:
		return bus.ErrHandedOver
	default:
		return errors.Join(err, context.Cause(open))
	}
}

func (p *process) remote(repository string) checkout.Remote {
	return checkout.Remote{URL: repository, Token: p.settings().forges.Token(repository)}
}
