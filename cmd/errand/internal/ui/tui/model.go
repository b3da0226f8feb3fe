package tui

import (
	"cmp"
	"context"
	"time"

	tea "charm.land/bubbletea/v2"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	pb "github.com/errand/errand/proto/errand/v1"
)

// then is a message that is what to do with a result, back in the loop that owns the model.
type then func() tea.Cmd

type model struct {
	Options
	ctx context.Context
	// news has the updates of turns, which must arrive in order.
	news chan then

	width, height int
	// now is read from clock once for each message.
	now        time.Time
	clock      func() time.Time
	ticking    bool
	scrollback scrollback
	composer   composer
	// menu takes the arrows and Enter while it is set.
	menu *menu
	// dismissed is the text at which Esc closed the completions.
	dismissed string
	catalog   *pb.Catalog
	// warned has what has been said of turns as a whole.
	warned map[string]bool
	files  []string
	// filesAt is when they were last asked for.
	filesAt time.Time

	// earlier are the turns before the present one, which is nil in a new conversation.
	earlier []*pb.Report
	turn    *turn
	// queued have not been sent, and busy names a request during which none can be.
	queued []message
	busy   string
	// deferred is a slash command that waits for that request.
	deferred func() tea.Cmd
	// stopWanted is set by an Esc that came before its turn had an id.
	stopWanted bool
	review     reviewState
	// question is the one on show, and answered has the ids of those that were answered here.
	question *asked
	answered map[string]bool
	// forwarded has the ports whose previews have been offered.
	forwarded map[string]bool
	// pressedAt and blurred tell whether the person is watching, and ringing that they are to be called.
	pressedAt        time.Time
	blurred, ringing bool
	// dashboard is set when a single task is watched, in place of a conversation.
	dashboard *dashboard
	// prompt and notice belong to the full-screen views: a question at the foot, and the result of the last key.
	prompt *prompt
	notice notice
	// leaving is set by a first Ctrl-C, and left once the person has gone.
	leaving, left bool
	// offline holds while the broker does not answer.
	offline bool
}

func newModel(ctx context.Context, options Options) *model {
	options.Template = proto.CloneOf(options.Template)
	return &model{
		Options: options, ctx: ctx, news: make(chan then), width: draw.AssumedWidth, height: draw.AssumedHeight, now: time.Now(), clock: time.Now,
		composer: newComposer(), review: newReview(), warned: map[string]bool{}, answered: map[string]bool{}, forwarded: map[string]bool{}, pressedAt: time.Now(),
	}
}

// ask makes a request in the background, and hands its result to use. An error is shown first.
func ask[T any](m *model, request func() (T, error), use func(T, error) tea.Cmd) tea.Cmd {
	return func() tea.Msg {
		result, err := request()
		return then(func() tea.Cmd {
			if err != nil {
				m.complain(err)
			}
			return use(result, err)
		})
	}
}

// send makes a request that has no result.
func (m *model) send(request func(context.Context, string) error, id string) tea.Cmd {
	return ask(m, func() (struct{}, error) { return struct{}{}, request(m.ctx, id) }, func(struct{}, error) tea.Cmd { return nil })
}

// post has next done in the loop, in order.
func (m *model) post(next then) error {
	select {
	case m.news <- next:
		return nil
	case <-m.ctx.Done():
		return m.ctx.Err()
	}
}

// listen takes the next update or note.
func (m *model) listen() tea.Msg {
	select {
	case next := <-m.news:
		return then(func() tea.Cmd { return tea.Batch(next(), m.listen) })
	case note := <-m.Notes:
		return then(func() tea.Cmd { m.note(note); return m.listen })
	case <-m.ctx.Done():
		return nil
	}
}

func (m *model) Init() tea.Cmd {
	if m.dashboard != nil {
		return tea.Batch(m.listen, m.follow(m.turn, false))
	}
	m.print(draw.Bold.On("errand")+" in "+draw.Name(m.Template.GetWorkspace()), draw.Faint.On("Every change is a proposal first. /help lists the keys and commands."))
	start := []tea.Cmd{m.listen, m.followLog, m.describe(), m.recall()}
	if m.Continue != "" {
		start = append(start, m.resume(m.Continue))
	}
	return tea.Batch(start...)
}

