package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Report returns, in its current state, the task that an id belongs to.
func (c *Client) Report(ctx context.Context, id string) (*pb.Report, error) {
	task, _, err := c.locate(ctx, id)
	if err != nil {
		return nil, err
	}
	current, _, err := c.reportAndJob(ctx, task)
	if err != nil {
		return nil, err
	}
	return current, cmp.Or(c.markWriting(ctx, current.GetProposals()), c.markOrphans(ctx, current.GetChecks()))
}

// reportAndJob returns a task's report, and its job unless it has ended.
func (c *Client) reportAndJob(ctx context.Context, task string) (*pb.Report, *bus.OpenTask, error) {
	// The job first: it leaves its queue only after the task's last event is stored.
	open, err := c.bus.OpenTasks(ctx, task)
	if err != nil {
		return nil, nil, err
	}
	fold, err := taskstate.Read(ctx, c.bus, task, bus.TaskLog(task))
	switch {
	case err != nil:
		return nil, nil, err
	case fold.Closed != nil:
		return report.Of(fold), nil, nil
	case len(open) == 0:
		return nil, nil, notFound(task)
	}
	hasConsumer, err := c.bus.HasConsumer(ctx, open[0].Queue)
	return addQueueStatus(report.Of(fold), open[0], hasConsumer), &open[0], err
}

// addQueueStatus adds to an open task's report what only its queue can tell.
func addQueueStatus(current *pb.Report, open bus.OpenTask, hasConsumer bool) *pb.Report {
	request := open.GetRequest()
	report.Name(current, request)
	current.StartedAt = cmp.Or(current.GetStartedAt(), request.GetSubmittedAt())
	switch {
	case !hasConsumer && open.Queue.Private():
		current.Status, current.Waiting, current.AwaitsPerson = pb.Status_STATUS_INTERRUPTED, "", false
		for _, run := range current.GetRuns() {
			if run.GetStatus() != pb.Status_STATUS_FINISHED {
				run.Status, run.Waiting = pb.Status_STATUS_INTERRUPTED, ""
			}
		}
		current.Checks = slices.DeleteFunc(current.Checks, isRunning)
	case !hasConsumer:
		current.Waiting = "waiting for a coordinator"
	case current.GetStatus() == pb.Status_STATUS_QUEUED:
		current.Waiting = "waiting for a coordinator with a free slot"
	}
	return current
}

func isRunning(check *pb.Check) bool { return check.GetState() == pb.CheckState_CHECK_STATE_RUNNING }

// unfinishedTasks reads only the journals of open tasks, however many have ended.
func (c *Client) unfinishedTasks(ctx context.Context, workspace string, each func(*pb.Report, *pb.Task)) error {
	open, err := c.bus.OpenTasks(ctx, "")
	if err != nil {
		return err
	}
	hasConsumer := map[bus.Queue]bool{}
	for _, task := range open {
		if !in(workspace, task.GetRequest().GetWorkspace()) {
			continue
		}
		fold, err := taskstate.Read(ctx, c.bus, task.GetTask(), bus.TaskLog(task.GetTask()))
		if _, asked := hasConsumer[task.Queue]; err == nil && !asked {
			hasConsumer[task.Queue], err = c.bus.HasConsumer(ctx, task.Queue)
		}
		if err != nil {
			return err
		}
		if fold.Closed == nil {
			each(addQueueStatus(report.Of(fold), task, hasConsumer[task.Queue]), task.GetRequest())
		} else if task.Queue.Private() && !hasConsumer[task.Queue] {
			_ = c.bus.RemoveJob(ctx, task) // its command died before the ack; this only spares the next listing a read
		}
	}
	return nil
}

// finishedTasks passes on each task as it stood when it ended, oldest first.
func (c *Client) finishedTasks(ctx context.Context, workspace string, each func(*pb.Report) error) error {
	_, err := c.bus.Read(ctx, bus.AllClosings, 0, func(event *pb.Event) error {
		if closed := event.GetTaskClosed(); closed != nil && in(workspace, closed.GetWorkspace()) {
			return each(closed)
		}
		return nil
	})
	return err
}

func in(wanted, workspace string) bool { return wanted == "" || wanted == workspace }

// Runs lists a workspace's unfinished runs and running checks and, if asked,
// finished runs too. An empty workspace means every one.
func (c *Client) Runs(ctx context.Context, workspace string, finishedToo bool) (*pb.RunList, error) {
	list := new(pb.RunList)
	if finishedToo {
		err := c.finishedTasks(ctx, workspace, func(closed *pb.Report) error {
			list.Runs = append(list.Runs, closed.GetRuns()...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if err := c.unfinishedTasks(ctx, workspace, func(current *pb.Report, request *pb.Task) { addUnfinished(list, current, request, finishedToo) }); err != nil {
		return nil, err
	}
	background, err := c.Background(ctx, workspace)
	list.Checks = append(list.Checks, background...)
	return list, err
}

func addUnfinished(list *pb.RunList, current *pb.Report, request *pb.Task, finishedToo bool) {
	busy := false
	for _, run := range current.GetRuns() {
		busy = busy || run.GetStatus() != pb.Status_STATUS_FINISHED
		if finishedToo || run.GetStatus() != pb.Status_STATUS_FINISHED {
			run.Waiting = cmp.Or(run.GetWaiting(), current.GetWaiting())
			list.Runs = append(list.Runs, run)
		}
	}
	if !busy {
		list.Runs = append(list.Runs, placeholderRun(current, request))
	}
	for _, check := range current.GetChecks() {
		if isRunning(check) && !check.GetBackground() {
			list.Checks = append(list.Checks, check)
		}
	}
}

// placeholderRun lists a task that is before its first run or after its last.
func placeholderRun(current *pb.Report, request *pb.Task) *pb.Run {
	row := &pb.Run{
		Id: current.GetId(), Task: current.GetId(), Agent: cmp.Or(request.GetAgent(), definitions.Lead),
		Status: current.GetStatus(), Waiting: current.GetWaiting(), Description: report.Label(request.GetPrompt()), QueuedAt: request.GetSubmittedAt(),
	}
	if runs := current.GetRuns(); len(runs) > 0 && row.GetStatus() == pb.Status_STATUS_RUNNING {
		row.Steps, row.Waiting = runs[0].GetSteps(), cmp.Or(row.GetWaiting(), "its runs have ended, and their proposals are being settled")
	}
	return row
}
