package tui

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (m *model) chooseTurnToRewind(string) tea.Cmd {
	var choices []Choice
	for i, task := range slices.Backward(m.thread()) {
		written := change.Change(task.GetProposals()).Where(func(p *pb.Proposal) bool { return p.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED })
		detail := fmt.Sprintf("turn %d, %s written", i+1, text.Count(len(review.Files(written)), "file"))
		choices = append(choices, Choice{text.Brief(task.GetPrompt(), 200), detail, task.GetId()})
	}
	if len(choices) == 0 {
		m.tell("This conversation has no turn to take back.")
		return nil
	}
	m.search("Take back this turn and all later ones, with their files", choices, func(chosen Choice) tea.Cmd { return m.rewind(chosen.Value) })
	return nil
}

// rewind goes back to before a turn, and puts that turn's message into the composer.
func (m *model) rewind(id string) tea.Cmd {
	m.busy = "Rewinding"
	turns := m.thread()
	turn := turns[slices.IndexFunc(turns, func(task *pb.Report) bool { return task.GetId() == id })]
	latest := m.turn.id
	return ask(m, func() (*pb.ProposalList, error) {
		if _, err := m.Client.Watch(m.ctx, latest, nil); err != nil { // it may have been told only just now to end
			return nil, err
		}
		return m.Client.Rewind(m.ctx, id)
	}, func(changed *pb.ProposalList, err error) tea.Cmd {
		m.busy = ""
		if err != nil {
			return nil
		}
		undone := change.Change(changed.GetProposals()).Where(func(p *pb.Proposal) bool { return p.GetState() == pb.ProposalState_PROPOSAL_STATE_UNDONE })
		m.note(strings.TrimSpace("Rewound, with " + text.Count(len(review.Files(undone)), "file") + " taken back. " + changed.GetNotice()))
		m.forget()
		m.composer.set(turn.GetPrompt())
		if turn.GetContinues() == "" {
			return nil
		}
		m.busy = "Reading"
		return ask(m, func() (*pb.TaskList, error) { return m.Client.Thread(m.ctx, turn.GetContinues()) }, func(thread *pb.TaskList, _ error) tea.Cmd {
			m.busy = ""
			for _, task := range thread.GetTasks() {
				m.adopt(task)
			}
			for _, proposal := range m.latest().GetProposals() {
				m.turn.told[proposal.GetId()] = proposal.GetRevision()
			}
			return nil
		})
	})
}
