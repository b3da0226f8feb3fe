package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost"
)

const onCluster = "On a cluster it lists every workspace's, unless --workspace names one."

func (a *app) psCommand() *cobra.Command {
	var all bool
	var page client.TaskQuery
	command := &cobra.Command{
		Use:   "ps",
		Short: "List this workspace's unfinished runs and running checks",
		Long:  "List this workspace's unfinished runs and running checks.\n" + onCluster,
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, _ []string) (err error) {
			var workspace string
			if !all {
				if workspace, err = a.listed(); err != nil {
					return err
				}
			}
			var runs *pb.RunList
			switch {
			case page.Limit < 0, !all && (page.Limit > 0 || page.From != ""), page.Limit == 0 && page.From != "":
				return usagef("ask for a page with --all --limit N, and for the next by adding --from")
			case page.Limit > 0:
				runs, err = a.client.FindRuns(ctx, page)
			default:
				runs, err = a.client.Runs(ctx, workspace, all)
			}
			if err != nil {
				return err
			}
			return present(a, runs, func(runs *pb.RunList) {
				a.print.Runs(runs, workspace)
				if runs.GetNext() != "" {
					a.print.Note(fmt.Sprintf("For older ones: errand ps --all --limit %d --from %s", page.Limit, runs.GetNext()))
				}
			})
		}),
	}
	command.Flags().BoolVarP(&all, "all", "a", false, "every run: finished ones and other workspaces' too")
	command.Flags().IntVar(&page.Limit, "limit", 0, "with --all, a page of this many finished tasks, newest first")
	command.Flags().StringVar(&page.From, "from", "", "with --limit, the `cursor` that the page before gave")
	return command
}

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "show TASK",
		Short:             "Print a task's report",
		Args:              takes(cobra.ExactArgs(1)),
		ValidArgsFunction: a.completeTasks,
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			task, err := a.client.Report(ctx, args[0])
			if err != nil {
				return err
			}
			return present(a, task, a.print.Report)
		}),
	}
}

func (a *app) outputCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "output ID",
		Short:             "Print all that a command or a check printed; for a task or a run, list them",
		Args:              takes(cobra.ExactArgs(1)),
		ValidArgsFunction: a.completeTasks,
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			switch output, listed, err := a.client.Output(ctx, args[0]); {
			case err != nil:
				return err
			case output != nil:
				return present(a, output, a.print.Output)
			default:
				return present(a, &pb.RunList{Checks: listed}, a.print.Executions)
			}
		}),
	}
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "List a cluster's processes, their versions and slots, its queues and its workspaces",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := a.connect(command.Context(), bus.Options{}); err != nil {
				return err
			}
			cluster, err := a.client.Status(command.Context())
			if err != nil {
				return err
			}
			return present(a, cluster, func(cluster *pb.Cluster) { a.print.Cluster(cluster, a.local()) })
		},
	}
}

func (a *app) statsCommand() *cobra.Command {
	var since moment
	command := &cobra.Command{
		Use:   "stats",
		Short: "Sum outcomes, steps, tokens and cost by agent, model and errand version, and by person",
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, _ []string) (err error) {
			var workspace string
			if a.workspace != "" {
				if workspace, err = a.listed(); err != nil {
					return err
				}
			}
			stats, err := a.client.StatsSince(ctx, workspace, since.Time)
			if err != nil {
				return err
			}
			return present(a, stats, a.print.Stats)
		}),
	}
	command.Flags().Var(&since, "since", "only tasks that have ended since then: an age such as 7d, or a date such as 2026-12-01")
	return command
}

func (a *app) pruneCommand() *cobra.Command {
	olderThan := 30 * day
	command := &cobra.Command{
		Use:   "prune",
		Short: "Erase old finished tasks, except those with a proposal waiting",
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, _ []string) error {
			pruned, err := a.client.Prune(ctx, olderThan)
			if err != nil {
				return err
			}
			toolhost.ForgetEnvironments(a.stateDir, pruned.GetTasks()) // a conversation has its first task's id
			return present(a, pruned, a.print.Pruned)
		}),
	}
	command.Flags().Var(age{&olderThan}, "older-than", "how long ago a task must have ended; 0 erases all that have")
	return command
}
