package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/cmd/errand/internal/demo"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/bus/broker"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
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

// demo takes none of the user's servers, keys, configuration or store, and leaves nothing behind.
func (a *app) demo(ctx context.Context, page, many bool) error {
	watched := page || a.attended()
	stage, err := demo.Start(watched)
	if err != nil {
		return err
	}
	a.closers, a.stateDir, a.print.Fleeting = append(a.closers, stage.Close), stage.StateDir, true
	a.server, a.model, a.contextWindow, a.config = "", scripted.Model, demo.ContextWindow, userConfig{Source: config.Fixed(new(config.File))}
	workspace, err := a.resolveWorkspace(stage.Dir)
	if err == nil {
		err = a.useModels(model.Options{BaseURL: stage.ModelURL})
	}
	if err == nil {
		err = a.connectInProcess(ctx)
	}
	if err == nil && many {
		return a.demoCampaign(ctx, stage, workspace, page)
	} else if err == nil {
		err = stage.Project(ctx)
	}
	var leftOut error
	if err == nil {
		leftOut = a.demoShell(ctx, workspace)
		a.config.file().Shell.Enabled = new(leftOut == nil)
		ctx, err = a.hostAll(ctx, workspace)
	}
	if err != nil {
		return err
	}
	a.print.Note(fmt.Sprintf("Demo: only the model is scripted. The broker, the agents, their tools and the files are real.\nUntil it ends, the sample project is in %s", workspace.dir))

	if leftOut != nil {
		a.print.Note("Left out: running the failing test and the formatter, since " + leftOut.Error())
	}
	task := a.newTask(workspace)
	task.Prompt, task.Attended, task.Allow = demo.Prompt, watched, demo.Allow(watched)
	id, err := a.client.Submit(ctx, task)
	if err != nil {
		return err
	}
	if page {
		return a.servePage(ctx, pageAddress, task, "")
	}
	if err := a.follow(ctx, id, true); !errors.Is(err, exitOK) || watched || a.json {
		return err
	}
	patches, err := a.client.Patches(ctx, id)
	if err == nil {
		a.print.Note("\nWhat it wrote, which a person would have been asked about:")
		a.print.Patches(patches)
	}
	return err
}

// connectInProcess starts a broker that ends with this command.
func (a *app) connectInProcess(ctx context.Context) error {
	server, err := broker.Start(a.stateDir)
	if err != nil {
		return err
	}
	a.closers = append(a.closers, func() { server.Shutdown(); server.WaitForShutdown() })
	if a.log, err = a.logger(false); err != nil {
		return err
	}
	if a.bus, err = bus.Connect(ctx, bus.Options{NATS: []nats.Option{nats.InProcessServer(server)}, Embedded: true, Private: true, Log: a.log}); err != nil {
		return err
	}
	a.client, a.closers = client.New(a.bus), append(a.closers, a.bus.Close)
	return nil
}

func (a *app) demoCampaign(ctx context.Context, stage *demo.Stage, workspace workspaceRef, page bool) error {
	forge, err := stage.Forge()
	if err != nil {
		return err
	}
	a.config.file().Forges = map[string]config.Forge{"demo": forge}
	request, err := stage.Campaign(ctx, a.newTask(workspaceRef{}))
	if err == nil {
		ctx, err = a.hostRound(ctx, request, workspace)
	}
	if err == nil {
		err = a.client.RunCampaign(ctx, request)
	}
	if err != nil {
		return err
	}
	name := request.GetName()
	a.print.Note("Demo: the model is scripted, and the forge is a stand-in. The clones, the sandbox, the check and the commits are real.\nUntil it ends, the sample repositories are in " + stage.Dir)
	if page {
		return a.servePage(ctx, pageAddress, a.newTask(workspace), "/campaign/"+name)
	}
	ended, err := a.watchRound(ctx, name, true)
	if err != nil {
		return err
	} else if a.json { // one repository is meant to fail
		return present(a, ended, nil)
	}
	a.print.RoundResult(ended)
	changes, err := a.client.Changes(ctx, name)
	if err != nil {
		return err
	}
	a.print.Note("\nEach distinct change, as 'errand campaign diff' shows it before anything is pushed:")
	a.print.Changes(name, changes)

	a.print.Note("Now 'errand campaign follow demo --push --merge'. CI fails on one pull request, which is mended:")
	if err := a.client.FollowCampaign(ctx, name, &pb.Follow{Push: true, Merge: true, Interval: durationpb.New(time.Second)}, 0, 0); err != nil {
		return err
	}
	ended, err = a.watchRound(ctx, name, true)
	if err == nil {
		a.print.RoundResult(ended)
	}
	return err
}

// demoShell says why the demo's commands cannot run, if they cannot.
func (a *app) demoShell(ctx context.Context, workspace workspaceRef) error {
	if _, err := toolhost.TrySandbox(ctx, *a.toolhostOf(workspace)); err != nil {
		return err
	}
	if _, err := exec.LookPath("python3"); err != nil {
		return errors.New("the sample project needs python3")
	}
	return nil
}
