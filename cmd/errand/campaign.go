package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/remote"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) campaignCommand() *cobra.Command {
	group := &cobra.Command{
		Use:   "campaign",
		Short: "Make one change across many repositories, review it, and publish it",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	on := func(use, short string, args cobra.PositionalArgs, run func(context.Context, []string) error) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: takes(args), ValidArgsFunction: a.completeCampaigns, RunE: a.withClient(run)}
	}
	var pullRequests bool
	publish := on("publish NAME [REPO...]", "Push the branches; with --pr, open or update their pull requests", cobra.MinimumNArgs(1), func(ctx context.Context, args []string) error {
		return a.publish(ctx, client.Publishing{Campaign: args[0], Repos: args[1:], PullRequests: pullRequests})
	})
	publish.Long = "Push the branches of all changed repositories, or of some. This is the approval.\n" +
		"A REPO is a URL or a name. As REPO@COMMIT, or as the id of a change from 'errand campaign diff', it is refused if it is no longer what you saw."
	publish.Flags().BoolVar(&pullRequests, "pr", false, "open a pull request for each, or update the one that is open")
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
		publish,
		on("list", "List all campaigns", cobra.NoArgs, func(ctx context.Context, _ []string) error {
			campaigns, err := a.client.Campaigns(ctx)
			if err != nil {
				return err
			}
			return present(a, campaigns, a.print.Campaigns)
		}),
		on("stop NAME", "Stop a campaign; 'run' carries it on", cobra.ExactArgs(1), a.stopCampaign),
		on("delete NAME", "Forget a campaign, with all that it has not published", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
			return a.client.DeleteCampaign(ctx, args[0])
		}),
	)
	return group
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

func (a *app) publish(ctx context.Context, what client.Publishing) error {
	if err := a.hostPublisher(ctx); err != nil {
		return err
	}
	what.Each = a.print.Published
	repos, err := a.client.Publish(ctx, what)
	if err != nil {
		return err
	}
	if err := present(a, &pb.Campaign{Name: what.Campaign, Repos: repos}, func(*pb.Campaign) { a.print.Publishing(repos) }); err != nil {
		return err
	}
	if slices.ContainsFunc(repos, func(repo *pb.Repo) bool { return repo.GetError() != "" }) {
		return exitFailed
	}
	return nil
}

// hostPublisher reaches remotes for this command alone, unless there is a cluster to do it.
func (a *app) hostPublisher(ctx context.Context) (err error) {
	if !a.local() {
		return nil
	}
	if a.config, err = a.loadConfig(); err != nil {
		return err
	}
	publisher := a.toolhostOf(place{})
	publisher.Repositories = a.repositories([]string{remote.Any}, 1)
	_, err = a.host(ctx, system.Roles{Toolhost: publisher})
	return err
}
