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
	var page bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Watch three sub-agents work on a sample project; needs no key",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return a.demo(command.Context(), page) },
	}
	command.Flags().BoolVar(&page, "web", false, "show it on the web page instead")
	return command
}

// demo takes none of the user's servers, keys or configuration. It shares only the state folder, so that show and undo work afterwards.
func (a *app) demo(ctx context.Context, page bool) error {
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
