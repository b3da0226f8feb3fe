// Package conversation reads what the tasks of a conversation share.
//
// A conversation is a first task and its follow-ups, and has that first task's id. Each turn's history and
// images are stored once, by that turn, and the contents of proposals once, under the conversation's id.
// So a conversation is pruned as a whole. A task that nobody follows up is a conversation of one turn.
package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

// ErrIncomplete means that an earlier turn is no longer stored.
var ErrIncomplete = errors.New("the conversation's history is incomplete")

// History returns what a follow-up's model sees of the turns before it. It reads back only as far as the latest compaction.
func History(ctx context.Context, b *bus.Bus, previous *pb.PreviousRun) ([]*pb.Turn, error) {
	var newestFirst [][]*pb.Turn
	visited := map[string]bool{}
	for previous.GetTask() != "" && !visited[previous.GetTask()] {
		visited[previous.GetTask()] = true
		state, err := replay(ctx, b, previous.GetTask(), previous.GetRun())
		if err != nil {
			return nil, err
		}
		note := &pb.Turn{Kind: &pb.Turn_User{User: previous.GetNote()}}
		newestFirst = append(newestFirst, append(state.WholeSteps(), note))
		if state.Compactions > 0 {
			break
		}
		previous = state.Started.GetPrevious()
	}
	slices.Reverse(newestFirst)
	return slices.Concat(newestFirst...), nil
}

// replay returns a run's own part of the history, with each image marked with the task that stores it.
func replay(ctx context.Context, b *bus.Bus, task, run string) (*loop.State, error) {
	state := new(loop.State)
	_, err := b.Read(ctx, bus.JournalOf(task, run), 0, func(event *pb.Event) error {
		state.Apply(event)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if state.Started == nil {
		return nil, fmt.Errorf("%w: %s has been erased", ErrIncomplete, task)
	}
	for _, turn := range state.History {
		for _, image := range loop.Images(turn) {
			image.Task = cmp.Or(image.GetTask(), task)
		}
	}
	return state, nil
}
