package tui

import (
	"errors"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
)

// turn is one task of the conversation.
type turn struct {
	id     string
	report *pb.Report
	began  time.Time
	board  *board
	reply  reply
	// streaming is what the first run's model or command is sending.
	streaming *pb.Delta
	// told has the revision at which each proposal was last printed.
	told map[string]int32
	// sent are the messages that its agent has been sent, and has not heard.
	sent []message

	// sending holds while a message is on its way, and deaf once one has been refused.
	sending, refusesMessages bool
	// stopping and left hold once the turn has been told so, and over once it is no longer followed.
	stopping, left, over bool
	// postponed holds once a review has been left for later.
	postponed bool
	// commands are the shell calls whose results have yet to be printed, and lastCall the latest call that was.
	commands []string
	lastCall string
	// testedTold holds once a review has said what ran after the last edit.
	testedTold bool
}

func newTurn(task *pb.Report, now time.Time) *turn {
	return &turn{id: task.GetId(), report: task, began: now, board: newBoard(task.GetId()), told: map[string]int32{}}
}

// mainRun is the one that the person talks to, or nil.
func mainRun(task *pb.Report) *pb.Run {
	if runs := task.GetRuns(); len(runs) > 0 {
		return runs[0]
	}
	return nil
}

func (m *model) working() bool { return m.turn != nil && !m.turn.over }

func (m *model) latest() *pb.Report {
	if m.turn == nil {
		return nil
	}
	return m.turn.report
}

func (m *model) thread() []*pb.Report {
	if m.turn == nil {
		return m.earlier
	}
	return append(slices.Clip(m.earlier), m.turn.report)
}

// begin makes a task the present turn, and follows it. Joined says that it was under way before.
func (m *model) begin(id string, joined bool) tea.Cmd {
	t := newTurn(&pb.Report{Id: id}, m.now)
	t.reply.partial = joined
	m.earlier, m.turn = m.thread(), t
	m.review.close()
	return m.follow(t, joined)
}

// follow posts a turn's updates until it ends.
func (m *model) follow(t *turn, joined bool) tea.Cmd {
	return func() tea.Msg {
		_, err := m.Client.Watch(m.ctx, t.id, func(update *pb.Update) error {
			first := joined
			joined = false
			return m.post(func() tea.Cmd { m.absorb(t, update, first); return m.preview(update.GetReport()) })
		})
		_ = m.post(func() tea.Cmd { return m.end(t, err) }) // fails only if nobody is left to hear
		return nil
	}
}

// absorb prints what has happened. Replayed says that it did so before this conversation was on the screen.
func (m *model) absorb(t *turn, update *pb.Update, replayed bool) {
	if t != m.turn { // the person has gone on to another conversation
		return
	}
	t.report, t.streaming = update.GetReport(), nil
	t.board.absorb(update)
	if m.dashboard != nil {
		return
	}
	for _, line := range update.GetLines() {
		m.narrate(t, line)
	}
	if replayed {
		t.reply.partial = true
		for _, unheard := range mainRun(t.report).GetUnheard() {
			t.sent = append(t.sent, message{text: unheard})
		}
	}
	for _, delta := range update.GetStreaming() {
		if delta.GetRun() == mainRun(t.report).GetId() {
			t.streaming = delta
			m.paragraph(m.markdown(t.reply.grow(delta))...)
		}
	}
	m.tellProposals(t)
}

// end closes a turn. What it never heard becomes the next one, unless the person stopped it.
func (m *model) end(t *turn, failure error) tea.Cmd {
	t.over = true
	if t != m.turn {
		return nil
	}
	if m.dashboard != nil {
		m.dashboard.err = failure
		return nil
	}
	m.paragraph(m.markdown(t.reply.rest())...)
	switch task := t.report; {
	case failure != nil:
		m.complain(failure)
	case task.GetStatus() == pb.Status_STATUS_INTERRUPTED:
		m.note("The command that ran this turn is gone, so it goes on here.")
		return m.takeOver(t.id)
	default:
		m.tellEnding(task)
		m.ring()
		if task.GetPlan() && m.Template.GetPlan() && task.GetOutcome() == pb.Outcome_OUTCOME_DELIVERED && m.composer.text() == "" {
			m.offerPlan()
		}
	}
	if t.stopping || failure != nil || t.report.GetOutcome() == pb.Outcome_OUTCOME_FAILED {
		m.giveBack(t.sent)
	} else {
		m.queued = append(t.sent, m.queued...)
	}
	t.sent = nil
	return m.describe()
}

