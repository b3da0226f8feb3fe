package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/conversation"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Tasks lists a workspace's unfinished tasks and then up to limit finished ones,
// as they stood when they ended, each newest first. An empty workspace means every one.
func (c *Client) Tasks(ctx context.Context, workspace string, limit int) (*pb.TaskList, error) {
	return c.FindTasks(ctx, TaskQuery{Workspace: workspace, Limit: limit})
}

// TaskQuery selects a page of tasks.
type TaskQuery struct {
	// Workspace keeps only that one's. Empty means every one.
	Workspace string
	// Search keeps those with each of its words in their [Texts], in any letter case.
	Search string
	// Limit bounds the finished ones.
	Limit int
	// From is the Next of the page before. Only the first page has the unfinished ones.
	From string
}

// FindTasks is [Client.Tasks] with a search and pages.
func (c *Client) FindTasks(ctx context.Context, query TaskQuery) (*pb.TaskList, error) {
	before, err := strconv.ParseUint(cmp.Or(query.From, "0"), 36, 64)
	if err != nil {
		return nil, errorf(ErrInvalid, "%q is not the start of a page", query.From)
	}
	list, words, listed := new(pb.TaskList), strings.Fields(strings.ToLower(query.Search)), map[string]int{}
	wanted := func(task *pb.Report) bool {
		if len(words) == 0 {
			return true
		}
		all := strings.ToLower(strings.Join(Texts(task), " "))
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) })
	}
	if query.From == "" { // these first: one that ends meanwhile is then found twice, and not missed
		if err := c.unfinishedTasks(ctx, query.Workspace, func(current *pb.Report, _ *pb.Task) {
			if wanted(current) {
				list.Tasks = append(list.Tasks, current)
			}
		}); err != nil {
			return nil, err
		}
	}
	slices.Reverse(list.Tasks)
	for at, task := range list.GetTasks() {
		listed[task.GetId()] = at
	}
	if query.Limit <= 0 {
		return list, nil
	}
	err = c.bus.ReadBack(ctx, bus.AllClosings, before, func(event *pb.Event) error {
		closed := event.GetTaskClosed()
		if at, known := listed[closed.GetId()]; known {
			list.Tasks[at] = closed
		} else if closed != nil && in(query.Workspace, closed.GetWorkspace()) && wanted(closed) {
			list.Tasks = append(list.Tasks, closed)
			if len(list.GetTasks())-len(listed) == query.Limit {
				list.Next = strconv.FormatUint(event.GetSequence(), 36)
				return bus.ErrEnough
			}
		}
		return nil
	})
	return list, cmp.Or(err, conversation.MarkRewound(ctx, c.bus, list.GetTasks()))
}

// Texts returns what a search looks at: a task's prompt, answer, error and id, and the same of each of its runs.
func Texts(task *pb.Report) []string {
	texts := []string{task.GetPrompt(), task.GetAnswer(), task.GetError(), task.GetId()}
	for _, run := range task.GetRuns() {
		texts = slices.Concat(texts, []string{run.GetDescription(), run.GetAnswer(), run.GetError(), run.GetId()}, run.GetHeard())
	}
	return texts
}

// Thread returns the conversation that ends with a task, first turn first. It starts after any turn that has been pruned.
func (c *Client) Thread(ctx context.Context, id string) (*pb.TaskList, error) {
	thread := new(pb.TaskList)
	for id != "" {
		turn, err := c.Report(ctx, id)
		if errors.Is(err, ErrNotFound) && len(thread.GetTasks()) > 0 {
			break
		} else if err != nil {
			return nil, err
		}
		thread.Tasks, id = append(thread.Tasks, turn), turn.GetContinues()
		if slices.ContainsFunc(thread.GetTasks(), func(later *pb.Report) bool { return later.GetId() == id }) {
			break
		}
	}
	slices.Reverse(thread.Tasks)
	return thread, nil
}

// FindRuns lists the runs of a page of tasks.
func (c *Client) FindRuns(ctx context.Context, query TaskQuery) (*pb.RunList, error) {
	tasks, err := c.FindTasks(ctx, query)
	list := &pb.RunList{Next: tasks.GetNext()}
	for _, task := range tasks.GetTasks() {
		if task.GetStatus() == pb.Status_STATUS_FINISHED {
			list.Runs = append(list.Runs, task.GetRuns()...)
		} else {
			addUnfinished(list, task, &pb.Task{Prompt: task.GetPrompt(), SubmittedAt: task.GetStartedAt()}, true)
		}
	}
	return list, err
}
