package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) resumeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "resume TASK",
		Short:             "Carry on an interrupted task, with its own settings",
		Args:              takes(cobra.ExactArgs(1)),
		ValidArgsFunction: a.completeRuns,
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			task, err := a.client.Report(ctx, args[0])
			if err != nil {
				return err
			}
			ended := task.GetStatus() == pb.Status_STATUS_FINISHED
			if ended {
				a.print.Note("It has already ended. To follow it up: errand run --continue " + task.GetId() + " PROMPT")
			}
			if ended || !a.local() { // a cluster carries on by itself
				return a.follow(ctx, task.GetId(), false)
			}
			if ctx, err = a.adopt(ctx, task, a.attended(), true); err != nil {
				return err
			}
			return a.follow(ctx, task.GetId(), true)
		}),
	}
	a.hostFlags(command.Flags())
	a.slotsFlag(command.Flags())
	return command
}

// adopt takes over an interrupted task of this machine.
func (a *app) adopt(ctx context.Context, task *pb.Report, attended, needsModel bool) (context.Context, error) {
	if task.GetCampaign() != "" {
		return nil, usagef("%s is part of a campaign, and goes on with 'errand %s'", task.GetId(), report.Resumption(task))
	}
	workspace, err := a.resolveWorkspace(task.GetWorkspace())
	if err == nil {
		err = a.configure(a.slots + 1)
	}
	if err == nil && needsModel {
		// A terminal that lacks the key must not turn an interrupted task into a failed one.
		err = usage(a.checkModelOf(ctx, task))
	}
	if err == nil {
		ctx, err = a.hostAll(ctx, workspace)
	}
	if err == nil {
		_, err = a.client.Resume(ctx, task.GetId(), attended)
	}
	return ctx, err
}

func (a *app) checkModelOf(ctx context.Context, task *pb.Report) error {
	open, err := a.bus.OpenTasks(ctx, task.GetId())
	if err != nil || len(open) == 0 || open[0].GetRequest().GetModel() == "" {
		return err
	}
	return a.models.Check(open[0].GetRequest().GetModel())
}
