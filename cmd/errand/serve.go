package main

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/ui/mcp"
	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/remote"
)

func (a *app) serveCommand() *cobra.Command {
	var o operation
	var dir string
	var page pageFlags
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run all three roles and the web page in one process",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			workspace, err := a.resolveWorkspace(dir)
			if err != nil {
				return err
			}
			if a.local() && len(o.repos) == 0 { // its only clients are this person's own commands
				o.repos = []string{remote.Any}
			}
			roles := func() system.Roles { return a.allRoles(workspace) }
			return a.operate(command, o, 2*a.slots, roles, func(ctx context.Context) error { return a.openPage(ctx, page, a.newTask(workspace)) })
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "with --server, the workspace's folder (default: this folder)")
	page.add(command)
	o.flags(command.Flags())
	o.retentionFlag(command.Flags())
	o.reposFlag(command.Flags())
	a.taskFlags(command.Flags())
	a.slotsFlag(command.Flags())
	return command
}

func (a *app) webCommand() *cobra.Command {
	var page pageFlags
	command := &cobra.Command{
		Use:   "web",
		Short: "Serve the web page alone, for a cluster",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if a.local() {
				return usagef("'errand web' is for a cluster, given by --server. On one machine, run 'errand serve'")
			}
			if err := a.connect(command.Context(), bus.Options{}); err != nil {
				return err
			}
			workspace, err := a.taskWorkspace(command.Context())
			if err != nil {
				return err
			}
			return a.openPage(command.Context(), page, a.newTask(workspace))
		},
	}
	page.add(command)
	a.taskFlags(command.Flags())
	return command
}

func (a *app) mcpCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "mcp",
		Short: "Serve errand to an editor or another agent, as an MCP server on standard input and output",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a.patient = true
			ctx, template, err := a.connectAndStartRoles(command.Context(), 2*a.slots, false)
			if err == nil && a.local() {
				err = usage(a.models.Check(""))
			}
			if err != nil {
				return err
			}
			return untilSignal(command.Context(), mcp.Serve(ctx, a.client, template, &sdk.StdioTransport{}))
		},
	}
	a.taskFlags(command.Flags())
	a.slotsFlag(command.Flags())
	return command
}

// untilSignal drops the error with which a server answers the signal that ends it.
func untilSignal(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
