package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) campaignRunCommand() *cobra.Command {
	f := new(roundFlags)
	command := &cobra.Command{
		Use:   "run NAME [PROMPT]",
		Short: "Make one change in each of many repositories; with only NAME, carry on",
		Long: "Make one change in each of many repositories. The script goes first, an agent is called only where that is not enough,\n" +
			"and the check decides whether the change worked. Nothing reaches a remote before 'errand campaign publish'.\n" +
			"Run again, it carries on, with the settings that it had wherever no flag is given.",
		Example: `  errand campaign run go-1-26 --org github/acme --if 'test -e go.mod' --script 'go mod edit -go=1.26' --check 'go vet ./...' "Move to Go 1.26."
  errand campaign run go-1-26 --retry-failed`,
		Args:              takes(cobra.RangeArgs(1, 2)),
		ValidArgsFunction: a.completeCampaigns,
		RunE: func(command *cobra.Command, args []string) error {
			return a.runRound(command.Context(), command.Flags(), f, args)
		},
	}
	a.roundFlags(command, f)
	flags := command.Flags()
	flags.StringVar(&f.file, "file", "", "take the settings from this TOML `file`; a flag wins over it")
	flags.StringVar(&f.issues, "issues", "", "work on each open issue that someone with write access gave this `label`")
	flags.StringVar(&f.checkout.Script, "script", "", "a `command` that runs first in each repository, in the sandbox")
	flags.StringVar(&f.scriptFile, "script-file", "", "take the script from this `file`")
	flags.StringVar(&f.checkout.Check, "check", "", "a `command` that must pass on the tree that is committed")
	flags.StringVar(&f.checkout.Title, "title", "", "of the commits and pull requests (default: the prompt's first line)")
	flags.StringVar(&f.checkout.Branch, "branch", "", "the branch to publish on (default errand/NAME)")
	flags.BoolVar(&f.checkout.Signoff, "signoff", false, "add your Signed-off-by line to each commit")
	flags.DurationVar(&f.every, "every", 0, "keep running, and start over at this interval with what is new, merged, unchanged or failed")
	flags.BoolVar(&f.redo, "redo", false, "do every repository again, from its latest commit")
	flags.BoolVar(&f.detach, "detach", false, "leave it with a cluster or a running 'errand serve'")
	command.MarkFlagsMutuallyExclusive("script", "script-file")
	return command
}

func (a *app) runRound(ctx context.Context, flags *pflag.FlagSet, f *roundFlags, args []string) error {
	request, err := a.readRound(flags, f, args)
	if err != nil {
		return err
	}
	a.logsProgress = true
	if err := a.connect(ctx, bus.Options{Private: a.local() && !f.detach}); err != nil {
		return err
	}
	relisted := len(request.GetRepositories()) > 0 || request.GetOrganisation() != nil
	earlier, err := a.client.Campaign(ctx, request.GetName())
	if errors.Is(err, client.ErrNotFound) && !relisted {
		return usagef("there is no campaign %q to carry on: to start one, give --repos FILE or --org FORGE/NAME", request.GetName())
	} else if err != nil && !errors.Is(err, client.ErrNotFound) {
		return err
	}
	if earlier != nil {
		carryOver(request, earlier.GetRequest(), flags)
	}
	if isBusy(earlier) && !relisted && !f.retryFailed && !f.redo && sameRound(request, earlier.GetRequest()) {
		return a.followRound(ctx, request.GetName(), false)
	}
	if !f.retryFailed && !f.redo && !sameWork(request, earlier.GetRequest()) && slices.ContainsFunc(earlier.GetRepos(), func(repo *pb.Repo) bool { return repo.GetTask() != "" }) {
		return usagef("the campaign %s began with another prompt, script, check, condition, base or branch. "+
			"Add --redo to use the new one everywhere, or --retry-failed to use it where there is no result yet", request.GetName())
	}
	hosted := a.local() && !f.detach
	if ctx, err = a.startRound(ctx, request, hosted); err != nil {
		return err
	} else if !f.detach {
		return a.followRound(ctx, request.GetName(), hosted)
	}
	a.warnOfAbsences(ctx, request.GetTask())
	return a.leaveRound(ctx, request.GetName())
}

func isBusy(current *pb.Campaign) bool {
	return current.GetStatus() == pb.Status_STATUS_RUNNING || current.GetStatus() == pb.Status_STATUS_QUEUED
}

// sameWork reports whether two rounds ask the same of a repository.
func sameWork(a, b *pb.CampaignRequest) bool {
	work := func(request *pb.CampaignRequest) [7]string {
		task, checkout := request.GetTask(), request.GetTask().GetCheckout()
		return [7]string{task.GetPrompt(), task.GetOutputSchema(), checkout.GetCondition(), checkout.GetScript(), checkout.GetCheck(), checkout.GetBase(), campaign.Branch(request)}
	}
	return work(a) == work(b)
}

func sameRound(a, b *pb.CampaignRequest) bool {
	return sameWork(a, b) && proto.Equal(a.GetTask().GetLimits(), b.GetTask().GetLimits()) && a.GetConcurrency() == b.GetConcurrency() && a.GetMaxFailures() == b.GetMaxFailures()
}
