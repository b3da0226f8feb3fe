package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/cmd/errand/internal/batchfile"
	"github.com/errand/errand/cmd/errand/internal/ui/term"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/schema"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) batchCommand() *cobra.Command {
	var atOnce int
	var resume bool
	command := &cobra.Command{
		Use:   "batch FILE",
		Short: `Run one task for each JSON line {"prompt": "...", "agent": "..."}; - is standard input`,
		Args:  takes(cobra.ExactArgs(1)),
		RunE: func(command *cobra.Command, args []string) error {
			if atOnce < 1 {
				return usagef("--concurrency must be at least 1")
			}
			lines, err := batchfile.Load(config.ExpandHome(args[0]))
			if err != nil {
				return usage(err)
			}
			outputSchema, err := schema.Load(a.schemaFile)
			if err != nil {
				return usagef("--output-schema %w", err)
			}
			a.slots, a.logsProgress = max(a.slots, atOnce), true
			ctx, template, err := a.connectAndStartRoles(command.Context(), a.slots+atOnce, false)
			if err != nil {
				return err
			}
			check, err := a.agentCheck(ctx, template, false)
			if err != nil {
				return err
			}
			for _, line := range lines {
				if err := check(line.Agent); err != nil {
					return fmt.Errorf("%s, line %d: %w", batchfile.Name(args[0]), line.Number, err)
				}
			}
			template.OutputSchema, template.Bulk = outputSchema, true
			b := &batch{app: a, template: template, lines: lines, resuming: resume, tasks: make([]batchTask, len(lines))}
			if err := b.openRecord(args[0]); err != nil {
				return err
			}
			b.progress = a.print.Batch(len(lines))
			return b.run(ctx, atOnce)
		},
	}
	command.Flags().IntVar(&atOnce, "concurrency", 8, "tasks at a time")
	command.Flags().BoolVar(&resume, "resume", false, "carry on this file's batch that was cut short; no task that started is run again")
	a.taskFlags(command.Flags())
	a.schemaFlag(command.Flags())
	return command
}

type batch struct {
	*app
	template *pb.Task
	lines    []batchfile.Line
	progress *term.Batch
	record   *batchfile.Record
	resuming bool

	mu    sync.Mutex
	tasks []batchTask
	// printed counts the leading tasks whose JSON is out: it follows the file's order, so that line n answers task n.
	printed int
	code    exitCode
	// interrupted is set once a task has lost the other command that was carrying it on.
	interrupted bool
}

type batchTask struct {
	id     string
	ended  bool
	report *pb.Report
}

func (b *batch) openRecord(path string) (err error) {
	folder, key := filepath.Join(b.stateDir, "batches"), batchfile.Key(b.server, b.template.GetWorkspace(), b.lines)
	if !b.resuming {
		if b.record, err = batchfile.Begin(folder, key); err != nil { // a cluster's client may have no disk of its own
			b.print.Note(fmt.Sprintf("If this batch is cut short, --resume cannot carry it on: %v", err))
		}
		return nil
	}
	b.record, err = batchfile.Reopen(folder, key)
	if errors.Is(err, batchfile.ErrNoRecord) {
		return usagef("no batch of %s was cut short in this workspace: it has ended, or never began, or its tasks have been changed since", batchfile.Name(path))
	}
	return err
}

func (b *batch) run(ctx context.Context, atOnce int) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	// A task that cannot be submitted ends the intake, not the tasks under way.
	intake, closeIntake := context.WithCancel(ctx)
	defer closeIntake()
	for index := 0; index < len(b.lines) && intake.Err() == nil; index++ {
		group.Go(func() error {
			if intake.Err() != nil {
				return nil
			}
			err := b.runOne(ctx, index)
			if err != nil {
				closeIntake()
			}
			return err
		})
	}
	err := group.Wait()
	b.progress.Close()
	ended := b.printed == len(b.tasks) && err == nil
	b.record.Close(ended && !b.interrupted)
	if ended {
		return b.code
	}
	err = errors.Join(b.tellUnfinished(), err)
	if ctx.Err() != nil {
		return b.code.and(exitUndelivered)
	}
	return err
}

