package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) campaignCommand() *cobra.Command {
	group := &cobra.Command{
		Use:   "campaign",
		Short: "Make one change across many repositories, review it, and publish it",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	on := a.onCampaign
	var force bool
	remove := on("delete NAME", "Forget a campaign that has nothing open or unpublished", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		if force {
			return a.client.AbandonCampaign(ctx, args[0])
		}
		return a.client.DeleteCampaign(ctx, args[0])
	})
	remove.Flags().BoolVar(&force, "force", false, "abandon its open pull requests and unpublished commits")
	group.AddCommand(
		a.campaignRunCommand(),
		on("show NAME", "Print the table of repositories, with how their pull requests stand", cobra.ExactArgs(1), a.showCampaign),
		on("diff NAME [REPO...]", "Print each distinct change once, with its repositories", cobra.MinimumNArgs(1), func(ctx context.Context, args []string) error {
			changes, err := a.client.Changes(ctx, args[0], args[1:]...)
			if err != nil {
				return err
			}
			return present(a, changes, func(changes *pb.ChangeList) { a.print.Changes(args[0], changes) })
		}),
		a.campaignPublishCommand(),
		a.campaignFollowCommand(),
		on("merge NAME [REPO...]", "Merge the pull requests that are green and approved", cobra.MinimumNArgs(1), a.mergePulls),
		on("close NAME [REPO...]", "Close the open pull requests", cobra.MinimumNArgs(1), a.closePulls),
		a.campaignAskCommand(),
		on("list", "List all campaigns", cobra.NoArgs, func(ctx context.Context, _ []string) error {
			campaigns, err := a.client.Campaigns(ctx)
			if err != nil {
				return err
			}
			return present(a, campaigns, a.print.Campaigns)
		}),
		on("stop NAME", "Stop a campaign; 'run' carries it on", cobra.ExactArgs(1), a.stopCampaign),
		remove,
	)
	return group
}

func (a *app) onCampaign(use, short string, args cobra.PositionalArgs, run func(context.Context, []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: takes(args), ValidArgsFunction: a.completeCampaigns, RunE: a.withClient(run)}
}

// patienceWithOthers is how long a command waits for what it could do without.
const patienceWithOthers = 30 * time.Second

func (a *app) showCampaign(ctx context.Context, args []string) error {
	current, err := a.client.Campaign(ctx, args[0])
	if slices.ContainsFunc(current.GetRepos(), func(repo *pb.Repo) bool {
		return repo.GetPullRequestState() == pb.PullRequestState_PULL_REQUEST_STATE_OPEN
	}) {
		asking, cancel := context.WithTimeout(ctx, patienceWithOthers)
		defer cancel()
		err = a.hostPublisher(ctx)
		if err == nil {
			err = a.client.Refresh(asking, current)
		}
		if err != nil {
			a.print.Note("Some pull requests are shown as they last stood: " + err.Error())
		}
		current, err = a.client.Campaign(ctx, args[0])
	}
	if err != nil {
		return err
	}
	return present(a, current, a.print.Campaign)
}

func (a *app) stopCampaign(ctx context.Context, args []string) error {
	if err := a.client.StopCampaign(ctx, args[0]); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, patienceWithOthers)
	defer cancel()
	ended, err := a.client.WatchCampaign(waiting, args[0], nil)
	if errors.Is(err, context.DeadlineExceeded) {
		a.print.Note("It has been told to stop, and has not ended yet.")
		ended, err = a.client.Campaign(ctx, args[0])
	}
	if err != nil {
		return err
	}
	return present(a, ended, a.print.RoundResult)
}
