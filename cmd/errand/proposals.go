package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/taskstate"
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
	var despiteChecks bool
	var hunks []int32
	var own string
	command := &cobra.Command{
		Use:               "approve ID...",
		Short:             "Write proposals; a run's or a task's files are written all or none",
		Args:              takes(cobra.MinimumNArgs(1)),
		ValidArgsFunction: a.completeProposals,
		RunE: a.decision(func(ctx context.Context, ids []string) (*pb.ProposalList, error) {
			var withIt []*pb.Proposal
			if len(hunks) > 0 || own != "" {
				amended, err := a.amend(ctx, ids, hunks, own)
				if err != nil {
					return nil, err
				}
				ids = []string{client.Seen(amended.GetProposals()[0])}
				withIt = slices.DeleteFunc(amended.GetProposals(), taskstate.Undecided)
			}
			approve := a.client.Approve
			if despiteChecks {
				approve = a.client.ApproveDespiteChecks
			}
			changed, err := approve(ctx, ids...)
			if changed != nil {
				changed.Proposals = append(changed.Proposals, withIt...)
			}
			return changed, err
		}),
	}
	command.Flags().BoolVar(&despiteChecks, "despite-checks", false, "write the files although a required check fails or has not run")
	command.Flags().Int32SliceVar(&hunks, "hunks", nil, "write only these hunks of one proposal, such as `1,3`, and reject the rest")
	command.Flags().StringVar(&own, "with", "", "write this `file`'s content in place of one proposal's, after the required checks")
	command.MarkFlagsMutuallyExclusive("hunks", "with")
	return command
}

func (a *app) amend(ctx context.Context, ids []string, hunks []int32, own string) (*pb.ProposalList, error) {
	if len(ids) > 1 {
		return nil, usagef("--hunks and --with take one proposal")
	}
	if own == "" {
		return a.client.KeepHunks(ctx, ids[0], hunks...)
	}
	content, err := os.ReadFile(config.ExpandHome(own))
	if err != nil {
		return nil, usagef("--with: %v", err)
	}
	return a.client.Replace(ctx, ids[0], content)
}

func (a *app) rewindCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "rewind TASK",
		Short:             "Take back the files, commits and history of a turn and all later ones, or change nothing",
		Args:              takes(cobra.ExactArgs(1)),
		ValidArgsFunction: a.completeTasks,
		RunE: a.decision(func(ctx context.Context, ids []string) (*pb.ProposalList, error) {
			changed, err := a.client.Rewind(ctx, ids[0])
			if err == nil {
				a.print.Note("Rewound. If the conversation has an earlier turn, --continue last goes on from there.")
			}
			return changed, err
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
		RunE: a.decision(func(ctx context.Context, ids []string) (*pb.ProposalList, error) {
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
		RunE: a.decision(func(ctx context.Context, ids []string) (*pb.ProposalList, error) {
			return a.client.Undo(ctx, ids[0])
		}),
	}
}

// decision wraps a command that goes through the gate of its ids' workspace, wherever it is typed.
func (a *app) decision(decide func(context.Context, []string) (*pb.ProposalList, error)) func(*cobra.Command, []string) error {
	return a.withClient(func(ctx context.Context, ids []string) error {
		a.onlyDeciding = true
		if err := a.hostGateOf(ctx, ids); err != nil {
			return err
		}
		changed, err := a.finishDespiteInterrupt(ctx, ids, decide)
		if changed == nil {
			return err
		}
		return errors.Join(present(a, changed, a.print.Changed), err)
	})
}

// finishDespiteInterrupt makes a decision, and after Ctrl-C still says what came of it: the gate finishes a write or an action that it has begun.
func (a *app) finishDespiteInterrupt(ctx context.Context, ids []string, decide func(context.Context, []string) (*pb.ProposalList, error)) (*pb.ProposalList, error) {
	before, err := a.client.Lookup(ctx, ids...)
	if err != nil {
		return nil, err
	}
	asking, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() {
		if !errors.Is(context.Cause(ctx), context.Canceled) { // the store has failed
			abandon()
			return
		}
		a.print.Note("Interrupted. Waiting for what has begun to finish; press Ctrl-C again to leave at once.")
		if a.hosted != nil {
			_ = a.hosted.Stop() // closing the command tells of its error
			abandon()
		}
	})()
	changed, err := decide(asking, ids)
	if err == nil || ctx.Err() == nil || a.hosted == nil {
		return changed, err
	}
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), patienceWithOthers)
	defer cancel()
	after, err := a.client.Lookup(reading, ids...)
	if err != nil {
		return nil, err
	}
	return changedSince(before, after)
}

// changedSince returns the proposals that an interrupted decision has changed, and an error unless that is all that it was about.
func changedSince(before, after *pb.ProposalList) (*pb.ProposalList, error) {
	states := map[string]pb.ProposalState{}
	for _, proposal := range before.GetProposals() {
		states[proposal.GetId()] = proposal.GetState()
	}
	changed := &pb.ProposalList{Proposals: slices.DeleteFunc(slices.Clone(after.GetProposals()), func(proposal *pb.Proposal) bool {
		return states[proposal.GetId()] == proposal.GetState()
	})}
	switch {
	case len(changed.GetProposals()) == 0:
		return nil, errors.New("interrupted: nothing was written")
	case slices.ContainsFunc(after.GetProposals(), func(proposal *pb.Proposal) bool {
		return taskstate.Undecided(proposal) || taskstate.Writing(proposal) || proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_FAILED
	}):
		return changed, errors.New("interrupted: those above are as shown, and the rest still wait")
	}
	return changed, nil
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
	if here, _ := a.resolveWorkspace(""); here.name != workspace && !bus.IsCheckout(workspace) {
		a.print.Note("In the workspace " + workspace)
	}
	return a.hostToolhost(ctx, workspace)
}
