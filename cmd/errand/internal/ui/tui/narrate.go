package tui

import (
	"slices"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// outputLines is how much of a command's output is shown.
const outputLines = 6

// narrate prints a line of the first run, and the end of any other. Those have cards while they work.
func (m *model) narrate(t *turn, line *pb.Line) {
	kind, whole := line.GetKind(), report.Whole(line)
	if line.GetRun() != "" && line.GetRun() != mainRun(t.report).GetId() {
		if at := slices.IndexFunc(t.report.GetRuns(), func(run *pb.Run) bool { return run.GetId() == line.GetRun() }); at > 0 && kind == pb.LineKind_LINE_KIND_FINISHED {
			run := t.report.GetRuns()[at]
			m.print(draw.Hang("■ ", draw.Bold.On(draw.Line(run.GetAgent()))+" "+draw.Line(run.GetDescription())+": "+draw.OutcomeInk(run.GetOutcome()).On(draw.Line(whole)), m.room())...)
		}
		return
	}
	switch kind {
	case pb.LineKind_LINE_KIND_TEXT:
		if t.report.GetCommand() != "" && len(mainRun(t.report).GetHeard()) == 0 { // no model said it
			return
		}
		rest, again := t.reply.finish(whole)
		if again {
			m.note("A part of that was missed. Here is the whole of it.")
		}
		m.paragraph(m.markdown(rest)...)
		m.print("")
	case pb.LineKind_LINE_KIND_STEERED:
		heard := slices.IndexFunc(t.sent, func(s message) bool { return s.steering() == whole })
		if heard >= 0 {
			whole = t.sent[heard].text
			t.sent = slices.Delete(t.sent, heard, heard+1)
		}
		m.echo(whole)
	case pb.LineKind_LINE_KIND_CALL:
		t.reply = reply{}
		if strings.HasPrefix(whole+" ", tool.Shell+" ") {
			t.commands = append(t.commands, whole)
		}
		m.printCall(t, whole)
	case pb.LineKind_LINE_KIND_RESULT:
		if output, ran := strings.CutPrefix(whole, tool.Shell+": "); ran {
			m.nameCommand(t)
			shown := outputLines
			if t.report.GetCommand() != "" { // the person asked to see it
				shown = tool.MaxLines
			}
			m.print(m.output(output, shown)...)
		}
	case pb.LineKind_LINE_KIND_TAKEOVER:
		t.reply = reply{}
	case pb.LineKind_LINE_KIND_RETRY:
		t.reply = reply{}
		m.print(draw.Entry(kind, draw.Line(line.GetText()), m.room())...)
	case pb.LineKind_LINE_KIND_NOTICE, pb.LineKind_LINE_KIND_CALL_FAILED, pb.LineKind_LINE_KIND_CHECK:
		if kind == pb.LineKind_LINE_KIND_CALL_FAILED && strings.HasPrefix(whole, tool.Shell+": ") {
			m.nameCommand(t)
		}
		// The review asks for itself, a command's result says how it ended, and each turn is opened with the same warnings.
		if !line.GetRoutine() && (line.GetRun() != "" || !m.warned[whole]) {
			m.print(draw.Entry(kind, draw.Line(line.GetText()), m.room())...)
		}
		m.warned[whole] = line.GetRun() == ""
	}
}

func (m *model) printCall(t *turn, call string) {
	t.lastCall = call
	if t.report.GetCommand() == "" {
		m.print(draw.Clip(draw.Faint.On(draw.Mark(pb.LineKind_LINE_KIND_CALL)+" "+draw.Line(call)), 2*m.room()))
	}
}

// nameCommand goes before a command's result. If other calls of its step were printed since, it prints the command again.
func (m *model) nameCommand(t *turn) {
	if len(t.commands) == 0 {
		return
	}
	if t.commands[0] != t.lastCall {
		m.printCall(t, t.commands[0])
	}
	t.commands, t.lastCall = t.commands[1:], ""
}

// output lays out the last lines of what a command printed.
func (m *model) output(raw string, count int) (lines []string) {
	all := strings.Split(draw.Prose(strings.TrimSpace(strings.Replace(raw, "[Exit status 0.]", "", 1))), "\n")
	all = slices.DeleteFunc(all, func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(all) > count {
		all = append([]string{"… " + text.Count(len(all)-count+1, "earlier line")}, last(all, count-1)...)
	}
	for _, line := range all {
		lines = append(lines, draw.Faint.On(draw.Clip("  │ "+strings.ReplaceAll(line, "\t", "    "), m.room())))
	}
	return lines
}

// tellProposals prints what has become of files since it was last told.
func (m *model) tellProposals(t *turn) {
	var news []*pb.Proposal
	for _, proposal := range t.report.GetProposals() {
		state := proposal.GetState()
		quiet := taskstate.AwaitsApproval(proposal) || state == pb.ProposalState_PROPOSAL_STATE_PROPOSED || state == pb.ProposalState_PROPOSAL_STATE_SUPERSEDED
		if !quiet && proposal.GetRevision() > t.told[proposal.GetId()] && proposal.GetMovedTo() == "" {
			t.told[proposal.GetId()], news = proposal.GetRevision(), append(news, proposal)
		}
	}
	for _, group := range report.Groups(news) {
		what, why := draw.Line(report.Bulk(group)), ""
		if len(group) == 1 {
			what = draw.Name(group[0].GetPath()) + " " + draw.Size(group[0])
		}
		if reason := group[0].GetReason(); reason != "" {
			why = ": " + draw.Line(reason)
		}
		m.print(draw.Hang("± ", what+" "+draw.State(group[0].GetState())+why, m.room())...)
	}
}

// live draws what is under way in at most height lines.
func (t *turn) live(m *model, height int) []string {
	var own []string
	switch delta := t.streaming; {
	case delta.GetOutput() != "":
		own = m.output(delta.GetOutput(), outputLines)
	case delta.GetText() != "":
		own = m.markdown(t.reply.tail(delta))
		if len(own) > 0 && !m.scrollback.blank {
			own = append([]string{""}, own...)
		}
	case delta.GetThinking() != "":
		own = last(draw.Entry(pb.LineKind_LINE_KIND_THINKING, draw.Line(delta.GetThinking()), m.room()), 2)
	}
	for i, line := range own {
		own[i] = strings.ReplaceAll(line, "\t", "    ")
	}
	others := t.board.working(m.room(), max(1, height-min(len(own), height/3)), m.now)
	return append(last(own, height-len(others)), others...)
}
