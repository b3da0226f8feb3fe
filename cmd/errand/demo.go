package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/demo"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/toolhost"
)

func (a *app) demoCommand() *cobra.Command {
	var page, many bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Watch three sub-agents work on a sample project; needs no key",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return a.demo(command.Context(), page, many) },
	}
	command.Flags().BoolVar(&page, "web", false, "show it on the web page instead")
	command.Flags().BoolVar(&many, "campaign", false, "show one change across a dozen sample repositories")
	return command
}

// demo takes none of the user's servers, keys or configuration. It shares only the state folder, so that show and undo work afterwards.
func (a *app) demo(ctx context.Context, page, many bool) error {
	watched := page || a.attended()
	stage, err := demo.Start(watched)
	if err != nil {
		return err
	}
	defer stage.Close()
	a.server, a.model, a.contextWindow, a.config = "", scripted.Model, demo.ContextWindow, userConfig{File: new(config.File)}
	workspace, err := a.place(stage.Dir)
	if err == nil {
		err = a.useModels(model.Options{BaseURL: stage.ModelURL})
	}
	if err == nil {
		err = a.connect(ctx, bus.Options{Private: true})
	}
	if err == nil && many {
		return a.demoCampaign(ctx, stage, workspace, page)
	} else if err == nil {
		err = stage.Project()
	}
	var leftOut error
	if err == nil {
		leftOut = a.demoShell(ctx, workspace)
		a.config.Shell.Enabled = new(leftOut == nil)
		ctx, err = a.hostAll(ctx, workspace)
	}
	if err != nil {
		return err
	}
	a.print.Note(fmt.Sprintf("Demo: only the model is scripted. The broker, the agents, their tools and the files are real.\nThe sample project is in %s", workspace.dir))

	if leftOut != nil {
		a.print.Note("Left out: running the failing test and the formatter, since " + leftOut.Error())
	}
	task := a.task(workspace)
	task.Prompt, task.Attended, task.Allow = demo.Prompt, watched, demo.Allow(watched)
	id, err := a.client.Submit(ctx, task)
	if err != nil {
		return err
	}
	if page {
		return a.servePage(ctx, pageAddress, task)
	}
	return a.follow(ctx, id, true)
}

func (a *app) demoCampaign(ctx context.Context, stage *demo.Stage, workspace place, page bool) error {
	request, err := stage.Campaign(ctx, a.task(place{}))
	if err == nil {
		ctx, err = a.hostRound(ctx, request, workspace)
	}
	if err == nil {
		err = a.client.RunCampaign(ctx, request)
	}
	if err != nil {
		return err
	}
	a.print.Note("Demo: only the model is scripted. The clones, the sandbox, the check and the commits are real.\nThe sample repositories are in " + stage.Dir)
	if page {
		return a.servePage(ctx, pageAddress, a.task(workspace))
	}
	_, err = a.watchRound(ctx, request.GetName(), true)
	return err // one repository is meant to fail
}

// demoShell says why the demo's commands cannot run, if they cannot.
func (a *app) demoShell(ctx context.Context, workspace place) error {
	if _, err := toolhost.TrySandbox(ctx, *a.toolhostOf(workspace)); err != nil {
		return err
	}
	if _, err := exec.LookPath("python3"); err != nil {
		return errors.New("the sample project needs python3")
	}
	return nil
}
