package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// A line's text has only enough to follow along.
const (
	proseBytes = 4000
	briefBytes = 200
)

// Narrate folds an event in and returns what it adds to the task's narration.
func Narrate(f *taskstate.Fold, event *pb.Event) []*pb.Line {
	if !f.Apply(event) {
		return nil
	}
	run := f.Run(event.GetRun())
	if question := event.GetQuestion(); question != nil {
		story := story{event: event}
		story.question(question)
		return story.lines
	}
	if run == nil {
		return nil
	}
	story := story{run: event.GetRun(), event: event}
	if run.Started == nil {
		story.run = ""
	}
	switch kind := event.GetKind().(type) {
	case *pb.Event_TaskOpened:
		for _, warning := range kind.TaskOpened.GetCatalog().GetWarnings() {
			story.add(pb.LineKind_LINE_KIND_NOTICE, warning)
		}
	case *pb.Event_RunStarted:
		story.add(pb.LineKind_LINE_KIND_STARTED, kind.RunStarted.GetPrompt())
	case *pb.Event_Claimed:
		if run.Claims.Seized {
			story.add(pb.LineKind_LINE_KIND_TAKEOVER, "taken over by "+kind.Claimed.GetHolder())
		} else if run.Claims.Count > 1 {
			story.add(pb.LineKind_LINE_KIND_NOTICE, "handed over to "+kind.Claimed.GetHolder())
		}
	case *pb.Event_Released:
		if unable := kind.Released.GetUnable(); unable != "" {
			story.add(pb.LineKind_LINE_KIND_NOTICE, run.Claims.Latest.GetHolder()+" left it to another process: "+unable)
		}
	case *pb.Event_Heard:
		story.heard(kind.Heard)
	case *pb.Event_Replied:
		story.replied(kind.Replied)
	case *pb.Event_ToolsRan:
		for _, result := range kind.ToolsRan.GetResults() {
			story.result(result)
		}
	case *pb.Event_Retried:
		delay := kind.Retried.GetDelay().AsDuration().Round(100 * time.Millisecond)
		story.add(pb.LineKind_LINE_KIND_RETRY, fmt.Sprintf("retrying in %s: %s", delay, kind.Retried.GetCause()))
	case *pb.Event_Compacted:
		story.add(pb.LineKind_LINE_KIND_NOTICE, "compacted its history to fit the context window")
	case *pb.Event_Notice:
		story.run = cmp.Or(kind.Notice.GetAbout(), story.run)
		if !kind.Notice.GetQuiet() {
			story.add(pb.LineKind_LINE_KIND_NOTICE, kind.Notice.GetText())
			story.markRoutine(kind.Notice.GetForPerson())
		}
	case *pb.Event_RunFinished:
		story.add(pb.LineKind_LINE_KIND_FINISHED, Ending(Describe(f, run)))
	case *pb.Event_Proposal:
		story.add(pb.LineKind_LINE_KIND_PROPOSAL, DescribeProposal(kind.Proposal))
	case *pb.Event_Check:
		// A command's call has been told already, so only its going wrong is news.
		_, isCommand := taskstate.AsCommand(kind.Check)
		if state := kind.Check.GetState(); !isCommand || state == pb.CheckState_CHECK_STATE_FAILED || state == pb.CheckState_CHECK_STATE_STOPPED {
			story.add(pb.LineKind_LINE_KIND_CHECK, Execution(kind.Check)+" "+CheckState(state))
			story.markRoutine(isCommand)
		}
		if hosts := kind.Check.GetRefusedHosts(); len(hosts) > 0 && !f.Opened.GetTask().GetMayAsk() {
			story.add(pb.LineKind_LINE_KIND_NOTICE, "it could not reach the network, and nobody is there to ask. To allow that, pass --allow-host "+strings.Join(hosts, " --allow-host "))
		}
	}
	return story.lines
}

type story struct {
	run   string
	event *pb.Event
	lines []*pb.Line
}

func (s *story) add(kind pb.LineKind, line string) {
	line = strings.TrimSpace(line)
	s.abridge(kind, text.Clip(line, proseBytes), line)
}

func (s *story) question(question *pb.Question) {
	switch {
	case question.GetWithdrawn():
	case question.GetAnswer() != "":
		s.add(pb.LineKind_LINE_KIND_NOTICE, joined("answered"+strings.TrimSuffix(" by "+question.GetAnsweredBy(), " by "), question.GetAnswer()))
	default:
		choices := ""
		if options := question.GetOptions(); len(options) > 0 {
			choices = " (" + strings.Join(options, ", ") + ")"
		}
		s.add(pb.LineKind_LINE_KIND_NOTICE, fmt.Sprintf("%s%s To answer: errand answer %s TEXT", question.GetText(), choices, question.GetId()))
	}
	s.markRoutine(true)
}

func (s *story) markRoutine(routine bool) {
	for _, line := range s.lines {
		line.Routine = routine
	}
}

func (s *story) abridge(kind pb.LineKind, brief, whole string) {
	if whole == brief {
		whole = ""
	}
	if brief != "" {
		s.lines = append(s.lines, &pb.Line{Run: s.run, Kind: kind, Text: brief, Whole: whole, Time: s.event.GetTime()})
	}
}

func (s *story) result(result *pb.ToolResult) {
	kind, output := pb.LineKind_LINE_KIND_RESULT, cmp.Or(strings.TrimRight(result.GetOutput(), "\n"), "nothing")
	if result.GetFailed() {
		kind = pb.LineKind_LINE_KIND_CALL_FAILED
	}
	s.abridge(kind, result.GetName()+": "+text.Brief(output, briefBytes), result.GetName()+": "+output)
}

// Whole returns all of a line's text.
func Whole(line *pb.Line) string { return cmp.Or(line.GetWhole(), line.GetText()) }

func (s *story) heard(heard *pb.Heard) {
	switch heard.GetSpeaker() {
	case pb.Speaker_SPEAKER_STEER:
		s.add(pb.LineKind_LINE_KIND_STEERED, heard.GetText())
	case pb.Speaker_SPEAKER_MISFIT:
		s.add(pb.LineKind_LINE_KIND_NOTICE, "its answer does not fit the schema, and was sent back")
	case pb.Speaker_SPEAKER_CHECK:
		s.add(pb.LineKind_LINE_KIND_NOTICE, "a required check fails, so its answer was sent back")
	case pb.Speaker_SPEAKER_REMINDER:
		s.add(pb.LineKind_LINE_KIND_NOTICE, "answered without doing the work, and was reminded")
	case pb.Speaker_SPEAKER_LOOP_WARNING:
		s.add(pb.LineKind_LINE_KIND_NOTICE, "is repeating its calls, and was warned")
	}
}

func (s *story) replied(reply *pb.Reply) {
	s.add(pb.LineKind_LINE_KIND_THINKING, reply.GetThinking())
	s.add(pb.LineKind_LINE_KIND_TEXT, reply.GetText())
	for _, call := range reply.GetCalls() {
		parts := []string{call.GetName()}
		gjson.Parse(call.GetArguments()).ForEach(func(key, value gjson.Result) bool {
			switch key.Str {
			case "file_path", "path", "pattern", "url", "query", "name", "agent", "description", "id", "command", "from", "to":
				parts = append(parts, value.String())
			}
			return true
		})
		s.add(pb.LineKind_LINE_KIND_CALL, text.Brief(strings.ToValidUTF8(strings.Join(parts, " "), "?"), briefBytes))
	}
}
