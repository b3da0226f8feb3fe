package cards

import (
	"context"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/coordinator/client"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// noticeLines bounds a refusal, so that it cannot push the diff off the screen.
	noticeLines = 5
)

type (
	tickMsg time.Time
	// endMsg follows the last update.
	endMsg struct{ err error }
)

// notice is the result of the user's last action. The next key clears it.
type notice struct {
	text    string
	failure bool
}

func failed(err error) notice { return notice{text: draw.Line(err.Error()), failure: true} }

type model struct {
	ctx    context.Context
	client *client.Client
	news   chan tea.Msg

	*Board
	approvals approvals
	ended     bool
	err       error

	notice notice
	// Each of these covers the board while it is set, and takes the keys from those below it.
	prompt    *prompt
	review    *review
	narration *pager
}

func newModel(ctx context.Context, client *client.Client, task string) *model {
	return &model{ctx: ctx, client: client, news: make(chan tea.Msg), Board: NewBoard(task), approvals: newApprovals()}
}

func (m *model) Init() tea.Cmd { return tea.Batch(m.watch, m.listen, tick()) }

func tick() tea.Cmd {
	return tea.Tick(draw.SpinEvery, func(now time.Time) tea.Msg { return tickMsg(now) })
}

// watch sends its news through one channel, since the results of commands arrive in any order.
func (m *model) watch() tea.Msg {
	tell := func(msg tea.Msg) error {
		select {
		case m.news <- msg:
			return nil
		case <-m.ctx.Done():
			return m.ctx.Err()
		}
	}
	_, err := m.client.Watch(m.ctx, m.task, func(update *pb.Update) error { return tell(update) })
	_ = tell(endMsg{err}) // fails only if nobody is left to hear
	return nil
}

func (m *model) listen() tea.Msg {
	select {
	case msg := <-m.news:
		return msg
	case <-m.ctx.Done():
		return nil
	}
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	cmd := m.handle(msg)
	// The task's end can overtake the answer to the decision that ended it.
	if m.err != nil || (m.ended && len(m.approvals.deciding) == 0) {
		return m, tea.Quit
	}
	return m, tea.Batch(cmd, m.attend())
}

func (m *model) handle(msg tea.Msg) tea.Cmd {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tickMsg:
		m.now = time.Time(msg)
		return tick()
	case *pb.Update:
		m.Absorb(msg)
		m.approvals.learn(m.report.GetProposals())
		return m.listen
	case endMsg:
		m.ended, m.err = true, msg.err
	case notice:
		m.notice = msg
	case patchesMsg:
		m.show(msg)
	case decidedMsg:
		m.decided(msg)
	case tea.KeyPressMsg:
		return m.press(msg)
	case tea.PasteMsg:
		if m.prompt != nil {
			return m.prompt.edit(msg)
		}
	}
	return nil
}

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	switch {
	case key.String() == "ctrl+c":
		m.err, m.notice = ErrLeft, notice{}
		return nil
	case key.String() == "ctrl+z":
		return tea.Suspend
	case m.review != nil && m.prompt == nil:
		return m.pressInReview(key)
	}
	m.notice = notice{}
	if m.prompt != nil {
		return m.pressInPrompt(key)
	}
	return m.pressOnRun(key.String())
}

// request calls the client in the background, and tells the user how it went.
func request(done string, call func() error) tea.Cmd {
	return func() tea.Msg {
		if err := call(); err != nil {
			return failed(err)
		}
		return notice{text: done}
	}
}

func (m *model) View() tea.View {
	height := m.bodyHeight()
	var body []string
	switch {
	case m.review != nil:
		body = m.reviewBody(height)
	case m.narration != nil:
		body = m.narrationBody(height)
	default:
		body = m.board(height)
	}
	lines := slices.Concat([]string{m.header()}, fill(body, height), m.footer())
	for i, line := range lines {
		if m.review == nil || i == 0 || i > height { // a diff is wrapped, never cut
			lines[i] = draw.Clip(line, m.width)
		}
	}
	view := tea.NewView(strings.Join(lines[max(0, len(lines)-m.height):], "\n"))
	view.AltScreen = true
	return view
}

func (m *model) bodyHeight() int { return max(0, m.height-1-len(m.footer())) }

// footer is the notice, the call for approvals, and the keys or the prompt.
func (m *model) footer() []string {
	var lines []string
	if m.notice.text != "" {
		lead := "  "
		if m.notice.failure {
			lead = draw.Red.With(draw.Bold).With(draw.Reverse).On(" ! ") + " "
		}
		lines = firstLines(draw.Hang(lead, m.notice.text, m.width), noticeLines, m.width)
	}
	if m.review == nil {
		lines = append(lines, m.approvalsLine()...)
	}
	switch {
	case m.prompt != nil:
		return append(lines, m.prompt.lines(m.width)...)
	case m.review != nil:
		return append(lines, m.reviewKeys()...)
	}
	return append(lines, m.runKeys())
}
