package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/test/need"
)

func TestHunksAnEditACommentAndARewindInAConversation(t *testing.T) {
	var lines strings.Builder
	for i := range 30 {
		fmt.Fprintf(&lines, "line %d.\n", i)
	}
	replace := func(path, from, to string) scripted.Reply {
		return scripted.Call("edit_file", scripted.Args{"file_path": path, "old_string": from, "new_string": to})
	}
	s := newShell(t, func(_ context.Context, request *scripted.Request) scripted.Reply {
		if strings.Contains(latest(request), "Change them") {
			return scripted.Together(replace("a.txt", "alpha", "agent"), replace("f.txt", "line 1.", "kept"), replace("f.txt", "line 28.", "unwanted"))
		}
		return scripted.Say(fmt.Sprintf("Reply %d.", len(request.Messages)))
	})
	s.put("f.txt", lines.String())
	editor := s.t.TempDir() + "/editor"
	s.must(os.WriteFile(editor, []byte("#!/bin/sh\necho by hand >> \"$1\"\n"), 0o700))
	s.env = append(s.env, "EDITOR="+editor)
	term := s.terminal()
	term.see(idle)
	term.press("Change them\r")
	term.see("2 changed", "a.txt", "f.txt", "hunk 2 of 2", canSay)
	term.press(down + down + down + "\r")
	term.see("Approve 2 files?", "approve all 2 files")
	term.press("\r")
	term.see("1 of 2", "e edit")
	term.press("e")
	term.see("as you changed it", "+by hand", "y approve")
	term.press("y")
	term.see("2 of 2", "y approve")
	term.press("nx" + down + "cwhy this?\r")
	term.see("1 of 2 hunks left out", "1 comment")
	term.press("G")
	term.see("+unwanted", "y approve")
	term.press("y")
	term.see("My comments", "f.txt:26", "why this?", "Reply", idle)
	if got := s.get("a.txt") + s.get("f.txt"); got != "agent\nby hand\n"+strings.Replace(lines.String(), "line 1.", "kept", 1) {
		t.Errorf("the files have %q", got)
	}
	s.contains(s.lastRequest().Heard(), "+by hand", "-unwanted", "f.txt:26 `line 25.`: why this?")

	term.press("/rewind\rChange them")
	term.see("Take back this turn", "▸ Change them")
	term.press("\r")
	term.see("Rewound, with 2 files taken back", "› Change them")
	if got := s.get("a.txt") + s.get("f.txt"); got != "alpha\n"+lines.String() {
		t.Errorf("after the rewind the files have %q", got)
	}
	term.press("\x03\x03")
	term.see("Ctrl+C again leaves")
}

func TestAPlanAQuestionAndACommandInAConversation(t *testing.T) {
	need.Bubblewrap(t)
	s := newShell(t, func(_ context.Context, request *scripted.Request) scripted.Reply {
		switch told := latest(request); {
		case strings.Contains(told, "Plan this"):
			return scripted.Call("ask_user", scripted.Args{"question": "Which way?"})
		case strings.Contains(told, "the short way"):
			return scripted.Say(fmt.Sprint("The plan. Can edit: ", slices.Contains(request.Tools, "edit_file")))
		case strings.Contains(told, "approve the plan"):
			return scripted.Together(scripted.Call("shell", scripted.Args{"command": "echo first"}), scripted.Call("shell", scripted.Args{"command": "echo second"}))
		}
		return scripted.Say(fmt.Sprint("Carried out. Can edit: ", slices.Contains(request.Tools, "edit_file")))
	})
	term := s.terminal()
	term.see(idle)
	term.press("!echo $((6*7))\r")
	term.see("│ 42", idle)
	if calls := len(s.model.Requests()); calls > 0 {
		t.Errorf("the model was called %d times", calls)
	}
	term.press("/plan Tidy up\r")
	term.see("? Which way?", "Type your answer")
	term.press("the short way\r")
	term.see("The plan. Can edit: false", "Carry out this plan?")
	term.press(down + "\r")
	term.see("→ shell echo first\n  │ first", "→ shell echo second\n  │ second", "Carried out. Can edit: true", idle)
}
