package tui

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// message is one thing that the person has said.
type message struct {
	text        string
	attachments []*pb.Attachment
	// compacts is set for the request of /compact.
	compacts bool
	// command is set for a line that begins with "!".
	command string
}

// alone reports whether it needs a turn to itself.
func (s message) alone() bool { return s.compacts || s.command != "" }

// steers reports whether a running agent can be told it. Otherwise it waits for a turn of its own.
func (s message) steers() bool {
	return !s.alone() && !slices.ContainsFunc(s.attachments, func(a *pb.Attachment) bool { return len(a.GetImageFile()) > 0 })
}

// steering is the message as a running agent hears it.
func (s message) steering() string { return report.Attached(s.attachments) + s.text }

// say queues a message with the files that it mentions. If one cannot be read, the text stays in the composer.
func (m *model) say(said string) tea.Cmd {
	next := message{text: said}
	if command, isCommand := strings.CutPrefix(said, "!"); isCommand && strings.TrimSpace(command) != "" {
		m.composer.take()
		next.command = strings.TrimSpace(command)
	}
	for _, match := range mention.FindAllStringSubmatch(m.composer.written(), -1) {
		name := match[1] + match[2]
		attachment, err := m.Attach(name)
		if bare := strings.TrimRight(name, ".,;:!?)"); errors.Is(err, fs.ErrNotExist) && bare != name && bare != "" {
			attachment, err = m.Attach(bare)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist): // a decorator, a person, or a place to look
		case err != nil:
			m.complain(fmt.Errorf("@%s cannot be attached: %w", name, err))
			return nil
		case !slices.ContainsFunc(next.attachments, func(earlier *pb.Attachment) bool { return earlier.GetName() == attachment.GetName() }):
			next.attachments = append(next.attachments, attachment)
		}
	}
	m.composer.take()
	if said != "" {
		m.queued = append(m.queued, next)
		m.review.close() // it comes back if the agent leaves it as it is
	}
	return nil
}

const starting = "Starting"

// dispatch sends the next message that can be sent: to the running agent, or as a new turn.
func (m *model) dispatch() tea.Cmd {
	if len(m.queued) == 0 || m.busy != "" || m.turn != nil && m.turn.sending {
		return nil
	} else if !m.working() {
		return m.submit()
	}
	t, next := m.turn, m.queued[0]
	switch run := mainRun(t.report); {
	case t.stopping:
	case next.steers() && (!t.report.GetAwaitsPerson() || !m.changedSettings()) && run != nil && run.GetStatus() != pb.Status_STATUS_FINISHED && !t.refusesMessages:
		m.queued, t.sent, t.sending = m.queued[1:], append(t.sent, next), true
		return func() tea.Msg {
			err := m.Client.Send(m.ctx, t.id, next.steering())
			return then(func() tea.Cmd {
				t.sending, t.refusesMessages = false, err != nil
				if err != nil && !errors.Is(err, client.ErrRefused) { // it is the next turn's, then
					m.complain(err)
				}
				return nil
			})
		}
	case t.report.GetAwaitsPerson() && !t.left:
		t.left = true
		return m.send(m.Client.Leave, t.id)
	}
	return nil
}

// changedSettings reports whether the next turn has another model or mode than the present one.
func (m *model) changedSettings() bool {
	task := m.latest()
	return task.GetStatus() != pb.Status_STATUS_UNSPECIFIED && (task.GetModel() != m.Template.GetModel() || task.GetPlan() != m.Template.GetPlan() || task.GetCommand() != "" ||
		task.GetReadOnly() != (m.Template.GetReadOnly() || m.Template.GetPlan()))
}

// submit starts a turn with all that is queued, up to a message that needs its own.
func (m *model) submit() tea.Cmd {
	count := max(1, slices.IndexFunc(append(slices.Clip(m.queued), message{compacts: true}), message.alone))
	task, said := proto.CloneOf(m.Template), m.queued[:count]
	task.Attended, task.Continues, task.Compact = true, m.latest().GetId(), said[0].compacts
	task.Command = said[0].command
	var texts, names []string
	for _, each := range said {
		texts, task.Attachments = append(texts, each.text), append(task.Attachments, each.attachments...)
	}
	for _, attachment := range task.GetAttachments() {
		names = append(names, attachment.GetName())
	}
	task.Prompt, m.queued, m.busy, m.stopWanted = strings.Join(texts, "\n\n"), m.queued[count:], starting, false
	m.echo(task.GetPrompt())
	if len(names) > 0 {
		m.tell("Attached: " + text.List(names, 10))
	}
	return ask(m, func() (string, error) {
		if err := m.CheckModel(task.GetModel()); err != nil {
			return "", err
		}
		return m.Client.Submit(m.ctx, task)
	}, func(id string, err error) tea.Cmd {
		m.busy = ""
		if err != nil {
			m.giveBack(said)
			return nil
		}
		watch := tea.Batch(m.begin(id, false), m.warnOfFork(task.GetContinues(), id))
		if m.stopWanted {
			return tea.Batch(watch, m.stop())
		}
		return watch
	})
}

// giveBack puts messages that nobody heard into the composer, with those queued behind them.
func (m *model) giveBack(unheard []message) {
	var texts []string
	for _, each := range slices.Concat(unheard, m.queued) {
		if !each.compacts {
			texts = append(texts, each.text)
		}
	}
	m.queued = nil
	if len(texts) > 0 {
		m.composer.set(strings.TrimSpace(strings.Join(append(texts, m.composer.whole()), "\n")))
	}
}

func (m *model) stop() tea.Cmd {
	m.stopWanted = m.busy == starting
	if m.stopWanted || m.turn.stopping {
		return nil
	}
	m.turn.stopping = true
	return m.send(func(ctx context.Context, id string) error {
		if err := m.Client.Stop(ctx, id); !errors.Is(err, client.ErrRefused) { // or it has just ended
			return err
		}
		return nil
	}, m.turn.id)
}
