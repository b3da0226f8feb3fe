package conversation

import (
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Turns returns the ids of a finished task and of those that it follows up, latest first.
func Turns(ctx context.Context, b *bus.Bus, task string) (turns []string, err error) {
	for task != "" && !slices.Contains(turns, task) {
		closing, err := b.Last(ctx, bus.Closing(task))
		if closing == nil {
			return turns, err
		}
		turns, task = append(turns, task), closing.GetTaskClosed().GetContinues()
	}
	return turns, nil
}

// DecidedSince returns the proposals of the turns before a task that have changed after a sequence of the log.
func DecidedSince(ctx context.Context, b *bus.Bus, task *pb.Report, sequence uint64) ([]*pb.Proposal, error) {
	if task.GetContinues() == "" {
		return nil, nil
	}
	changed := taskstate.NewFold("")
	_, err := b.Read(ctx, bus.AllProposals, sequence, func(event *pb.Event) error {
		proposal := event.GetProposal()
		if proposal.GetWorkspace() == task.GetWorkspace() && proposal.GetTask() != task.GetId() && proposal.GetCarriedTo() == "" {
			changed.Apply(event)
		}
		return nil
	})
	if err != nil || len(changed.Proposals()) == 0 { // the usual case, which is spared a read of every turn
		return nil, err
	}
	turns, err := Turns(ctx, b, task.GetContinues())
	return slices.DeleteFunc(changed.Proposals(), func(proposal *pb.Proposal) bool { return !slices.Contains(turns, proposal.GetTask()) }), err
}

// Conversation is the stored tasks that must be pruned together.
type Conversation struct {
	Workspace string
	// Tasks are in the order in which they ended.
	Tasks    []string
	LastUsed time.Time
	// Active holds if a follow-up is queued or running.
	Active bool
}

// List returns every conversation that has a finished task, in the order of their first.
func List(ctx context.Context, b *bus.Bus) (all []*Conversation, err error) {
	// The queue first: a task leaves it only once its end is in the log.
	open, err := b.OpenTasks(ctx, "")
	if err != nil {
		return nil, err
	}
	// Tasks are linked by what they continue, which is all that format 1 recorded.
	ofTask := map[string]*Conversation{}
	_, err = b.Read(ctx, bus.AllClosings, 0, func(event *pb.Event) error {
		closed := event.GetTaskClosed()
		if closed == nil {
			return nil
		}
		c := ofTask[closed.GetContinues()]
		if c == nil {
			c = &Conversation{Workspace: closed.GetWorkspace()}
			all = append(all, c)
		}
		c.Tasks, c.LastUsed, ofTask[closed.GetId()] = append(c.Tasks, closed.GetId()), closed.GetEndedAt().AsTime(), c
		return nil
	})
	for _, job := range open {
		if c := ofTask[job.GetRequest().GetContinues()]; c != nil && ofTask[job.GetTask()] == nil {
			c.Active = true
		}
	}
	return all, err
}

// Erase removes a conversation. The latest turn goes first, so that an erase that is cut short leaves a shorter, whole conversation.
func (c *Conversation) Erase(ctx context.Context, b *bus.Bus) error {
	for _, task := range slices.Backward(c.Tasks) {
		if err := b.Erase(ctx, task); err != nil {
			return err
		}
	}
	return nil
}

// From returns a task and all that follow it up, directly or not, oldest first. One that has not ended has only what its request says.
func From(ctx context.Context, b *bus.Bus, task string) (turns []*pb.Report, err error) {
	open, err := b.OpenTasks(ctx, "") // first: a task leaves its queue only once its end is in the log
	if err != nil {
		return nil, err
	}
	closing, err := b.Last(ctx, bus.Closing(task))
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	add := func(turn *pb.Report) {
		if turn != nil && !found[turn.GetId()] && (turn.GetId() == task || found[turn.GetContinues()]) {
			found[turn.GetId()], turns = true, append(turns, turn)
		}
	}
	if closing != nil {
		add(closing.GetTaskClosed())
		_, err = b.Read(ctx, bus.AllClosings, closing.GetSequence(), func(event *pb.Event) error {
			add(event.GetTaskClosed())
			return nil
		})
	}
	for _, job := range open {
		request := job.GetRequest()
		add(&pb.Report{Id: job.GetTask(), Continues: request.GetContinues(), Prompt: request.GetPrompt(), Workspace: request.GetWorkspace()})
	}
	return turns, err
}

// MarkRewound sets Rewound in those of some tasks' closing reports that a person has taken back since.
func MarkRewound(ctx context.Context, b *bus.Bus, tasks []*pb.Report) error {
	rewound := map[string]bool{}
	_, err := b.Read(ctx, bus.AllRewinds, 0, func(event *pb.Event) error {
		rewound[event.GetTask()] = true
		return nil
	})
	for _, task := range tasks {
		task.Rewound = rewound[task.GetId()]
	}
	return err
}
