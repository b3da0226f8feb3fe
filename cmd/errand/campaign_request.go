package main

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/cmd/errand/internal/repolist"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// roundFlags are what 'campaign run' and 'campaign ask' have beyond a task's flags.
type roundFlags struct {
	file, list, issues, scriptFile, agent string
	organisation                          pb.Organisation
	checkout                              pb.Checkout
	only                                  []string
	limit, concurrency, maxFailures       int32
	every                                 time.Duration
	retryFailed, redo, detach             bool
}

// roundFlags adds those that the two commands share.
func (a *app) roundFlags(command *cobra.Command, f *roundFlags) {
	flags := command.Flags()
	flags.StringVar(&f.list, "repos", "", "a `file` with a git URL or a folder on each line; - is standard input")
	flags.StringVar(&f.organisation.Name, "org", "", "take the repositories of this `FORGE/NAME`, such as github/acme")
	flags.StringVar(&f.organisation.Topic, "topic", "", "with --org, only those with this topic")
	flags.StringVar(&f.organisation.Match, "match", "", "with --org, only those whose names match this `glob`")
	flags.StringVar(&f.checkout.Condition, "if", "", "skip each repository in which this `command` fails")
	flags.Int32Var(&f.limit, "limit", 0, "a trial: start only so many repositories")
	flags.StringArrayVar(&f.only, "only", nil, "work on this `repository` of the list alone; repeatable")
	flags.StringVar(&f.checkout.Base, "base", "", "the `branch` to start from (default: each repository's own default)")
	flags.StringVar(&f.agent, "agent", "", "run this sub-agent alone, with no lead")
	flags.Int32Var(&f.concurrency, "concurrency", campaign.DefaultConcurrency, "repositories at a time")
	flags.Int32Var(&f.maxFailures, "max-failures", campaign.DefaultMaxFailures, "start no more after so many failures in a row; 0 is no limit")
	flags.BoolVar(&f.retryFailed, "retry-failed", false, "try the repositories that have failed again")
	a.hostFlags(flags)
	a.poolFlag(flags)
	a.untrustedFlag(flags)
	a.allowHostFlag(flags)
	a.limitFlags(flags)
	flags.Lookup("max-cost").Usage = "US `dollars` for the whole campaign, earlier rounds included (default: no limit)"
	flags.Lookup("untrusted").Usage = "ignore the repositories' own agents, instructions and skills"
	command.MarkFlagsMutuallyExclusive("repos", "org")
	completeFlag(command, "agent", a.completeAgents)
}

// readRound returns the request that the command line and its files come to.
func (a *app) readRound(flags *pflag.FlagSet, f *roundFlags, args []string) (request *pb.CampaignRequest, err error) {
	file := new(config.Campaign)
	if f.file != "" {
		if file, err = a.readCampaignFile(flags, f); err != nil {
			return nil, usage(err)
		}
	}
	switch {
	case f.concurrency < 1:
		return nil, usagef("--concurrency must be at least 1")
	case f.organisation.GetName() == "" && f.organisation.GetTopic()+f.organisation.GetMatch() != "":
		return nil, usagef("--topic and --match choose among an organisation's repositories: name one with --org")
	case len(args) > 1 && args[1] == "-" && f.list == "-":
		return nil, usagef("standard input can hold the prompt or the list, not both")
	}
	if f.scriptFile != "" {
		if f.checkout.Script, err = text.ReadFile(config.ExpandHome(f.scriptFile), client.MaxPromptBytes); err != nil {
			return nil, usagef("--script-file %w", err)
		}
	}
	if a.local() {
		if a.config, err = a.loadConfig(); err != nil {
			return nil, err
		}
	}
	task := a.newTask(workspaceRef{})
	task.Agent, task.Prompt, task.Checkout = f.agent, file.Prompt, proto.CloneOf(&f.checkout)
	task.Checkout.Author = gitAuthor("")
	if len(args) > 1 {
		if task.Prompt, err = a.readPrompt(args[1]); err != nil {
			return nil, err
		}
	}
	task.Prompt = secret.Mask(task.GetPrompt()) // the earlier round's is stored masked, and the two are compared
	request = &pb.CampaignRequest{
		Name: args[0], Task: task, Issues: f.issues, Limit: f.limit, Only: f.only, RetryFailed: f.retryFailed, Redo: f.redo,
		Concurrency: f.concurrency, MaxFailures: cmp.Or(f.maxFailures, loop.NoLimit),
	}
	if f.every > 0 {
		request.Every = durationpb.New(f.every)
	}
	for _, name := range slices.Sorted(maps.Keys(file.Overrides)) {
		own := file.Overrides[name]
		request.Overrides = append(request.Overrides, &pb.Override{Repository: name, Prompt: own.Prompt, Script: own.Script, Check: own.Check, Base: own.Base, Skip: own.Skip})
	}
	return request, a.readList(request, f, file)
}

// readCampaignFile sets each flag that the command line has left to the file.
func (a *app) readCampaignFile(flags *pflag.FlagSet, f *roundFlags) (*config.Campaign, error) {
	file, err := config.LoadCampaign(config.ExpandHome(f.file))
	if err != nil {
		return nil, err
	}
	replacedBy := map[string]string{"script": "script-file", "script-file": "script", "org": "repos", "topic": "repos", "match": "repos"}
	set := func(name string, values ...string) {
		if flags.Changed(name) || flags.Changed(replacedBy[name]) {
			return
		}
		for _, value := range values {
			err = cmp.Or(err, flags.Set(name, value))
		}
	}
	for name, value := range file.Flags() {
		set(name, value)
	}
	set("allow-host", file.AllowHost...)
	return file, err
}

func (a *app) readList(request *pb.CampaignRequest, f *roundFlags, file *config.Campaign) (err error) {
	switch {
	case f.organisation.GetName() != "":
		request.Organisation = proto.CloneOf(&f.organisation)
	case f.list == "":
		request.Repositories = file.Repos
	default:
		var logChannel []string
		if request.Repositories, logChannel, err = repolist.Load(config.ExpandHome(f.list)); err != nil {
			return usagef("--repos %w", err)
		}
		for _, note := range logChannel[:min(len(logChannel), 5)] {
			a.print.Note(note)
		}
	}
	return nil
}

// carryOver takes from the round before each setting that was not given. A trial's limit and a schedule are for one command only.
func carryOver(request, earlier *pb.CampaignRequest, flags *pflag.FlagSet) {
	task, was := request.GetTask(), earlier.GetTask()
	limits, checkout := task.GetLimits(), task.GetCheckout()
	task.Prompt, checkout.Author = cmp.Or(task.GetPrompt(), was.GetPrompt()), was.GetCheckout().GetAuthor()
	task.ReadOnly, task.OutputSchema = was.GetReadOnly(), was.GetOutputSchema()
	if len(request.GetRepositories()) == 0 && request.GetOrganisation() == nil {
		request.Repositories, request.Organisation = earlier.GetRepositories(), earlier.GetOrganisation()
	}
	if !flags.Changed("script") && !flags.Changed("script-file") {
		checkout.Script = was.GetCheckout().GetScript()
	}
	for name, keep := range map[string]func(){
		"file":             func() { request.Overrides = earlier.GetOverrides() },
		"issues":           func() { request.Issues = earlier.GetIssues() },
		"if":               func() { checkout.Condition = was.GetCheckout().GetCondition() },
		"signoff":          func() { checkout.Signoff = was.GetCheckout().GetSignoff() },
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
