package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
)

// startRound submits a round. If it is hosted, this command runs the roles for it.
func (a *app) startRound(ctx context.Context, request *pb.CampaignRequest, hosted bool) (_ context.Context, err error) {
	if hosted {
		ctx, err = a.hostRound(ctx, request, workspaceRef{})
	} else {
		err = a.checkServed(ctx)
	}
	if err != nil {
		return nil, err
	}
	return ctx, a.client.RunCampaign(ctx, request)
}

// checkServed is for a round that other processes are to run.
func (a *app) checkServed(ctx context.Context) error {
	if served, _ := a.bus.Served(ctx, bus.Repositories); !served && a.local() {
		return usagef("nothing would carry the campaign on: start 'errand serve', or give --server")
	} else if !served {
		a.print.Note("No toolhost checks repositories out, so the campaign waits. Start one with: errand toolhost --repos GLOB")
	}
	return nil
}

func (a *app) leaveRound(ctx context.Context, name string) error {
	queued, err := a.client.Campaign(ctx, name)
	if err != nil {
		return err
	}
	return present(a, queued, func(*pb.Campaign) { a.print.Note(leavingCampaign(queued, false)) })
}

// hostRound runs all three roles for a campaign, once it is known that its commands and its model can be run here.
func (a *app) hostRound(ctx context.Context, request *pb.CampaignRequest, workspace workspaceRef) (_ context.Context, err error) {
	task, atOnce := request.GetTask(), int(cmp.Or(request.GetConcurrency(), campaign.DefaultConcurrency))
	a.slots = max(a.slots, atOnce)
	if a.models == nil {
		err = a.configure(a.slots + atOnce)
	}
	prompted := slices.ContainsFunc(request.GetOverrides(), func(own *pb.Override) bool { return own.GetPrompt() != "" })
	if err == nil && (prompted || task.GetPrompt()+request.GetIssues() != "") {
		a.maxCost = task.GetLimits().GetCostUsd()
		err = a.checkModel(task.GetModel())
	}
	roles := a.allRoles(workspace)
	roles.Pool = cmp.Or(task.GetPool(), a.pool)
	// A checkout is removed after its task has ended, by when the next may have begun.
	roles.Toolhost.Repositories = a.repositories([]string{remote.Any}, 2*atOnce)
	if checkout := task.GetCheckout(); err == nil && checkout.GetCondition()+checkout.GetScript()+checkout.GetCheck() != "" {
		err = roles.Toolhost.CheckShellAvailable()
	}
	if err != nil {
		return nil, usage(err)
	}
	return a.host(ctx, roles)
}

// watchRound shows a campaign until its round ends. If this command hosts it, leaving interrupts it.
func (a *app) watchRound(ctx context.Context, name string, hosted bool) (*pb.Campaign, error) {
	display, latest := a.print.Round(), &pb.Campaign{Name: name}
	ended, err := a.client.WatchCampaign(ctx, name, func(current *pb.Campaign) error {
		latest = current
		return display.Update(current)
	})
	display.Close()
	if err != nil && errors.Is(context.Cause(ctx), context.Canceled) {
		a.print.Advise(leavingCampaign(latest, hosted))
		return nil, exitUndelivered
	}
	return ended, err
}

func (a *app) followRound(ctx context.Context, name string, hosted bool) error {
	ended, err := a.watchRound(ctx, name, hosted)
	if err == nil {
		err = present(a, ended, a.print.RoundResult)
	}
	return cmp.Or(err, error(codeOfRound(ended)))
}

func codeOfRound(ended *pb.Campaign) exitCode {
	counts := campaign.Count(ended.GetRepos())
	// Following says nothing of what an earlier round failed at, and a trial is meant to leave some out.
	worked := ended.GetRequest().GetFollow() == nil
	trial := ended.GetReason() == campaign.WasTrial
	switch {
	case ended.GetFailed(), worked && counts[campaign.Failed] > 0:
		return exitFailed
	case counts[campaign.Running] > 0, worked && !trial && counts[campaign.Pending] > 0, !worked && ended.GetReason() != "":
		return exitUndelivered
	case slices.ContainsFunc(ended.GetRepos(), func(repo *pb.Repo) bool { return len(repo.GetWaiting()) > 0 }):
		return exitAwaiting
	}
	return exitOK
}

func leavingCampaign(current *pb.Campaign, hosted bool) string {
	again := "run"
	if current.GetRequest().GetFollow() != nil {
		again = "follow"
	}
	if hosted {
		return fmt.Sprintf("Interrupted. All that it has done is kept. To carry on:\n  errand campaign %s %s", again, current.GetName())
	}
	return fmt.Sprintf("The campaign goes on. To watch it, or to stop it:\n  errand campaign %s %s\n  errand campaign stop %[2]s", again, current.GetName())
}
