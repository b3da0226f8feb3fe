package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	idle    = "Ask anything"
	canSay  = "enter decide"
	up      = "\x1b[A"
	down    = "\x1b[B"
	escape  = "\x1b[27u" // as terminals send it that tell it from the start of another key
	newLine = "\n"
)

// latest is what the model has been told since its last reply.
func latest(request *scripted.Request) (told string) {
	for _, message := range request.Messages {
		told += message.Text
		if message.Role == "assistant" {
			told = ""
		}
	}
	return told
}

func (s *shell) lastRequest() *scripted.Request {
	requests := s.model.Requests()
	return requests[len(requests)-1]
}

func TestAConversationFromAQuestionToAnUndo(t *testing.T) {
	s := newShell(t, func(_ context.Context, request *scripted.Request) scripted.Reply {
		switch told := latest(request); {
		case len(request.Tools) == 0:
			return scripted.Say("A SUMMARY")
		case strings.Contains(told, "Change it"):
			return edit
		case strings.Contains(told, "Add gamma too"):
			return scripted.Call("edit_file", scripted.Args{"file_path": "a.txt", "old_string": "beta", "new_string": "beta gamma"})
		case strings.Contains(told, "too loud"):
			return scripted.Say("As you wish.")
		}
		return scripted.Say(fmt.Sprintf("Reply **%d**.", len(request.Messages)))
	})
	s.put("docs/日本語 notes.md", "THE NOTES\n")
	s.put(".claude/skills/release/SKILL.md", "---\nname: release\ndescription: Cut a release\n---\nSteps.\n")
	term := s.terminal()
	term.see(idle, "scripted", "0% context")

	term.press("Read" + newLine + "@日本")
	term.see("docs/日本語 notes.md")
	term.press("\t\x1b[200~\tindented\r\x1b[201~")
	term.see(`@"docs/日本語 notes.md" [text 1: 1 line]`)
	term.press("now\r")
	term.see("Attached: docs/日本語 notes.md", "Reply 1.", idle)
	s.contains(s.lastRequest().Heard(), "THE NOTES", "Read\n@\"docs/日本語 notes.md\" \tindented\nnow")

	term.press("Change it\r")
	term.see("-alpha", "+alpha beta", "Approve a.txt?", canSay)
	term.press("Add gamma too\r")
	term.see("+alpha beta gamma", canSay)
	s.contains(s.get("a.txt"), "alpha\n")
	term.press("\r")
	term.see("a.txt +1 -1 applied", idle)
	s.contains(s.get("a.txt"), "alpha beta gamma\n")

	term.press("/undo\r")
	term.see("a.txt +1 -1 undone")
	term.press(up + up + up)
	term.see("undone", "› Change it")
	term.press("\r")
	term.see("undone", "+alpha beta", canSay)
	term.press(down + down + "\rtoo loud\r")
	term.see("rejected: by a person: too loud", "As you wish.", idle)
	if got := s.get("a.txt"); got != "alpha\n" {
		t.Errorf("a.txt has %q", got)
	}

	term.press("/compact\r")
	term.see("now a summary", "context compacted")
	term.press("/model other\r/read-only\r/rel")
	term.see("Skill: Cut a release", "read-only other")
	term.press("\tv2\r")
	term.see("follow it. v2", "Reply", idle)
	if request := s.lastRequest(); request.Model != "other" || slices.Contains(request.Tools, "edit_file") || strings.Contains(request.Heard(), "THE NOTES") {
		t.Errorf("model %s, with %v, heard %q", request.Model, request.Tools, request.Heard())
	}
	s.contains(s.lastRequest().Heard(), "A SUMMARY", "skill release")

	term.press("/new\rAfresh\r")
	term.see("Afresh", "Reply 1.", idle)
	term.press("/resume\rnotes")
	term.see("Carry on with", "▸ Read @")
	term.press("\r")
	term.see("/resume", "Change it", "As you wish.", "follow it. v2")
}

