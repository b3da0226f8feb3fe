package main

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/toolhost"
)

func (s *settings) uploadFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&s.upload, "upload", false, "run on the cluster with this folder's files; what you approve is written here")
}

// folders keeps the folders that this person has uploaded in step with the cluster.
func (a *app) folders() toolhost.Folders {
	return toolhost.Folders{Bus: a.bus, StateDir: a.stateDir, Config: func(dir string) (own toolhost.Config, err error) {
		if a.config.Source == nil {
			a.config, err = a.loadConfig()
		}
		return *a.toolhostOf(workspaceRef{dir: dir}), err
	}}
}

// uploadPlace sends the current folder to the cluster, and returns the workspace that it is there.
func (a *app) uploadPlace(ctx context.Context) (workspaceRef, error) {
	switch {
	case a.local():
		return workspaceRef{}, usagef("--upload sends this folder to a cluster: name one with --server or --config")
	case a.workspace != "":
		return workspaceRef{}, usagef("--upload makes this folder the workspace: leave --workspace out")
	case len(a.allow) > 0:
		return workspaceRef{}, usagef("with --upload, only your approval writes to this folder: leave --allow out")
	}
	dir, err := folderOf("")
	if err != nil {
		return workspaceRef{}, err
	}
	name, sent, err := a.folders().Add(ctx, dir)
	if err == nil {
		a.print.Note(fmt.Sprintf("Uploaded %d of %d files. Ignored and closed ones stay here.", sent.Sent, sent.Files))
	}
	if err == nil && len(sent.TooLarge) > 0 {
		a.print.Note("Left out, being too large for an agent to read: " + text.List(sent.TooLarge, 5))
	}
	return workspaceRef{name, dir}, err
}
