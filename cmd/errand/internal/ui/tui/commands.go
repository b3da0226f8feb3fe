package tui

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

type command struct {
	name, does string
	// idle is set for one that has to wait for the turn's end.
	idle bool
	run  func(m *model, argument string) tea.Cmd
}

func commands() []command {
	return []command{
		{"diff", "Review what waits, or show the latest changes", false, afterRereading((*model).diff)},
		{"undo", "Take back the files of the last turn that wrote any", true, afterRereading((*model).undo)},
		{"rewind", "Go back to before a turn, with its files and history", true, (*model).chooseTurnToRewind},
		{"plan", "Work read-only until you approve a plan", false, (*model).plan},
		{"resume", "Go back to an earlier conversation", true, (*model).chooseConversation},
		{"new", "Start a new conversation", true, (*model).startAfresh},
		{"model", "Choose the model for the next turns", false, (*model).chooseModel},
		{"compact", "Replace the history with a summary, to make room", false, (*model).compact},
		{"read-only", "Let no agent change anything, or let them again", false, (*model).toggleReadOnly},
		{"help", "List the keys and commands", false, (*model).help},
		{"quit", "Leave; 'errand -c' carries on", false, func(m *model, _ string) tea.Cmd { m.left = true; return nil }},
	}
}

func (m *model) commandChoices() (choices []Choice) {
	for _, each := range commands() {
		choices = append(choices, Choice{Label: "/" + each.name, Detail: each.does})
	}
	for _, skill := range m.catalog.GetSkills() {
		choices = append(choices, Choice{Label: "/" + skill.GetName(), Detail: "Skill: " + skill.GetDescription()})
	}
	return choices
}

// command carries out what is in the composer, if it is one. A path such as /etc/hosts is not.
func (m *model) command() (cmd tea.Cmd, isCommand bool) {
	words := strings.Fields(m.composer.whole())
	if len(words) == 0 || !strings.HasPrefix(words[0], "/") || strings.ContainsAny(words[0][1:], "/.") {
		return nil, false
	}
	name, argument := words[0][1:], strings.TrimSpace(strings.TrimPrefix(m.composer.whole(), words[0]))
	var names []string
	for _, each := range commands() {
		names = append(names, each.name)
		if each.name != name && (each.name != "quit" || name != "exit") {
			continue
		}
		m.composer.take()
		m.deferred = func() tea.Cmd { return m.runCommand(each, argument) }
		return nil, true
	}
	for _, skill := range m.catalog.GetSkills() {
		names = append(names, skill.GetName())
		if skill.GetName() == name {
			return m.say(strings.TrimSpace(fmt.Sprintf("Load the skill %s with %s, and follow it. %s", name, tool.UseSkill, argument))), true
		}
	}
	m.composer.take() // the history has it
	hint := "see /help"
	if nearest := text.Nearest(name, names); nearest != "" {
		hint = "did you mean /" + nearest + "?"
	}
	m.complain(fmt.Errorf("there is no command or skill /%.40s: %s", name, hint))
	return nil, true
}

// runDeferred runs the command that was entered, once no request is under way.
func (m *model) runDeferred() tea.Cmd {
	run := m.deferred
	if run == nil || m.busy != "" {
		return nil
	}
	m.deferred = nil
	return run()
}

func (m *model) runCommand(chosen command, argument string) (cmd tea.Cmd) {
	if chosen.idle && m.working() && !m.latest().GetAwaitsPerson() {
		m.complain(fmt.Errorf("/%s has to wait for the turn to end: Esc stops it", chosen.name))
		return nil
	}
	m.paragraph(draw.Bold.On(promptMark + "/" + chosen.name))
	if chosen.idle && m.working() { // only its review is left, which can wait
		cmd = m.send(m.Client.Leave, m.turn.id)
	}
	return tea.Batch(cmd, chosen.run(m, argument))
}

func (m *model) help(string) tea.Cmd {
	for _, row := range append([]Choice{
		{Label: "Enter", Detail: "Send. While agents work, the message steers the lead"},
		{Label: "Ctrl+J", Detail: `A new line; so is Alt+Enter, or \ before Enter`},
		{Label: "↑ ↓", Detail: "Earlier messages"},
		{Label: "@", Detail: "Complete a file, and attach it"},
		{Label: "!COMMAND", Detail: "Run it in the sandbox yourself. The agent sees the output"},
		{Label: "Ctrl+G", Detail: "Write the message in $EDITOR"},
		{Label: "Esc", Detail: "Stop the turn, and keep the conversation"},
		{Label: "Ctrl+C", Detail: "Clear the message; twice, leave"},
	}, m.commandChoices()...) {
		m.print(draw.Clip("  "+draw.Pad(draw.Line(row.Label), 11)+" "+draw.Faint.On(draw.Line(row.Detail)), m.room()))
	}
	return nil
}

