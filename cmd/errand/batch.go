package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/cmd/errand/internal/batchfile"
	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/internal/ui/term"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) batchCommand() *cobra.Command {
	var atOnce int
	command := &cobra.Command{
		Use:   "batch FILE",
		Short: `Run one task for each JSON line {"prompt": "...", "agent": "..."}; - is standard input`,
		Args:  takes(cobra.ExactArgs(1)),
		RunE: func(command *cobra.Command, args []string) error {
			if atOnce < 1 {
				return usagef("--concurrency must be at least 1")
			}
			lines, err := batchfile.Load(args[0])
			if err != nil {
				return usage(err)
			}
			a.slots, a.unnarrated = max(a.slots, atOnce), true
			ctx, template, err := a.prepare(command.Context(), a.slots+atOnce, false)
			if err != nil {
				return err
			}
			check, err := a.agentCheck(ctx, template.GetWorkspace(), false)
			if err != nil {
				return err
			}
			for _, line := range lines {
				if err := check(line.Agent); err != nil {
					return fmt.Errorf("%s, line %d: %w", batchfile.Name(args[0]), line.Number, err)
				}
			}
			b := &batch{app: a, template: template, lines: lines, progress: a.print.Batch(len(lines)), tasks: make([]batchTask, len(lines))}
			return b.run(ctx, atOnce)
		},
	}
	command.Flags().IntVar(&atOnce, "concurrency", 8, "tasks at a time")
	a.taskFlags(command.Flags())
	return command
}

type batch struct {
	*app
	template *pb.Task
	lines    []batchfile.Line
	progress *term.Batch

	mu    sync.Mutex
	tasks []batchTask
	// printed counts the leading tasks whose JSON is out: it follows the file's order, so that line n answers task n.
	printed int
	code    exitCode
}

type batchTask struct {
	id     string
	ended  bool
	report *pb.Report
}

func (b *batch) run(ctx context.Context, atOnce int) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	// A task that cannot be submitted ends the intake, not the tasks under way.
	intake, closeIntake := context.WithCancel(ctx)
	defer closeIntake()
	for index := range b.lines {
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
	if b.printed == len(b.tasks) && err == nil {
		return b.code
	}
	err = errors.Join(b.tellUnfinished(), err)
	if ctx.Err() != nil {
		return b.code.and(exitUndelivered)
	}
	return err
}

func (b *batch) runOne(ctx context.Context, index int) error {
	line, task := b.lines[index], proto.CloneOf(b.template)
	task.Prompt, task.Agent = line.Prompt, line.Agent
	id, err := b.client.Submit(ctx, task)
	if err != nil {
		return fmt.Errorf("line %d: %w", line.Number, err)
	}
	b.tasks[index].id = id
	var tell func(*pb.Update) error
	if !b.local() { // here, the roles themselves log retries and waits, which spares following every step
		tell = b.progress.Watch(line.Number)
	}
	ended, err := b.client.Watch(ctx, id, tell)
	if err != nil {
		return fmt.Errorf("line %d: %w", line.Number, err)
	}
	b.progress.Finished(line.Number, ended, !b.json)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.tasks[index].ended, b.tasks[index].report, b.code = true, ended, b.code.and(codeOfTask(ended))
	for ; err == nil && b.printed < len(b.tasks) && b.tasks[b.printed].ended; b.printed++ {
		b.progress.Pause(func() { err = b.release(&b.tasks[b.printed]) })
	}
	return err
}

func (b *batch) release(task *batchTask) error {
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
			err = errors.Join(err, b.release(task))
		case task.id != "":
			b.print.Note(fmt.Sprintf("Line %d: %s", number, leavingNote(task.id, b.local())))
		default:
			unstarted = append(unstarted, number)
		}
	}
	if len(unstarted) > 0 {
		b.print.Note(fmt.Sprintf("%s did not start, from line %d on.", text.Count(len(unstarted), "task"), unstarted[0]))
	}
	return err
}
