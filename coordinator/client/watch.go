package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// updateEvery is as often as a person can take in.
	updateEvery = 50 * time.Millisecond
	// askQueueAfter is how long the log may be quiet before the queue is asked why.
	askQueueAfter = 2 * time.Second
	// streamedBytes is how much of a reply in progress an update carries.
	streamedBytes = 2000
)

// Watch follows the task that an id belongs to, from its start, and returns its
// last report once it has ended or is interrupted. Unless each is nil, it is told
// what has changed, at once and then up to twenty times a second; its error ends the watch.
// With a nil each it only waits, which costs nothing while the task runs.
func (c *Client) Watch(ctx context.Context, id string, each func(*pb.Update) error) (*pb.Report, error) {
	task, _, err := c.locate(ctx, id)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	w := &watch{
		client: c, fold: taskstate.NewFold(task), streaming: map[string]*pb.Delta{}, steps: map[string]int32{}, told: map[string]int{},
		changed: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	subject := bus.TaskLog(task)
	if each == nil {
		subject = bus.Closing(task)
	}
	follower, err := c.bus.Track(ctx, subject, w.apply)
	if err != nil {
		return nil, err
	}
	if each != nil && w.fold.Closed == nil {
		if err := w.lookAtQueue(ctx); err != nil {
			follower.Close()
			return nil, err
		}
	}
	if w.fold.Closed == nil {
		follower.Start(ctx, fail)
		if each != nil {
			err = c.bus.OnStream(ctx, task, w.stream)
		}
	} else {
		follower.Close()
	}
	for err == nil {
		update := w.update()
		if each != nil {
			err = each(update)
		}
		latest := update.GetReport()
		finished, interrupted := latest.GetStatus() == pb.Status_STATUS_FINISHED, latest.GetStatus() == pb.Status_STATUS_INTERRUPTED
		switch {
		case each == nil && (interrupted || len(latest.GetProposals()) > 0):
			whole, err := c.Report(ctx, task) // it followed no journal, and proposals outlive their task
			if err == nil && finished && whole.GetStatus() != pb.Status_STATUS_FINISHED {
				return latest, nil // a server that has just lost the lead answered, and lacks the task's end
			}
			return whole, err
		case err != nil, finished, interrupted:
			return latest, err
		}
		err = w.wait(ctx)
	}
	return nil, err
}

type watch struct {
	client          *Client
	changed, closed chan struct{}

	mu        sync.Mutex
	fold      *taskstate.Fold
	lines     []*pb.Line
	streaming map[string]*pb.Delta
	steps     map[string]int32
	// told counts the lines about proposals, by run and state.
	told map[string]int
	// open and hasConsumer are what the task's queue last said. They count while the log has been quiet since.
	open               *bus.OpenTask
	hasConsumer, quiet bool
	said               string
}

func (w *watch) apply(event *pb.Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	wasOpen := w.fold.Closed == nil
	w.lines, w.quiet = append(w.lines, w.abridge(event.GetProposal(), report.Narrate(w.fold, event))...), false
	switch event.GetKind().(type) {
	case *pb.Event_Replied:
		w.steps[event.GetRun()]++
		delete(w.streaming, event.GetRun())
	case *pb.Event_Retried, *pb.Event_Claimed, *pb.Event_RunFinished:
		delete(w.streaming, event.GetRun())
	case *pb.Event_Check:
		if run := event.GetCheck().GetRun(); w.streaming[run].GetOutput() != "" {
			delete(w.streaming, run)
		}
	}
	if wasOpen && w.fold.Closed != nil {
		close(w.closed)
	}
	w.touch()
	return nil
}

// abridge keeps a change to thousands of files from drowning the narration.
func (w *watch) abridge(proposal *pb.Proposal, lines []*pb.Line) []*pb.Line {
	if proposal == nil || len(lines) == 0 {
		return lines
	}
	alike := proposal.GetRun() + proposal.GetState().String()
	w.told[alike]++
	switch {
	case w.told[alike] == report.MaxListed+1:
		lines[0].Text = "and more files " + report.State(proposal.GetState())
	case w.told[alike] > report.MaxListed:
		return nil
	}
	return lines
}

func (w *watch) stream(delta *pb.Delta) {
	w.mu.Lock()
	defer w.mu.Unlock()
	running := func(check *pb.Check) bool { return check.GetRun() == delta.GetRun() && isRunning(check) }
	if delta.GetStep() != w.steps[delta.GetRun()]+1 && (delta.GetOutput() == "" || !slices.ContainsFunc(w.fold.Executions(), running)) {
		return // the journal got there first
	}
	earlier := w.streaming[delta.GetRun()]
	delta.Thinking = text.Tail(earlier.GetThinking()+delta.GetThinking(), streamedBytes)
	said := earlier.GetText() + delta.GetText()
	delta.Text = text.Tail(said, streamedBytes)
	delta.Skipped = earlier.GetSkipped() + int32(len(said)-len(delta.GetText()))
	delta.Output = text.Tail(earlier.GetOutput()+delta.GetOutput(), streamedBytes)
	w.streaming[delta.GetRun()] = delta
	w.touch()
}

func (w *watch) touch() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *watch) update() *pb.Update {
	w.mu.Lock()
	defer w.mu.Unlock()
	update := &pb.Update{Report: report.Of(w.fold), Lines: w.lines}
	w.lines = nil
	for _, run := range update.GetReport().GetRuns() {
		if w.streaming[run.GetId()].GetStep() > 0 { // a reply is coming in, of which the log knows nothing yet
			run.Waiting = ""
		}
	}
	if w.quiet {
		logged := update.GetReport().GetWaiting()
		if waiting := addQueueStatus(update.GetReport(), *w.open, w.hasConsumer).GetWaiting(); waiting != logged && waiting != w.said && waiting != "" {
			w.said, update.Lines = waiting, append(update.Lines, &pb.Line{Kind: pb.LineKind_LINE_KIND_NOTICE, Text: waiting})
		}
	} else {
		w.said = ""
	}
	if w.fold.Closed == nil {
		update.Streaming = slices.SortedFunc(maps.Values(w.streaming), func(a, b *pb.Delta) int { return cmp.Compare(a.GetRun(), b.GetRun()) })
	}
	return update
}

