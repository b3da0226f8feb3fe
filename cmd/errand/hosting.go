package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/model"
	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/toolhost"
)

// configure reads the configuration file and sets up the model client, for that many agents at once.
func (a *app) configure(agentsAtOnce int) (err error) {
	if a.config.Source == nil {
		if a.config, err = a.loadConfig(); err != nil {
			return err
		}
	}
	options := model.FromEnvironment(a.config.Source)
	options.Concurrency = agentsAtOnce
	return a.useModels(options)
}

func (a *app) useModels(options model.Options) (err error) {
	options.Default, options.ContextWindow, options.IdleTimeout = a.model, a.contextWindow, a.idleTimeout
	if a.models, err = model.NewRegistry(options); err != nil {
		return usage(err)
	}
	a.closers = append(a.closers, a.models.Close)
	return nil
}

func (a *app) agentHost(slots int) *runner.Host {
	log := a.log
	if !a.logsProgress && a.logLevel == "" {
		log = log.Level(zerolog.ErrorLevel)
	}
	return &runner.Host{Bus: a.bus, Models: a.models, Slots: slots, Lease: a.lease, Log: log, Tracer: a.tracer}
}

func (a *app) toolhostOf(workspace workspaceRef) *toolhost.Config {
	return &toolhost.Config{
		Bus: a.bus, Name: workspace.name, Dir: workspace.dir, StateDir: a.stateDir,
		User: a.config.Source, UserFile: a.config.path, UserDir: a.config.dir, Home: a.config.home, Getenv: os.Getenv, Log: a.log, Tracer: a.tracer, Shared: !a.local(),
	}
}

func (a *app) repositories(globs []string, slots int) toolhost.Repositories {
	return toolhost.Repositories{Globs: globs, Slots: slots, Lease: a.lease}
}

func (a *app) allRoles(workspace workspaceRef) system.Roles {
	return system.Roles{
		Coordinator: a.agentHost(max(runner.TasksAtOnce, a.slots)),
		Worker:      a.agentHost(a.slots), Pool: a.pool, Toolhost: a.toolhostOf(workspace),
	}
}

// host runs roles until the command ends. The context that it returns also ends if a role fails.
func (a *app) host(ctx context.Context, roles system.Roles) (context.Context, error) {
	running, err := system.Start(ctx, roles)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	forget := context.AfterFunc(running.Alive(), func() { fail(context.Cause(running.Alive())) })
	a.hosted = running
	a.closers = append(a.closers, func() {
		forget()
		if err := running.Stop(); err != nil {
			a.print.Error(err)
		}
		fail(nil)
	})
	return ctx, nil
}

// hostAll runs all three roles for this command alone, unless there is a cluster to do it.
func (a *app) hostAll(ctx context.Context, workspace workspaceRef) (context.Context, error) {
	if !a.local() {
		return ctx, nil
	}
	return a.host(ctx, a.allRoles(workspace))
}

// hostToolhost serves a folder for this command alone, unless there is a cluster to do it.
func (a *app) hostToolhost(ctx context.Context, folder string) (err error) {
	if !a.local() || bus.IsCheckout(folder) {
		return nil
	}
	workspace, err := a.resolveWorkspace(folder)
	if _, missing := os.Stat(folder); errors.Is(missing, fs.ErrNotExist) && a.onlyDeciding {
		workspace, err = workspaceRef{folder, folder}, nil // its proposals can still be rejected
	}
	if err == nil && a.config.Source == nil {
		a.config, err = a.loadConfig()
	}
	if err == nil {
		own := a.toolhostOf(workspace)
		own.ForDecision = a.onlyDeciding
		_, err = a.host(ctx, system.Roles{Toolhost: own})
	}
	return err
}

// defaultModel is the model that a task names. On a cluster, without one, each process uses its own.
func (a *app) defaultModel() string {
	if a.local() {
		return cmp.Or(a.model, a.config.file().Model)
	}
	return a.model
}

// taskWorkspace returns the workspace that a task is to run in. On a cluster, unless --workspace
// names one, a toolhost must serve this very folder: another of the same name holds other code.
func (a *app) taskWorkspace(ctx context.Context) (workspaceRef, error) {
	if a.upload {
		return a.uploadPlace(ctx)
	} else if a.local() || a.workspace != "" {
		return a.resolveWorkspace("")
	}
	dir, err := folderOf("")
	if err != nil {
		return workspaceRef{}, err
	}
	if folder, err := a.bus.ServedFolder(ctx, filepath.Base(dir)); err != nil || folder == bus.FolderName(dir) {
		return workspaceRef{filepath.Base(dir), dir}, err
	}
	cluster, err := a.client.Status(ctx)
	if err != nil {
		return workspaceRef{}, err
	}
	var others []string
	for _, workspace := range cluster.GetWorkspaces() {
		if workspace.GetFolder() == bus.FolderName(dir) {
			return workspaceRef{workspace.GetName(), dir}, nil
		}
		others = append(others, fmt.Sprintf("%s (%s)", workspace.GetName(), workspace.GetFolder()))
	}
	return workspaceRef{}, usagef("no toolhost of the cluster serves this folder, %s. Send it there with --upload, name one of its workspaces with --workspace, or unset NATS_URL to work here. It has: %s",
		dir, cmp.Or(text.List(others, 10), "none"))
}

// localWorkspace returns the workspace's folder on this machine. With a cluster that is the current folder, and it has no name.
func (a *app) localWorkspace() (workspaceRef, error) {
	if a.local() {
		return a.resolveWorkspace("")
	}
	dir, err := folderOf("")
	return workspaceRef{dir: dir}, err
}
