package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) proposalsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "proposals",
		Short: "List this workspace's undecided proposals",
		Long:  "List this workspace's undecided proposals.\n" + onCluster,
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, _ []string) error {
			workspace, err := a.listed()
			if err != nil {
				return err
			}
			proposals, err := a.client.Proposals(ctx, workspace)
			if err != nil {
				return err
			}
			return present(a, proposals, func(proposals *pb.ProposalList) { a.print.Proposals(proposals, workspace) })
		}),
	}
}

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "diff ID",
		Short:             "Print the diff of a proposal, a run or a task; in a pipe, as git apply takes it",
		Args:              takes(cobra.ExactArgs(1)),
		ValidArgsFunction: a.completeProposals,
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			patches, err := a.client.Patches(ctx, args[0])
			if err != nil {
				return err
			}
			return present(a, patches, a.print.Patches)
		}),
	}
}

func (a *app) approveCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "approve ID...",
		Short:             "Write proposals; a run's or a task's files are written all or none",
		Args:              takes(cobra.MinimumNArgs(1)),
		ValidArgsFunction: a.completeProposals,
		RunE: a.deciding(func(ctx context.Context, ids []string) (*pb.ProposalList, error) {
			return a.client.Approve(ctx, ids...)
		}),
	}
}

func (a *app) rejectCommand() *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use:               "reject ID...",
		Short:             "Reject proposals for good",
		Args:              takes(cobra.MinimumNArgs(1)),
		ValidArgsFunction: a.completeProposals,
		RunE: a.deciding(func(ctx context.Context, ids []string) (*pb.ProposalList, error) {
			return a.client.Reject(ctx, reason, ids...)
		}),
	}
	command.Flags().StringVar(&reason, "reason", "", "why, for the record and for a lead that is still running")
	return command
}

func (a *app) undoCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "undo ID",
		Short:             "Take back what a proposal, a run or a task wrote, and keep later edits",
		Args:              takes(cobra.ExactArgs(1)),
		ValidArgsFunction: a.completeTasks,
		RunE: a.deciding(func(ctx context.Context, ids []string) (*pb.ProposalList, error) {
			return a.client.Undo(ctx, ids[0])
		}),
	}
}

// deciding wraps a command that goes through the gate of its ids' workspace, wherever it is typed.
func (a *app) deciding(decide func(context.Context, []string) (*pb.ProposalList, error)) func(*cobra.Command, []string) error {
	return a.withClient(func(ctx context.Context, ids []string) error {
		if err := a.hostGateOf(ctx, ids); err != nil {
			return err
		}
		changed, err := decide(ctx, ids)
		if changed == nil {
			return err
		}
		return errors.Join(present(a, changed, a.print.Changed), err)
	})
}

func (a *app) hostGateOf(ctx context.Context, ids []string) error {
	if !a.local() {
		return nil
	}
	var workspace string
	known := map[string]bool{}
	for _, id := range ids {
		id, _, _ = strings.Cut(id, "@") // less its revision
		if known[id] {
			continue
		}
		task, err := a.client.Report(ctx, id)
		if err != nil {
			return err
		}
		if workspace != "" && task.GetWorkspace() != workspace {
			return usagef("these are in two workspaces, %s and %s: decide on each apart", workspace, task.GetWorkspace())
		}
		workspace = task.GetWorkspace()
		for _, proposal := range task.GetProposals() {
			known[proposal.GetId()] = true
		}
	}
	if here, _ := a.place(""); here.name != workspace && !bus.IsCheckout(workspace) {
		a.print.Note("In the workspace " + workspace)
	}
	return a.hostToolhost(ctx, workspace)
}
