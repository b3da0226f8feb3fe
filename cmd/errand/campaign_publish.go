package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxBodyBytes leaves room for errand's own lines in GitHub's 65,536 characters.
const maxBodyBytes = 60_000

// pullFlags say how pull requests are opened.
type pullFlags struct {
	draft             bool
	reviewers, labels []string
	bodyFile          string
}

func (f *pullFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.draft, "draft", false, "open pull requests as drafts")
	flags.StringArrayVar(&f.reviewers, "reviewer", nil, "ask this `user` to review each pull request; repeatable")
	flags.StringArrayVar(&f.labels, "label", nil, "give each pull request this `label`; repeatable")
	flags.StringVar(&f.bodyFile, "body-file", "", "take the pull requests' description from this `file`")
}

func (f *pullFlags) options() (options *pb.PullRequestOptions, err error) {
	options = &pb.PullRequestOptions{Draft: f.draft, Reviewers: f.reviewers, Labels: f.labels, Approver: gitAuthor("").GetName()}
	if f.bodyFile != "" {
		if options.Body, err = text.ReadFile(config.ExpandHome(f.bodyFile), maxBodyBytes); err != nil {
			return nil, usagef("--body-file %w", err)
		}
	}
	return options, nil
}

func (a *app) campaignPublishCommand() *cobra.Command {
	var pullRequests bool
	var f pullFlags
	command := a.onCampaign("publish NAME [REPO...]", "Push the branches; with --pr, open or update their pull requests", cobra.MinimumNArgs(1), func(ctx context.Context, args []string) error {
		if !pullRequests && (f.draft || len(f.reviewers)+len(f.labels)+len(f.bodyFile) > 0) {
			return usagef("--draft, --reviewer, --label and --body-file are for pull requests: add --pr")
		}
		options, err := f.options()
		if err != nil {
			return err
		}
		return a.order(ctx, a.client.Publish, client.Publishing{Campaign: args[0], Repos: args[1:], PullRequests: pullRequests, Options: options}, "No repository has a commit to publish.")
	})
	command.Long = "Push the branches of all changed repositories, or of some, and post the replies and closings that wait. This is the approval.\n" +
		"A REPO is a URL or a name. As REPO@COMMIT, or as the id of a change from 'errand campaign diff', it is refused if it is no longer what you saw."
	command.Flags().BoolVar(&pullRequests, "pr", false, "open a pull request for each, or update the one that is open")
	f.add(command.Flags())
	return command
}

const noneOpen = "No pull request is open."

func (a *app) mergePulls(ctx context.Context, args []string) error {
	return a.order(ctx, a.client.Merge, client.Publishing{Campaign: args[0], Repos: args[1:]}, noneOpen)
}

func (a *app) closePulls(ctx context.Context, args []string) error {
	return a.order(ctx, a.client.ClosePullRequests, client.Publishing{Campaign: args[0], Repos: args[1:]}, noneOpen)
}

// order has something done at the forge for each repository. None is what it says if no repository qualifies.
func (a *app) order(ctx context.Context, do func(context.Context, client.Publishing) ([]*pb.Repo, error), what client.Publishing, none string) error {
	if err := a.hostPublisher(ctx); err != nil {
		return err
	}
	what.Each = a.print.Published
	repos, err := do(ctx, what)
	if err != nil {
		return err
	}
	if err := present(a, &pb.Campaign{Name: what.Campaign, Repos: repos}, func(*pb.Campaign) { a.print.Publishing(repos, none) }); err != nil {
		return err
	}
	if slices.ContainsFunc(repos, func(repo *pb.Repo) bool { return repo.GetError() != "" && repo.GetState() != campaign.Skipped }) {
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
	publisher := a.toolhostOf(workspaceRef{})
	publisher.Repositories = a.repositories([]string{remote.Any}, 1)
	_, err = a.host(ctx, system.Roles{Toolhost: publisher})
	return err
}
