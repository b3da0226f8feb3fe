package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/bus/broker"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) repairCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "repair",
		Short: "Copy a damaged local store aside, keep all that can be read, and end its unfinished tasks",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !a.local() {
				return usagef("'errand repair' is for the store of one machine. A cluster's belongs to its NATS servers")
			}
			ctx := command.Context()
			var ended []string
			repaired, err := broker.Repair(ctx, a.stateDir, func(b *bus.Bus) (err error) {
				ended, err = endUnfinished(ctx, b)
				return err
			})
			if err != nil {
				return err
			}
			a.tellRepaired(repaired, ended)
			return nil
		},
	}
}

func (a *app) tellRepaired(repaired broker.Repaired, ended []string) {
	if repaired.Copy == "" {
		a.print.Note("The store is sound. Nothing was changed.")
		return
	}
	for _, damage := range repaired.Damage {
		a.print.Note(damage.String() + ".")
	}
	if len(ended) > 0 {
		a.print.Note(fmt.Sprintf("Ended %s as failed, so that nothing is done twice: %s", text.Count(len(ended), "unfinished task"), ended))
	}
	if slices.ContainsFunc(repaired.Damage, broker.Damage.LostSettings) {
		a.print.Note("The store's settings were damaged. It keeps tasks for ever until 'errand serve --retention' says otherwise.")
	}
	a.print.Note("The store can be used again. Its files as they were are in " + repaired.Copy)
}

// endUnfinished ends every task that has no recorded end: the record may be what was lost.
func endUnfinished(ctx context.Context, b *bus.Bus) (ended []string, err error) {
	if err := b.DropPendingWork(ctx); err != nil {
		return nil, err
	}
	var tasks []string
	closed := map[string]bool{}
	_, err = b.Read(ctx, bus.Everything, 0, func(event *pb.Event) error {
		task := event.GetTask()
		if _, seen := closed[task]; !seen {
			tasks = append(tasks, task)
		}
		closed[task] = closed[task] || event.GetTaskClosed() != nil
		return nil
	})
	if err != nil {
		return nil, err
	}
	ended = slices.DeleteFunc(tasks, func(task string) bool { return closed[task] })
	for _, task := range ended {
		fold, err := taskstate.Read(ctx, b, task, bus.TaskLog(task))
		if err != nil {
			return nil, err
		}
		if _, err := b.Create(ctx, bus.Closing(task), &pb.Event{Kind: &pb.Event_TaskClosed{TaskClosed: closingAfterDamage(fold)}}); err != nil {
			return nil, err
		}
	}
	return ended, nil
}

func closingAfterDamage(fold *taskstate.Fold) *pb.Report {
	closing := report.Closing(fold, pb.Outcome_OUTCOME_FAILED, "the store was damaged, and had no record of this task's end")
	for _, proposal := range closing.GetProposals() { // its opening may be lost too
		closing.Workspace = cmp.Or(closing.GetWorkspace(), proposal.GetWorkspace())
	}
	for _, run := range closing.GetRuns() {
		if run.GetStatus() != pb.Status_STATUS_FINISHED {
			run.Status, run.Outcome, run.Waiting = pb.Status_STATUS_FINISHED, pb.Outcome_OUTCOME_FAILED, ""
		}
	}
	return closing
}