// describe learns the workspace's skills and branch. Without a toolhost, a turn says what it waits for.
func (m *model) describe() tea.Cmd {
	template := proto.CloneOf(m.Template)
	return func() tea.Msg {
		catalog, _ := m.Client.CatalogFor(m.ctx, template)
		return then(func() tea.Cmd { m.catalog = cmp.Or(catalog, m.catalog); return nil })
	}
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	m.now = m.clock()
	var cmd tea.Cmd
	deciding := m.deciding()
	switch msg := msg.(type) {
	case then:
		cmd = msg()
	case tea.WindowSizeMsg:
		m.width, m.height = max(msg.Width, minWidth), msg.Height
	case tea.ColorProfileMsg:
		m.scrollback.profile = msg.Profile
	case tea.FocusMsg, tea.BlurMsg:
		_, m.blurred = msg.(tea.BlurMsg)
	case tea.KeyPressMsg:
		m.pressedAt = m.now
		cmd = m.press(msg)
	case tea.PasteMsg:
		cmd = m.paste(msg)
	}
	cmd = tea.Batch(cmd, m.runDeferred())
	m.composer.fit(m.room(), m.height)
	if !deciding && m.deciding() { // the next Enter may be meant for what came before
		m.review.quietSince = m.now
	}
	if m.left || m.watchedToTheEnd() {
		return m, m.scrollback.flush(m.width, tea.Quit)
	}
	m.syncQuestion()
	return m, tea.Batch(cmd, m.dispatch(), m.syncReview(), m.tick(), m.bell(), m.scrollback.flush(m.width, nil))
}

func (m *model) View() (view tea.View) {
	switch {
	case m.fullScreen():
		view = m.screenView()
	case !m.left:
		view = m.conversationView()
	}
	view.ReportFocus = true
	return view
}

func (m *model) paste(msg tea.PasteMsg) tea.Cmd {
	switch {
	case m.prompt != nil:
		return m.prompt.edit(msg)
	case m.fullScreen():
		return nil
	}
	m.composer.paste(msg.Content)
	return m.complete()
}

// minWidth is the narrowest terminal that is laid out for.
const minWidth = 10

// room is the columns to write in. Terminals differ on what a character in the last one does.
func (m *model) room() int { return m.width - 1 }

// tick draws again for as long as something moves.
func (m *model) tick() tea.Cmd {
	if m.ticking || !m.working() && m.busy == "" && (len(m.review.shown) == 0 || m.armed()) {
		return nil
	}
	m.ticking = true
	return tea.Tick(draw.SpinEvery, func(time.Time) tea.Msg { return then(func() tea.Cmd { m.ticking = false; return nil }) })
}

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	switch {
	case key.String() == "ctrl+z":
		return tea.Suspend
	case m.fullScreen():
		return m.pressOnScreen(key)
	}
	return m.pressInConversation(key)
}

func (m *model) pressInConversation(key tea.KeyPressMsg) tea.Cmd {
	name, confirmed := key.String(), m.leaving
	m.leaving = false
	switch {
	case name == "ctrl+c" && m.composer.text() != "":
		m.composer.take()
		return m.complete()
	case name == "ctrl+c" && m.menu != nil:
		m.menu = nil
	case name == "ctrl+c", name == "ctrl+d" && m.composer.text() == "":
		m.leaving, m.left = true, confirmed || name == "ctrl+d" && !m.working()
	case name == "ctrl+g":
		return m.edit()
	case name == "esc":
		return m.escape()
	case m.menu != nil && m.menu.move(name):
	case m.menu != nil && len(m.menu.matches) > 0 && (name == "enter" || name == "tab"):
		return m.pick(name == "enter")
	case m.choosing() && m.question.menu.move(name):
	case m.choosing() && name == "enter":
		return m.chooseAnswer()
	case m.deciding() && m.review.menu.move(name):
	case m.deciding() && name == "enter":
		return m.chooseFromMenu()
	case name == "enter" && (m.menu == nil || !m.menu.searching) && !m.composer.breakLine():
		return m.enter()
	case name != "enter":
		m.review.quietSince = m.now // whoever is typing has not been reading
		return tea.Batch(m.composer.press(key), m.complete())
	}
	return nil
}

// escape takes back the innermost thing: a menu, a question, a review, and only then the turn.
func (m *model) escape() tea.Cmd {
	switch {
	case m.menu != nil:
		if m.menu.searching {
			m.composer.take()
		}
		m.menu, m.dismissed = nil, m.composer.text()
	case m.review.rejecting:
		m.review.rejecting = false
	case len(m.review.shown) > 0:
		return m.postpone()
	case m.working() || m.busy == starting:
		return m.stop()
	}
	return nil
}

// enter takes what is in the composer as a reason, a command or a message.
func (m *model) enter() tea.Cmd {
	m.menu = nil
	if m.review.rejecting {
		return m.decideRest(rejected, m.composer.take(), m.Client.Approve)
	}
	if cmd, isCommand := m.command(); isCommand {
		return cmd
	}
	if m.question != nil && m.question.GetAccess() == nil && m.composer.whole() != "" {
		return m.answer(m.composer.take())
	}
	return m.say(m.composer.whole())
}
