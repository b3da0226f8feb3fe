package tui

import (
	"fmt"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/internal/text"

	pb "github.com/errand/errand/proto/errand/v1"
)

// ringAfter is how long a person is taken to keep watching after a key, where the terminal does not say whether it has the focus.
const ringAfter = 10 * time.Second

// ring asks for the person's attention at the end of this update, unless they are watching.
func (m *model) ring() { m.ringing = m.ringing || m.blurred || m.now.Sub(m.pressedAt) > ringAfter }

// bell sends a bell, and a desktop notice to terminals that show those. The others ignore it.
func (m *model) bell() tea.Cmd {
	if !m.ringing {
		return nil
	}
	m.ringing = false
	return tea.Raw(ansi.Notify("errand needs you") + "\a")
}

// preview forwards each port that a task's background commands listen on, and prints its link.
func (m *model) preview(task *pb.Report) tea.Cmd {
	var forwards []tea.Cmd
	for _, command := range task.GetChecks() {
		for _, port := range command.GetPorts() {
			// A forward serves whichever command has the port, so a restarted server needs no second one.
			attempt, served := fmt.Sprint(command.GetId(), port), fmt.Sprint(command.GetConversation(), port)
			if command.GetState() != pb.CheckState_CHECK_STATE_RUNNING || m.forwarded[attempt] || m.forwarded[served] {
				continue
			}
			m.forwarded[attempt] = true
			forwards = append(forwards, func() tea.Msg {
				address, err := m.Client.Forward(m.ctx, task.GetId(), int(port))
				return then(func() tea.Cmd {
					if err == nil { // otherwise it has ended already, or is on this machine's own loopback
						m.forwarded[served] = true
						m.note(fmt.Sprintf("Preview of %s: http://%s", text.Brief(command.GetCommand(), 60), address))
					}
					return nil
				})
			})
		}
	}
	return tea.Batch(forwards...)
}