func (m *model) tellEnding(task *pb.Report) {
	if tested := draw.Tested(task); tested != "" && !m.turn.testedTold {
		m.print(draw.Wrap("Changes: "+tested, m.room())...)
	}
	switch outcome := task.GetOutcome(); outcome {
	case pb.Outcome_OUTCOME_DELIVERED:
		if mainRun(task).GetSteps() == 0 { // no model said it
			m.tell(task.GetAnswer())
		}
	case pb.Outcome_OUTCOME_CANCELLED:
		m.note("Stopped. The conversation is kept.")
	default:
		if mainRun(task).GetStopReason() == pb.StopReason_STOP_REASON_GAVE_UP {
			m.paragraph(m.markdown(task.GetAnswer())...)
		}
		m.paragraph(draw.Hang(draw.Outcome(outcome)+" ", draw.Prose(report.WhyTask(task)), m.room())...)
		m.tell("Your next message carries on from here.")
	}
}

// resume shows the conversation that ends with a task, and carries it on.
func (m *model) resume(id string) tea.Cmd {
	m.busy = "Loading the conversation"
	return ask(m, func() (*pb.TaskList, error) { return m.Client.Thread(m.ctx, id) }, func(thread *pb.TaskList, err error) tea.Cmd {
		m.busy = ""
		if err != nil {
			m.giveBack(nil)
			return nil
		}
		m.forget()
		turns := thread.GetTasks()
		latest := turns[len(turns)-1]
		m.Template.ReadOnly, m.Template.Plan = m.Template.GetReadOnly() || latest.GetReadOnly() && !latest.GetPlan(), latest.GetPlan()
		if !m.ModelChosen && latest.GetModel() != "" && m.CheckModel(latest.GetModel()) == nil {
			m.Template.Model = latest.GetModel()
		}
		for _, task := range turns {
			m.echo(task.GetPrompt())
			if task.GetStatus() == pb.Status_STATUS_FINISHED {
				m.adopt(task)
				for i, said := range mainRun(task).GetHeard() {
					if answers := mainRun(task).GetAnsweredBefore(); i < len(answers) {
						m.print(m.markdown(answers[i])...)
					}
					m.echo(said)
				}
				if task.GetCommand() == "" && mainRun(task).GetSteps() > 0 && mainRun(task).GetStopReason() != pb.StopReason_STOP_REASON_GAVE_UP {
					m.print(m.markdown(task.GetAnswer())...)
				}
				m.tellProposals(m.turn)
				m.tellEnding(task)
			}
		}
		switch latest.GetStatus() {
		case pb.Status_STATUS_FINISHED:
			return nil
		case pb.Status_STATUS_INTERRUPTED:
			return m.takeOver(latest.GetId())
		}
		return m.begin(latest.GetId(), true)
	})
}

// adopt makes a task that has ended the present turn.
func (m *model) adopt(task *pb.Report) {
	m.earlier, m.turn = m.thread(), newTurn(task, m.now)
	m.turn.over = true
}

// takeOver carries on a turn whose command is gone.
func (m *model) takeOver(id string) tea.Cmd {
	m.busy = "Carrying on"
	model := m.Template.GetModel()
	return ask(m, func() (string, error) {
		if err := m.CheckModel(model); err != nil { // or a terminal without the key would make it a failed one
			return "", err
		}
		return m.Client.Resume(m.ctx, id, true)
	}, func(_ string, err error) tea.Cmd {
		m.busy = ""
		if err != nil && !errors.Is(err, client.ErrRefused) {
			m.giveBack(nil)
			return nil
		}
		if m.turn != nil && m.turn.id == id {
			m.turn = nil
		}
		return m.begin(id, true)
	})
}

// forget starts a new conversation.
func (m *model) forget() {
	m.earlier, m.turn = nil, nil
	m.review.close()
}
