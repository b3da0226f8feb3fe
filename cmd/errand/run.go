package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/schema"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) runCommand() *cobra.Command {
	var agent, continues, branch, base string
	var detach, mayAsk bool
	var attach []string
	command := &cobra.Command{
		Use:   "run PROMPT",
		Short: "Run one task; - reads the prompt from standard input",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New(`give one prompt, in quotes: errand run "How does auth work?"`)
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			if base != "" && branch == "" {
				return usagef("--base says where a branch starts: name one with --branch")
			}
			prompt, err := a.readPrompt(args[0])
			if err != nil {
				return err
			}
			attachments, err := a.readAttachments(attach, args[0] == "-")
			if err != nil {
				return err
			}
			outputSchema, err := schema.Load(a.schemaFile)
			if err != nil {
				return usagef("--output-schema %w", err)
			}
			ctx, task, err := a.connectAndStartRoles(command.Context(), a.slots+1, detach)
			if err == nil && continues == "last" {
				continues, err = a.lastTask(ctx, task.GetWorkspace(), false)
			}
			if err != nil {
				return err
			}
			task.Prompt, task.Agent, task.Continues, task.Attended = prompt, agent, continues, !detach && a.attended()
			task.Attachments, task.OutputSchema, task.MayAsk = attachments, outputSchema, mayAsk
			here, _ := a.localWorkspace() // prepare has checked it
			if err := a.maskAttachments(ctx, here.dir, attachments...); err != nil {
				return err
			}
			if branch != "" {
				task.Checkout = &pb.Checkout{Branch: branch, Base: base, Author: gitAuthor(here.dir)}
			}
			check, err := a.agentCheck(ctx, task, detach)
			if err == nil {
				err = check(agent)
			}
			if err != nil {
				return err
			}
			id, err := a.client.Submit(ctx, task)
			switch {
			case errors.Is(err, client.ErrNotFound):
				return usage(err)
			case err != nil:
				return err
			case detach:
				a.warnOfAbsences(ctx, task)
				queued := &pb.Report{Id: id, Status: pb.Status_STATUS_QUEUED, Workspace: task.GetWorkspace(), Prompt: prompt}
				return present(a, queued, func(*pb.Report) { fmt.Println(id) })
			}
			return a.follow(ctx, id, a.local())
		},
	}
	flags := command.Flags()
	flags.StringVar(&agent, "agent", "", "run this sub-agent alone, with no lead")
	flags.StringVar(&continues, "continue", "", "follow up on this earlier `task`, or on the last, with its history")
	flags.StringVar(&branch, "branch", "", "commit what is accepted to this branch, and leave your files, index and HEAD alone")
	flags.StringVar(&base, "base", "", "with --branch, the `commit` to start from (default: the branch if it exists, else HEAD)")
	flags.StringArrayVar(&attach, "attach", nil, "add this text or image `file` to the prompt; - is standard input; repeatable")
	flags.BoolVar(&detach, "detach", false, "print the task's id and leave it with a cluster or a running 'errand serve'")
	flags.BoolVar(&mayAsk, "attended", false, "the task may ask questions, for 'errand answer' (default: only on a terminal)")
	a.taskFlags(flags)
	a.schemaFlag(flags)
	a.uploadFlag(flags)
	command.MarkFlagsMutuallyExclusive("upload", "branch")
	a.slotsFlag(flags)
	completeFlag(command, "agent", a.completeAgents)
	completeFlag(command, "continue", a.completeTasks)
	return command
}

// warnOfAbsences is for work that nobody stays to see wait. It is queued already, so a failure to ask is no failure.
func (a *app) warnOfAbsences(ctx context.Context, task *pb.Task) {
	warnings, _ := a.client.Absences(ctx, task)
	for _, warning := range warnings {
		a.print.Note(warning)
	}
}

func (a *app) readPrompt(argument string) (string, error) {
	if argument != "-" {
		return argument, nil
	}
	prompt, err := text.Read(os.Stdin, client.MaxPromptBytes)
	if err != nil {
		return "", usagef("read the prompt: %w", err)
	}
	if strings.ContainsRune(prompt, utf8.RuneError) { // not refused: a piped log may hold a stray byte
		a.print.Note("Standard input is not all UTF-8, so some characters could not be read.")
	}
	return prompt, nil
}

// conversationWithin is how many tasks back a conversation is looked for.
const conversationWithin = 100

