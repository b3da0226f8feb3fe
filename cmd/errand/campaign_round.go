package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
)

// startRound submits a round, to roles of its own unless others are to run it.
func (a *app) startRound(ctx context.Context, request *pb.CampaignRequest, detach bool) (err error) {
	hosted := a.local() && !detach
	if hosted {
		ctx, err = a.hostRound(ctx, request, place{})
	} else if served, _ := a.bus.Served(ctx, bus.Repositories); !served && a.local() {
		err = usagef("nothing would carry the campaign on: start 'errand serve', or give --server")
	} else if !served {
		a.print.Note("No toolhost checks repositories out, so the campaign waits. Start one with: errand toolhost --repos GLOB")
	}
	if err == nil {
		err = a.client.RunCampaign(ctx, request)
	}
	if err != nil {
		return err
	} else if !detach {
		return a.followRound(ctx, request.GetName(), hosted)
	}
	a.warnOfAbsences(ctx, request.GetTask())
	queued, err := a.client.Campaign(ctx, request.GetName())
	if err != nil {
		return err
	}
	return present(a, queued, func(*pb.Campaign) { a.print.Note(leavingCampaign(request.GetName(), false)) })
}

// hostRound runs all three roles for a campaign, once it is known that its commands and its model can be run here.
func (a *app) hostRound(ctx context.Context, request *pb.CampaignRequest, workspace place) (_ context.Context, err error) {
	task, atOnce := request.GetTask(), int(cmp.Or(request.GetConcurrency(), campaign.DefaultConcurrency))
	a.slots = max(a.slots, atOnce)
	if a.models == nil {
		err = a.configure(a.slots + atOnce)
	}
	if err == nil && task.GetPrompt() != "" {
		a.maxCost = task.GetLimits().GetCostUsd()
		err = a.checkModel(task.GetModel())
	}
	roles := a.allRoles(workspace)
	roles.Pool = cmp.Or(task.GetPool(), a.pool)
	// A checkout is removed after its task has ended, by when the next may have begun.
	roles.Toolhost.Repositories = a.repositories([]string{remote.Any}, 2*atOnce)
	if err == nil && task.GetCheckout().GetScript()+task.GetCheckout().GetCheck() != "" {
		err = roles.Toolhost.RunsCommands()
	}
	if err != nil {
		return nil, usage(err)
	}
	return a.host(ctx, roles)
}

// watchRound shows a campaign until its round ends. If this command hosts it, leaving interrupts it.
func (a *app) watchRound(ctx context.Context, name string, hosted bool) (*pb.Campaign, error) {
	display := a.print.Round()
	ended, err := a.client.WatchCampaign(ctx, name, display.Update)
	display.Close()
	if err != nil && errors.Is(context.Cause(ctx), context.Canceled) {
		a.print.Advise(leavingCampaign(name, hosted))
		return nil, exitUndelivered
	} else if err != nil {
		return nil, err
	}
	return ended, present(a, ended, a.print.RoundResult)
}

func (a *app) followRound(ctx context.Context, name string, hosted bool) error {
	ended, err := a.watchRound(ctx, name, hosted)
	if err != nil {
		return err
	}
	switch counts := campaign.Count(ended.GetRepos()); {
	case counts[campaign.Failed] > 0:
		return exitFailed
	case counts[campaign.Pending]+counts[campaign.Running] > 0:
		return exitUndelivered
	case counts[campaign.Changed] > 0:
		return exitAwaiting
	}
	return nil
}

func leavingCampaign(name string, hosted bool) string {
	if hosted {
		return "Interrupted. All that it has done is kept. To carry on:\n  errand campaign run " + name
	}
	return fmt.Sprintf("The campaign goes on. To follow it, or to stop it:\n  errand campaign run %s\n  errand campaign stop %[1]s", name)
}