// lastTurnWith returns the latest turn that has a file in a state, or nothing.
func (m *model) lastTurnWith(state pb.ProposalState) string {
	for _, task := range slices.Backward(m.thread()) {
		if slices.ContainsFunc(task.GetProposals(), func(proposal *pb.Proposal) bool { return proposal.GetState() == state && proposal.GetAction() == nil }) {
			return task.GetId()
		}
	}
	return ""
}

func (m *model) diff() tea.Cmd {
	clear(m.review.answered)
	m.review.close()
	if len(m.unanswered()) > 0 {
		m.review.wanted = true
		return nil
	}
	task := m.lastTurnWith(pb.ProposalState_PROPOSAL_STATE_APPLIED)
	if task == "" {
		m.tell("No change of this conversation is waiting, or written.")
		return nil
	}
	thread := m.thread()
	written := change.Change(thread[slices.IndexFunc(thread, func(turn *pb.Report) bool { return turn.GetId() == task })].GetProposals())
	files := review.Files(written.Where(func(proposal *pb.Proposal) bool {
		return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED
	}))
	return ask(m, func() ([]*pb.Patch, error) { return m.smallDiffs(files) }, func(patches []*pb.Patch, _ error) tea.Cmd {
		m.printChange(files, patches)
		if len(patches) == 0 {
			m.tell("To read it: errand diff " + task)
		}
		return nil
	})
}

func (m *model) undo() tea.Cmd {
	task := m.lastTurnWith(pb.ProposalState_PROPOSAL_STATE_APPLIED)
	if task == "" {
		m.tell("This conversation has written no file that could be undone.")
		return nil
	}
	return m.askGate("Undoing", task, nil, func() (*pb.ProposalList, error) { return m.Client.Undo(m.ctx, task) })
}

// listedTasks is how far back /resume looks.
const listedTasks = 1000

func (m *model) chooseConversation(search string) tea.Cmd {
	m.composer.set(search)
	return ask(m, m.recentTasks(listedTasks), func(list *pb.TaskList, err error) tea.Cmd {
		var choices []Choice
		continued := map[string]bool{}
		for _, task := range list.GetTasks() { // newest first, so a follow-up comes before its turn
			continued[task.GetContinues()] = continued[task.GetContinues()] || !task.GetRewound()
			if continued[task.GetId()] || task.GetRewound() {
				continue
			}
			detail := draw.Duration(m.now.Sub(task.GetStartedAt().AsTime())) + " ago"
			if task.GetOpening() != "" {
				detail += ", last: " + text.Brief(task.GetPrompt(), 200)
			}
			choices = append(choices, Choice{cmp.Or(task.GetOpening(), text.Brief(task.GetPrompt(), 200)), detail, task.GetId()})
		}
		if len(choices) > 0 {
			m.search("Carry on with", choices, func(chosen Choice) tea.Cmd { return m.resume(chosen.Value) })
		} else if err == nil {
			m.tell("This workspace has no earlier conversation.")
		}
		return nil
	})
}

func (m *model) startAfresh(string) tea.Cmd {
	m.forget()
	m.tell("A new conversation begins. /resume goes back.")
	return nil
}

func (m *model) chooseModel(name string) tea.Cmd {
	if name != "" {
		m.useModel(name)
		return nil
	}
	present := m.Template.GetModel()
	return ask(m, func() ([]string, error) { return m.Models(m.ctx, present) }, func(names []string, _ error) tea.Cmd {
		var choices []Choice
		for _, name := range names {
			choices = append(choices, Choice{Label: name})
		}
		if len(choices) == 0 {
			m.tell("No models are listed. Name one: /model NAME")
		} else {
			m.search("The model for the next turns", choices, func(chosen Choice) tea.Cmd { m.useModel(chosen.Label); return nil })
		}
		return nil
	})
}

func (m *model) useModel(name string) {
	if err := m.CheckModel(name); err != nil {
		m.complain(err)
		return
	}
	m.Template.Model, m.ModelChosen = name, true
	m.tell("The next turns use " + name + ".")
}

const compactPrompt = "Make room: sum our conversation up."

func (m *model) compact(string) tea.Cmd {
	if m.turn == nil {
		m.complain(errors.New("there is nothing to compact yet"))
	} else {
		m.queued = append(m.queued, message{text: compactPrompt, compacts: true})
		m.review.close()
	}
	return nil
}

func (m *model) toggleReadOnly(string) tea.Cmd {
	told := "Agents can propose changes again, from the next turn on."
	m.Template.ReadOnly = !m.Template.GetReadOnly()
	if m.Template.GetReadOnly() {
		told = "No agent can change anything, from the next turn on."
	}
	m.tell(told)
	return nil
}
