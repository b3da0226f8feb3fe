package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	pb "github.com/errand/errand/proto/errand/v1"
)

type followFlags struct {
	follow          pb.Follow
	pulls           pullFlags
	interval, every time.Duration
	detach          bool
}

func (a *app) campaignFollowCommand() *cobra.Command {
	f := new(followFlags)
	command := &cobra.Command{
		Use:   "follow NAME",
		Short: "Mend red CI, answer reviews and resolve conflicts, until every pull request has ended",
		Long: "Follow a campaign's pull requests: mend red CI, answer reviews and resolve conflicts, until all have ended.\n" +
			"Each commit, reply and closing waits for 'errand campaign publish', unless --push is given.\n" +
			"On a cluster, or while 'errand serve' runs, it goes on after this command has left.",
		Example:           "  errand campaign follow go-1-26 --push --merge",
		Args:              takes(cobra.ExactArgs(1)),
		ValidArgsFunction: a.completeCampaigns,
		RunE: func(command *cobra.Command, args []string) error {
			return a.followPulls(command.Context(), f, args[0])
		},
	}
	flags := command.Flags()
	flags.BoolVar(&f.follow.Once, "once", false, "look once, do what follows from that, and end")
	flags.BoolVar(&f.follow.Push, "push", false, "publish without asking, except changes to CI files or instructions and those that add a secret")
	flags.BoolVar(&f.follow.Merge, "merge", false, "merge each that is green and approved")
	flags.DurationVar(&f.interval, "interval", campaign.DefaultInterval, "time between two looks at the forge")
	flags.DurationVar(&f.every, "every", 0, "also start over at this interval with what is new, merged, unchanged or failed")
	flags.Float64Var(&a.maxCost, "max-cost", 0, "US `dollars` for the whole campaign (default: the budget that it has)")
	flags.BoolVar(&f.detach, "detach", false, "leave it with a cluster or a running 'errand serve'")
	f.pulls.add(flags)
	a.leaseFlag(flags)
	return command
}

func (a *app) followPulls(ctx context.Context, f *followFlags, name string) (err error) {
	if f.interval < time.Second {
		return usagef("--interval must be at least 1s")
	}
	f.follow.Interval = durationpb.New(f.interval)
	if f.follow.Options, err = f.pulls.options(); err != nil {
		return err
	}
	a.logsProgress = true
	if err := a.connect(ctx, bus.Options{}); err != nil {
		return err
	}
	current, err := a.client.Campaign(ctx, name)
	if err != nil {
		return err
	}
	running := current.GetRequest().GetFollow()
	if isBusy(current) && running != nil && (proto.Equal(running, &f.follow) || !f.follow.GetOnce() && !f.follow.GetPush() && !f.follow.GetMerge()) {
		return a.followRound(ctx, name, false)
	}
	served, err := a.bus.Served(ctx, bus.Repositories)
	hosted := a.local() && !served && !f.detach
	if err == nil && hosted {
		err = a.connect(ctx, bus.Options{Private: true})
		if err == nil {
			ctx, err = a.hostRound(ctx, withBudget(current.GetRequest(), a.maxCost), workspaceRef{})
		}
	} else if err == nil {
		err = a.checkServed(ctx)
	}
	if err == nil {
		err = a.client.FollowCampaign(ctx, name, &f.follow, f.every, a.maxCost)
	}
	if err != nil {
		return err
	} else if f.detach {
		return a.leaveRound(ctx, name)
	}
	return a.followRound(ctx, name, hosted)
}

// withBudget replaces a request's budget, unless dollars is zero.
func withBudget(request *pb.CampaignRequest, dollars float64) *pb.CampaignRequest {
	request = proto.CloneOf(request)
	proto.Merge(request, &pb.CampaignRequest{Task: &pb.Task{Limits: &pb.Limits{CostUsd: dollars}}})
	return request
}
