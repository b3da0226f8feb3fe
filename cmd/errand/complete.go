package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
)

const (
	// completionPatience keeps an absent server from freezing the shell.
	completionPatience = 2 * time.Second
	completedTasks     = 20
)

func (a *app) completeRuns(command *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(command, func(ctx context.Context, workspace string, offer func(id, label string)) {
		if len(args) > 0 {
			return
		}
		runs, _ := a.client.Runs(ctx, workspace, false)
		for _, run := range runs.GetRuns() {
			offer(run.GetTask(), run.GetDescription())
			offer(run.GetId(), run.GetAgent()+": "+run.GetDescription())
		}
	})
}

func (a *app) completeTasks(command *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(command, func(ctx context.Context, workspace string, offer func(id, label string)) {
		if len(args) > 0 {
			return
		}
		tasks, _ := a.client.Tasks(ctx, workspace, completedTasks)
		for _, task := range tasks.GetTasks() {
			offer(task.GetId(), task.GetPrompt())
		}
	})
}

func (a *app) completeAgents(command *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(command, func(ctx context.Context, _ string, offer func(id, label string)) {
		catalog, _ := a.catalog(ctx)
		for _, agent := range catalog.GetAgents() {
			offer(agent.GetName(), agent.GetDescription())
		}
	})
}

func (a *app) completeCampaigns(command *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(command, func(ctx context.Context, _ string, offer func(id, label string)) {
		if len(args) > 0 {
			return
		}
		campaigns, _ := a.client.Campaigns(ctx)
		for _, each := range campaigns.GetCampaigns() {
			offer(each.GetName(), report.Title(each.GetRequest().GetTask()))
		}
	})
}

func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	_ = command.RegisterFlagCompletionFunc(flag, complete) // fails only if there is no such flag
}

func (a *app) completeProposals(command *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(command, func(ctx context.Context, workspace string, offer func(id, label string)) {
		proposals, _ := a.client.Proposals(ctx, workspace)
		for _, proposal := range proposals.GetProposals() {
			offer(proposal.GetId(), proposal.GetPath())
		}
	})
}

type lister func(ctx context.Context, workspace string, offer func(id, label string))

// complete offers ids to a shell. An error has nowhere to go there, so it just offers none.
func (a *app) complete(command *cobra.Command, list lister) (found []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionPatience)
	defer cancel()
	if a.readSettings(command, nil) != nil || a.connect(ctx, bus.Options{Private: a.local()}) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if workspace, err := a.listed(); err == nil {
		offered := map[string]bool{}
		list(ctx, workspace, func(id, label string) {
			if !offered[id] {
				offered[id], found = true, append(found, cobra.CompletionWithDesc(id, text.Visible(text.Brief(label, 60))))
			}
		})
	}
	return found, cobra.ShellCompDirectiveNoFileComp
}
