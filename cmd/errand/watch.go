package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/charmbracelet/x/term"
	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/ui/tui"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "watch TASK",
		Short:             "Follow a task live",
		Args:              takes(cobra.ExactArgs(1)),
		ValidArgsFunction: a.completeRuns,
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			task, err := a.client.Report(ctx, args[0])
			if err == nil && a.attended() && task.GetStatus() != pb.Status_STATUS_FINISHED {
				err = a.hostToolhost(ctx, task.GetWorkspace()) // for approvals
			}
			if err != nil {
				return err
			}
			return a.follow(ctx, task.GetId(), false)
		}),
	}
}

// attended reports whether a person can see the cards and answer them.
func (a *app) attended() bool {
	return term.IsTerminal(os.Stdin.Fd()) && term.IsTerminal(os.Stderr.Fd()) && os.Getenv("TERM") != "dumb"
}

// follow shows a task until it ends. If this command hosts it, leaving interrupts it.
func (a *app) follow(ctx context.Context, id string, hosted bool) error {
	var task *pb.Report
	var err error
	if a.attended() {
		task, err = tui.Watch(ctx, a.client, id, os.Stdin, os.Stderr)
	} else {
		task, err = a.client.Watch(ctx, id, a.print.Progress)
	}
	switch left := err != nil && (errors.Is(err, tui.ErrLeft) || ctx.Err() != nil); {
	case left:
		a.print.Advise(leavingNote(id, hosted))
		return exitUndelivered
	case err != nil:
		return err
	}
	if err := present(a, task, a.print.Result); err != nil {
		return err
	}
	return codeOfTask(task)
}

func leavingNote(id string, hosted bool) string {
	if hosted {
		return fmt.Sprintf("Interrupted. Its steps and drafts are kept. To carry on:\n  errand resume %s", id)
	}
	return fmt.Sprintf("The task goes on. To follow it again, or to stop it:\n  errand watch %s\n  errand stop %[1]s", id)
}