func (b *batch) runOne(ctx context.Context, index int) error {
	line := b.lines[index]
	ended, err := b.start(ctx, index)
	if err == nil && ended == nil {
		b.tasks[index].id = b.record.Task(index)
		var tell func(*pb.Update) error
		if !b.local() { // here, the roles themselves log retries and waits, which spares following every step
			tell = b.progress.Watch(line.Number)
		}
		ended, err = b.client.Watch(ctx, b.tasks[index].id, tell)
	}
	if err != nil {
		return fmt.Errorf("line %d: %w", line.Number, err)
	}
	b.progress.Finished(line.Number, ended, !b.json)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.tasks[index].ended, b.tasks[index].report, b.code = true, ended, b.code.and(codeOfTask(ended))
	b.interrupted = b.interrupted || ended.GetStatus() != pb.Status_STATUS_FINISHED
	for ; err == nil && b.printed < len(b.tasks) && b.tasks[b.printed].ended; b.printed++ {
		b.progress.Pause(func() { err = b.finishOne(&b.tasks[b.printed]) })
	}
	return err
}

// start gets a line's task under way, or returns its report if it ended in an earlier command.
func (b *batch) start(ctx context.Context, index int) (ended *pb.Report, err error) {
	id, line := b.record.Task(index), b.lines[index]
	if b.resuming {
		switch current, err := b.client.Report(ctx, id); {
		case err == nil:
			b.record.MarkSubmitted(index) // the kill may have come just before the mark
			return b.carryOn(ctx, current)
		case !errors.Is(err, client.ErrNotFound):
			return nil, err
		case b.record.SubmittedEarlier(index):
			return &pb.Report{
				Id: id, Status: pb.Status_STATUS_FINISHED, Outcome: pb.Outcome_OUTCOME_EMPTY, Workspace: b.template.GetWorkspace(),
				Prompt: line.Prompt, Error: "the store no longer has this task, and it is not run again",
			}, nil
		}
	}
	task := proto.CloneOf(b.template)
	task.Prompt, task.Agent, task.OutputSchema = line.Prompt, line.Agent, cmp.Or(line.Schema, task.GetOutputSchema())
	_, err = b.client.SubmitAs(ctx, id, task)
	if err == nil {
		b.record.MarkSubmitted(index)
	}
	return nil, err
}

func (b *batch) carryOn(ctx context.Context, task *pb.Report) (ended *pb.Report, err error) {
	switch {
	case task.GetStatus() == pb.Status_STATUS_FINISHED:
		return task, nil
	case task.GetStatus() == pb.Status_STATUS_INTERRUPTED && b.local():
		err = usage(b.checkModelOf(ctx, task))
		if err == nil {
			_, err = b.client.Resume(ctx, task.GetId(), false)
		}
	}
	return nil, err
}

func (b *batch) finishOne(task *batchTask) error {
	ended := task.report
	task.report = nil
	return present(b.app, ended, func(*pb.Report) {}) // people saw it when it ended
}

// tellUnfinished accounts for every line of a batch that was cut short.
func (b *batch) tellUnfinished() (err error) {
	var unstarted []int
	for index := b.printed; index < len(b.tasks); index++ {
		switch task, number := &b.tasks[index], b.lines[index].Number; {
		case task.ended:
			err = errors.Join(err, b.finishOne(task))
		case task.id != "" && b.local():
			b.print.Note(fmt.Sprintf("Line %d: %s is interrupted. Its steps and drafts are kept.", number, task.id))
		case task.id != "":
			b.print.Note(fmt.Sprintf("Line %d: %s", number, leavingNote(task.id, false)))
		default:
			unstarted = append(unstarted, number)
		}
	}
	if len(unstarted) > 0 && !b.resuming { // an earlier command may have started them
		b.print.Note(fmt.Sprintf("%s did not start, from line %d on.", text.Count(len(unstarted), "task"), unstarted[0]))
	}
	b.print.Note("To carry on the whole file, run the same command with --resume.")
	return err
}
