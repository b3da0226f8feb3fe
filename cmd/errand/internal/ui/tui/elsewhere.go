package tui

import (
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/change"
	pb "github.com/errand/errand/proto/errand/v1"
)

// followLog keeps finished turns up to date with what is decided elsewhere, and tells of a lost broker.
func (m *model) followLog() tea.Msg {
	_ = m.Client.Follow(m.ctx, func(news client.News) error { // it ends with the conversation
		return m.post(func() tea.Cmd {
			m.offline = !news.Connected
			var reads []tea.Cmd
			for _, task := range m.thread() {
				reviewed := task == m.latest() && len(m.review.shown) > 0 && slices.Contains(news.Changed, "")
				if followed := task == m.latest() && m.working(); !followed && (reviewed || slices.Contains(news.Changed, task.GetId())) {
					reads = append(reads, func() tea.Msg {
						current, _ := m.Client.Report(m.ctx, task.GetId()) // a later read tells what is wrong
						return then(func() tea.Cmd { m.learn(current); return m.preview(current) })
					})
				}
			}
			return tea.Batch(reads...)
		})
	})
	return nil
}

// afterRereading has a command act on the conversation as the log has it now.
func afterRereading(act func(*model) tea.Cmd) func(*model, string) tea.Cmd {
	return func(m *model, _ string) tea.Cmd {
		latest := m.latest().GetId()
		return ask(m, func() (*pb.TaskList, error) { return m.Client.Thread(m.ctx, latest) }, func(thread *pb.TaskList, err error) tea.Cmd {
			if err != nil {
				return nil
			}
			for _, current := range thread.GetTasks() {
				m.learn(current)
			}
			return act(m)
		})
	}
}

// learn takes in a later report of a turn that is not followed, and prints what has become of its files.
func (m *model) learn(current *pb.Report) {
	revisions := func(task *pb.Report) int64 { return change.Change(task.GetProposals()).Revision() }
	if at := slices.IndexFunc(m.earlier, func(turn *pb.Report) bool { return turn.GetId() == current.GetId() }); at >= 0 && revisions(current) > revisions(m.earlier[at]) {
		past := newTurn(current, m.now)
		for _, proposal := range m.earlier[at].GetProposals() {
			past.told[proposal.GetId()] = proposal.GetRevision()
		}
		m.earlier[at] = current
		m.tellProposals(past)
	} else if m.turn != nil && m.turn.over && m.turn.id == current.GetId() && revisions(current) > revisions(m.turn.report) { // reads may overtake each other
		m.turn.report = current
		m.tellProposals(m.turn)
	}
}

// recentTurns is how far back a later turn of this conversation is looked for.
const recentTurns = 20

// warnOfFork says so if another terminal has already followed up the turn that a new one does.
func (m *model) warnOfFork(earlier, own string) tea.Cmd {
	if earlier == "" {
		return nil
	}
	return ask(m, m.recentTasks(recentTurns), func(list *pb.TaskList, _ error) tea.Cmd {
		if slices.ContainsFunc(list.GetTasks(), func(task *pb.Report) bool {
			return task.GetContinues() == earlier && task.GetId() != own && !task.GetRewound()
		}) {
			m.note("This conversation went on elsewhere too. Here it branches off, and does not hear what was said there. /resume lists both.")
		}
		return nil
	})
}
