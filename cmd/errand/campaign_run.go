package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/cmd/errand/internal/repolist"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
)

// roundFlags are what 'campaign run' has beyond a task's flags.
type roundFlags struct {
	list, agent               string
	checkout                  pb.Checkout
	concurrency, maxFailures  int32
	retryFailed, redo, detach bool
}

func (a *app) campaignRunCommand() *cobra.Command {
	f := new(roundFlags)
	command := &cobra.Command{
		Use:   "run NAME [PROMPT]",
		Short: "Make one change in each of many repositories; with only NAME, carry on",
		Long: "Make one change in each of many repositories. The script goes first, an agent is called only where that is not enough,\n" +
			"and the check decides whether the change worked. Nothing reaches a remote before 'errand campaign publish'.\n" +
			"Run again, it carries on, with the settings that it had wherever no flag is given.",
		Example: `  errand campaign run go-1-26 --repos repos.txt --script 'go mod edit -go=1.26' --check 'go vet ./...' "Move to Go 1.26."
  errand campaign run go-1-26 --retry-failed`,
		Args:              takes(cobra.RangeArgs(1, 2)),
		ValidArgsFunction: a.completeCampaigns,
		RunE: func(command *cobra.Command, args []string) error {
			return a.runRound(command.Context(), command.Flags(), f, args)
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.list, "repos", "", "a `file` with a git URL or a folder on each line; - is standard input")
	flags.StringVar(&f.checkout.Script, "script", "", "a `command` that runs first in each repository, in the sandbox")
	flags.StringVar(&f.checkout.Check, "check", "", "a `command` that must pass on the tree that is committed")
	flags.StringVar(&f.checkout.Title, "title", "", "of the commits and pull requests (default: the prompt's first line)")
	flags.StringVar(&f.checkout.Base, "base", "", "the `branch` to start from (default: each repository's own default)")
	flags.StringVar(&f.checkout.Branch, "branch", "", "the branch to publish on (default errand/NAME)")
	flags.StringVar(&f.agent, "agent", "", "run this sub-agent alone, with no lead")
	flags.Int32Var(&f.concurrency, "concurrency", campaign.DefaultConcurrency, "repositories at a time")
	flags.Int32Var(&f.maxFailures, "max-failures", campaign.DefaultMaxFailures, "start no more after so many failures in a row; 0 is no limit")
	flags.BoolVar(&f.retryFailed, "retry-failed", false, "try the repositories that have failed again")
	flags.BoolVar(&f.redo, "redo", false, "do every repository again, from its latest commit")
	flags.BoolVar(&f.detach, "detach", false, "leave it with a cluster or a running 'errand serve'")
	a.hostFlags(flags)
	a.poolFlag(flags)
	a.untrustedFlag(flags)
	a.allowHostFlag(flags)
	a.limitFlags(flags)
	flags.Lookup("max-cost").Usage = "US `dollars` for the whole campaign, earlier rounds included (default: no limit)"
	flags.Lookup("untrusted").Usage = "ignore the repositories' own agents, instructions and skills"
	completeFlag(command, "agent", a.completeAgents)
	return command
}

func (a *app) runRound(ctx context.Context, flags *pflag.FlagSet, f *roundFlags, args []string) (err error) {
	if f.concurrency < 1 {
		return usagef("--concurrency must be at least 1")
	}
	request := &pb.CampaignRequest{Name: args[0], RetryFailed: f.retryFailed, Redo: f.redo}
	if f.list != "" {
		var notes []string
		if request.Repositories, notes, err = repolist.Load(config.ExpandHome(f.list)); err != nil {
			return usagef("--repos %w", err)
		}
		for _, note := range notes[:min(len(notes), 5)] {
			a.print.Note(note)
		}
	}
	a.unnarrated = true
	if err := a.connect(ctx, bus.Options{Private: a.local() && !f.detach}); err != nil {
		return err
	}
	earlier, err := a.client.Campaign(ctx, request.GetName())
	if errors.Is(err, client.ErrNotFound) && f.list == "" {
		return usagef("there is no campaign %q to carry on: to start one, give --repos FILE", request.GetName())
	} else if err != nil && !errors.Is(err, client.ErrNotFound) {
		return err
	}
	if a.local() {
		if a.config, err = a.loadConfig(); err != nil {
			return err
		}
	}
	a.fillRequest(request, flags, f, earlier.GetRequest())
	if len(args) > 1 {
		if args[1] == "-" && f.list == "-" {
			return usagef("standard input can hold the prompt or the list, not both")
		} else if request.Task.Prompt, err = a.readPrompt(args[1]); err != nil {
			return err
		}
		request.Task.Prompt = secret.Mask(request.GetTask().GetPrompt()) // the earlier round's is stored masked, and the two are compared
	}
	busy := earlier.GetStatus() == pb.Status_STATUS_RUNNING || earlier.GetStatus() == pb.Status_STATUS_QUEUED
	if busy && f.list == "" && !f.retryFailed && !f.redo && sameRound(request, earlier.GetRequest()) {
		return a.followRound(ctx, request.GetName(), false)
	}
	if !f.retryFailed && !f.redo && !sameWork(request, earlier.GetRequest()) && slices.ContainsFunc(earlier.GetRepos(), func(repo *pb.Repo) bool { return repo.GetTask() != "" }) {
		return usagef("the campaign %s began with another prompt, script, check, base or branch. "+
			"Add --redo to use the new one everywhere, or --retry-failed to use it where there is no result yet", request.GetName())
	}
	return a.startRound(ctx, request, f.detach)
}

// fillRequest takes each setting from its flag if that was given, and otherwise from the round before.
func (a *app) fillRequest(request *pb.CampaignRequest, flags *pflag.FlagSet, f *roundFlags, earlier *pb.CampaignRequest) {
	task := a.task(place{})
	task.Agent, task.Checkout = f.agent, proto.CloneOf(&f.checkout)
	task.Checkout.Author = gitAuthor("")
	request.Task, request.Concurrency, request.MaxFailures = task, f.concurrency, cmp.Or(f.maxFailures, loop.NoLimit)
	if earlier == nil {
		return
	}
	was, limits, checkout := earlier.GetTask(), task.GetLimits(), task.GetCheckout()
	task.Prompt, checkout.Author = was.GetPrompt(), was.GetCheckout().GetAuthor()
	for name, keep := range map[string]func(){
		"script":           func() { checkout.Script = was.GetCheckout().GetScript() },
		"check":            func() { checkout.Check = was.GetCheckout().GetCheck() },
		"title":            func() { checkout.Title = was.GetCheckout().GetTitle() },
		"base":             func() { checkout.Base = was.GetCheckout().GetBase() },
		"branch":           func() { checkout.Branch = was.GetCheckout().GetBranch() },
		"agent":            func() { task.Agent = was.GetAgent() },
		"model":            func() { task.Model = cmp.Or(was.GetModel(), task.GetModel()) },
		"pool":             func() { task.Pool = was.GetPool() },
		"untrusted":        func() { task.Untrusted = was.GetUntrusted() },
		"allow-host":       func() { task.AllowHosts = was.GetAllowHosts() },
		"allow-read":       func() { task.AllowRead = was.GetAllowRead() },
		"context-window":   func() { task.ContextWindow = was.GetContextWindow() },
		"idle-timeout":     func() { task.IdleTimeout = was.GetIdleTimeout() },
		"reasoning-effort": func() { task.ReasoningEffort = was.GetReasoningEffort() },
		"max-steps":        func() { limits.Steps = was.GetLimits().GetSteps() },
		"max-agents":       func() { limits.Agents = was.GetLimits().GetAgents() },
		"max-tokens":       func() { limits.Tokens = was.GetLimits().GetTokens() },
		"max-cost":         func() { limits.CostUsd = was.GetLimits().GetCostUsd() },
		"timeout":          func() { limits.Time = was.GetLimits().GetTime() },
		"concurrency":      func() { request.Concurrency = earlier.GetConcurrency() },
		"max-failures":     func() { request.MaxFailures = earlier.GetMaxFailures() },
	} {
		if !flags.Changed(name) {
			keep()
		}
	}
}

// sameWork reports whether two rounds ask the same of a repository.
func sameWork(a, b *pb.CampaignRequest) bool {
	work := func(request *pb.CampaignRequest) [5]string {
		checkout := request.GetTask().GetCheckout()
		return [5]string{request.GetTask().GetPrompt(), checkout.GetScript(), checkout.GetCheck(), checkout.GetBase(), campaign.Branch(request)}
	}
	return work(a) == work(b)
}

func sameRound(a, b *pb.CampaignRequest) bool {
	return sameWork(a, b) && proto.Equal(a.GetTask().GetLimits(), b.GetTask().GetLimits()) && a.GetConcurrency() == b.GetConcurrency() && a.GetMaxFailures() == b.GetMaxFailures()
}