// lastTask can pass over the jobs of single agents, if there is a task of the lead's to go back to.
func (a *app) lastTask(ctx context.Context, workspace string, preferLead bool) (string, error) {
	latest, err := a.client.Tasks(ctx, workspace, conversationWithin)
	if err != nil || len(latest.GetTasks()) == 0 {
		return "", cmp.Or(err, usagef("there is no earlier task in %s to follow up", workspace))
	}
	led := slices.DeleteFunc(slices.Clone(latest.GetTasks()), func(task *pb.Report) bool {
		return len(task.GetRuns()) > 0 && task.GetRuns()[0].GetAgent() != definitions.Lead
	})
	if preferLead && len(led) > 0 {
		latest.Tasks = led
	}
	last := slices.MaxFunc(latest.GetTasks(), func(a, b *pb.Report) int { return a.GetStartedAt().AsTime().Compare(b.GetStartedAt().AsTime()) })
	for err == nil && last.GetRewound() {
		if last.GetContinues() == "" {
			return "", usagef("the last conversation was rewound to its start, so there is nothing to follow up: begin a new one")
		}
		last, err = a.client.Report(ctx, last.GetContinues())
	}
	return last.GetId(), err
}

// connectAndStartRoles readies all that tasks need, and returns a task with the settings filled in.
// Detached tasks go to roles that other processes run.
func (a *app) connectAndStartRoles(ctx context.Context, agentsAtOnce int, detach bool) (context.Context, *pb.Task, error) {
	workspace, err := a.localWorkspace()
	if err == nil && a.local() {
		err = a.configure(agentsAtOnce)
	}
	if err == nil {
		err = a.connect(ctx, bus.Options{Private: a.local() && !detach})
	}
	if err == nil {
		workspace, err = a.taskWorkspace(ctx)
	}
	switch {
	case err != nil:
	case !detach:
		ctx, err = a.hostAll(ctx, workspace)
	case a.local():
		if served, _ := a.bus.Served(ctx, workspace.name); !served {
			err = usagef("nothing would carry the task on: start 'errand serve' in this workspace, or give --server")
		}
	}
	if err != nil {
		return nil, nil, err
	}
	return ctx, a.newTask(workspace), nil
}

func (a *app) newTask(workspace workspaceRef) *pb.Task {
	task := &pb.Task{
		Workspace: workspace.name, Model: a.defaultModel(), Pool: a.pool, Allow: a.allow, AllowHosts: a.allowHosts, AllowRead: a.allowRead, ReadOnly: a.readOnly, Untrusted: a.untrusted,
		ContextWindow: int32(min(a.contextWindow, 1<<30)), ReasoningEffort: a.effort,
		Limits: &pb.Limits{
			Steps: cmp.Or(a.maxSteps, loop.NoLimit), Tokens: cmp.Or(a.maxTokens, loop.NoLimit),
			Agents: cmp.Or(a.maxAgents, loop.NoLimit), Time: durationpb.New(cmp.Or(a.timeout, loop.NoLimit)), CostUsd: a.maxCost,
		},
	}
	if a.idleTimeout > 0 {
		task.IdleTimeout = durationpb.New(a.idleTimeout)
	}
	return task
}

// agentCheck returns a function that says why an agent could not start, as far as that can be known now.
func (a *app) agentCheck(ctx context.Context, task *pb.Task, detach bool) (func(name string) error, error) {
	if served, err := a.bus.Served(ctx, task.GetWorkspace()); !served {
		return func(string) error { return nil }, err // the task will wait for one, and say so
	}
	catalog, err := a.client.CatalogFor(ctx, task)
	if errors.Is(err, client.ErrRefused) {
		return nil, usage(err)
	}
	return func(name string) error {
		agent, err := definitions.Find(catalog, cmp.Or(name, definitions.Lead))
		if err != nil || !a.local() || detach {
			return usage(err)
		}
		if err := a.models.Check(a.modelOf(agent)); err != nil || a.maxCost == 0 {
			return usage(err)
		}
		for _, other := range catalog.GetAgents() {
			if other == agent || (agent.GetName() == definitions.Lead && !other.GetManual()) {
				err = cmp.Or(err, a.models.CheckPrice(a.modelOf(other)))
			}
		}
		return usage(err)
	}, err
}

// modelOf is empty for the default model.
func (a *app) modelOf(agent *pb.Agent) string {
	if agent.GetForeign() && !a.models.HasAlias(agent.GetModel()) {
		return ""
	}
	return agent.GetModel()
}
