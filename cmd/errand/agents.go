package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/agent/runner"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) agentsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "agents",
		Short: "List the agents, where each comes from, and why any file was skipped",
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, _ []string) error {
			catalog, err := a.catalog(ctx)
			if err != nil {
				return err
			}
			for _, agent := range catalog.GetAgents() {
				// On a cluster the aliases are the workers', which a client cannot see.
				if a.local() && agent.GetForeign() && agent.GetModel() != "" {
					if _, mapped := a.config.file().Models[agent.GetModel()]; !mapped {
						agent.Warnings = append(agent.Warnings, runner.UnmappedModel(agent.GetModel()))
					}
				}
			}
			return present(a, catalog, a.print.Agents)
		}),
	}
}

func (a *app) contextCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "context",
		Short: "Show what agents get here: instructions, skills, MCP servers and the shell, and what was skipped",
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, _ []string) error {
			catalog, err := a.catalog(ctx)
			if err != nil {
				return err
			}
			return present(a, catalog, a.print.Context)
		}),
	}
	a.untrustedFlag(command.Flags())
	return command
}

func (a *app) catalog(ctx context.Context) (*pb.Catalog, error) {
	workspace, err := a.taskWorkspace(ctx)
	if err == nil {
		err = a.hostToolhost(ctx, workspace.dir)
	}
	if err != nil {
		return nil, err
	}
	catalog, err := a.client.CatalogFor(ctx, &pb.Task{Workspace: workspace.name, Untrusted: a.untrusted})
	if errors.Is(err, client.ErrRefused) {
		return nil, usage(err)
	}
	return catalog, err
}