// wait returns when there is something new to tell.
func (w *watch) wait(ctx context.Context) error {
	pause := time.NewTimer(updateEvery)
	defer pause.Stop()
	var changed <-chan struct{} // not before the pause is over
	for {
		select {
		case <-pause.C:
			if changed != nil {
				return w.askQueue(ctx)
			}
			changed = w.changed
			pause.Reset(askQueueAfter)
		case <-changed:
			return nil
		case <-w.closed:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// lookAtQueue fails if there is no such task, and keeps the first update from showing an interrupted one as running.
func (w *watch) lookAtQueue(ctx context.Context) error {
	b := w.client.bus
	open, err := b.OpenTasks(ctx, w.fold.ID)
	switch {
	case err == nil && len(open) == 0: // unless it has just ended
		_, _, err = w.client.reportAndJob(ctx, w.fold.ID)
	case err == nil && open[0].Queue.Private():
		var hasConsumer bool
		hasConsumer, err = b.HasConsumer(ctx, open[0].Queue)
		if !hasConsumer {
			w.noteQueue(&open[0], false)
		}
	}
	return err
}

// askQueue finds out whether anybody is still there to carry a quiet task on.
func (w *watch) askQueue(ctx context.Context) error {
	b, task := w.client.bus, w.fold.ID
	if w.open != nil { // a task leaves a queue that is worked only by ending
		if hasConsumer, err := b.HadConsumerRecently(ctx, w.open.Queue); hasConsumer || err != nil {
			w.noteQueue(w.open, hasConsumer)
			return err
		}
	}
	open, err := b.OpenTasks(ctx, task)
	if err != nil {
		return err
	}
	if len(open) == 0 {
		closing, err := b.Last(ctx, bus.Closing(task))
		if closing == nil {
			return cmp.Or(err, notFound(task))
		}
		return w.apply(closing)
	}
	hasConsumer, err := b.HadConsumerRecently(ctx, open[0].Queue)
	w.noteQueue(&open[0], hasConsumer)
	return err
}

func (w *watch) noteQueue(open *bus.OpenTask, hasConsumer bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open, w.hasConsumer, w.quiet = open, hasConsumer, w.fold.Closed == nil
}