func TestATurnIsSteeredStoppedKilledAndCarriedOn(t *testing.T) {
	s := newShell(t, func(ctx context.Context, request *scripted.Request) scripted.Reply {
		if told := latest(request); !strings.HasSuffix(told, "Mind the gap") {
			<-ctx.Done()
		}
		return scripted.Say("Minded.")
	})
	editor := s.t.TempDir() + "/editor"
	s.must(os.WriteFile(editor, []byte("#!/bin/sh\necho ' from the editor' >> \"$1\"\n"), 0o700))
	s.env = append(s.env, "EDITOR="+editor)
	term := s.terminal("chat")
	term.see(idle)
	term.press("Look\r")
	term.see("Working")
	term.press("Mind the gap\r")
	term.see("pending: Mind the gap")
	term.press(escape)
	term.see("Stopped. The conversation is kept.", "› Mind the gap")

	term.press("\x03Again\x07")
	term.see("› Again from the editor")
	term.press("\r")
	term.see("Again from the editor", "Working")
	term.press("Mind the gap\r")
	term.see("Again from the editor", "pending: Mind the gap")
	for logged := ""; !strings.Contains(logged, "Mind the gap") && !t.Failed(); {
		logged, _ = s.errand(exitOK, "ps", "--json")
	}
	term.kill()

	term = s.terminal("-c")
	term.see("› Look", "Stopped.", "› Again from the editor", "› Mind the gap", "Minded.", idle)
	s.contains(s.lastRequest().Heard(), "Look", "Again from the editor")
	term.press("\x04")
	term.see("To carry on: errand -c")
}

func TestALongAnswerStreamsIntoTheScrollbackOnce(t *testing.T) {
	var answer strings.Builder
	for i := range 60 {
		fmt.Fprintf(&answer, "Part %d: 日本語のテキスト %s\n\n```go\nline%[1]d()\n\nmore()\n```\n\n", i, strings.Repeat("word ", 14))
	}
	s := newShell(t, scripted.Steps(scripted.Reply{Text: answer.String() + "THE END \x1b[31m", Pace: time.Millisecond}))
	s.env = append(s.env, "NO_COLOR=1")
	term := s.terminal()
	term.see(idle)
	term.resize(60, 16)
	term.press("Go\r")
	term.see(`THE END \x1b[31m`, idle)
	shown := term.text()
	for i := range 60 {
		if strings.Count(shown, fmt.Sprintf("Part %d: 日本語のテキスト", i)) != 1 || strings.Count(shown, fmt.Sprintf("  line%d()", i)) != 1 {
			t.Fatalf("part %d is not there once:\n%s", i, shown)
		}
	}
	if strings.Contains(shown, "```") || strings.Contains(shown, "Working") || strings.Count(shown, idle) != 1 {
		t.Errorf("something was left behind:\n%s", shown)
	}
	term.mu.Lock()
	defer term.mu.Unlock()
	if colour := regexp.MustCompile(`\x1b\[(\d+;)*[349][0-8](;\d+)*m`).FindString(term.raw.String()); colour != "" {
		t.Errorf("it sent the colour %q", colour)
	}
}

func TestTheFirstScreenSetsAModelUp(t *testing.T) {
	s := newShell(t, scripted.Steps(scripted.Say("Hello.")))
	var address string
	s.env = slices.DeleteFunc(s.env, func(variable string) bool {
		if value, found := strings.CutPrefix(variable, "OPENAI_BASE_URL="); found {
			address = value
		}
		return strings.HasPrefix(variable, "ERRAND_MODEL=") || strings.HasPrefix(variable, "OPENAI_")
	})
	term := s.terminal()
	term.see("No model is set", "ERRAND_MODEL", "A local server")
	term.press("\r")
	term.see("Its address")
	term.press(address + "\r")
	term.see("Its model", "▸ scripted")
	term.press("\r")
	term.see("remember it")
	term.press("\r")
	term.see(idle)
	term.press("Hi\r")
	term.see("Hello.", idle)
	out, _ := s.errand(exitOK, "run", "Hi")
	s.contains(out, "Hello.")
}

func TestAConversationKeepsUpWithDecisionsMadeElsewhere(t *testing.T) {
	s := newShell(t, func(_ context.Context, request *scripted.Request) scripted.Reply {
		if _, name, asked := strings.Cut(latest(request), "Write "); asked {
			return scripted.Call("write_file", scripted.Args{"file_path": name[:5], "content": "new\n"})
		}
		return scripted.Say("Answered by " + request.Model + ".")
	})
	term := s.terminal()
	term.see(idle)
	term.press("Write n.txt\r")
	term.see("Approve n.txt?", canSay)
	term.press("\r")
	term.see("n.txt +1 -0 applied", idle)
	term.press("Write m.txt\r")
	term.see("Approve m.txt?", canSay)
	term.press(escape)
	term.see("Left waiting", idle)
	listed, _ := s.errand(exitOK, "proposals", "--json")
	s.errand(exitOK, "approve", decode(s, listed, new(pb.ProposalList)).GetProposals()[0].GetId())
	term.see("m.txt +1 -0 applied")
	term.press("/undo\r")
	term.see("m.txt +1 -0 undone")
	s.contains(s.get("n.txt"), "new")

	term.press("Write o.txt\r")
	term.see("Approve o.txt?", canSay)
	term.press("/model other\r")
	term.see("next turn: other")
	term.press("And now?\r")
	term.see("Answered by other.")
}
