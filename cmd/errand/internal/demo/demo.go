// Package demo is a sample project and a scripted model that works on it.
package demo

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/model/scripted"
)

// The demo's task.
const (
	Prompt        = "(Demo, with a scripted model.) How do auth, billing and notifications interact? Fix any money bugs."
	ContextWindow = 128_000
)

// pace is slow enough for a person to read along.
const pace = 110 * time.Millisecond

//go:embed project
var project embed.FS

// Allow leaves one proposal for a person to approve, if there is a person.
func Allow(watched bool) []string {
	if watched {
		return []string{"notify/**"}
	}
	return []string{"**"}
}

// Stage is a temporary folder for the samples and the store, and the model on loopback.
type Stage struct {
	Dir, StateDir, ModelURL string
	servers                 []*httptest.Server
}

// Start sets the stage. A watched model streams at a human pace.
func Start(watched bool) (*Stage, error) {
	root, err := os.MkdirTemp("", "errand-demo-")
	if err != nil {
		return nil, err
	}
	dir, state := filepath.Join(root, "sample"), filepath.Join(root, "state")
	if err := errors.Join(os.Mkdir(dir, 0o700), os.Mkdir(state, 0o700)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(root))
	}
	server := httptest.NewServer(scripted.New(func(ctx context.Context, request *scripted.Request) scripted.Reply {
		reply := play(ctx, request, watched)
		if watched {
			reply.Pace = pace / time.Duration(max(1, len(reply.Calls))) // only text and thinking show as they stream
		}
		return reply
	}))
	return &Stage{dir, state, server.URL + "/v1", []*httptest.Server{server}}, nil
}

// Project puts the sample project into the stage's folder.
func (s *Stage) Project(ctx context.Context) error {
	files, err := fs.Sub(project, "project")
	if err == nil {
		err = os.CopyFS(s.Dir, files)
	}
	if err == nil {
		_ = commit(ctx, s.Dir, nil) // without git, the demo makes no commit
	}
	return err
}

// Close stops the model, and removes the folder.
func (s *Stage) Close() {
	for _, server := range s.servers {
		server.CloseClientConnections()
		server.Close()
	}
	_ = os.RemoveAll(filepath.Dir(s.Dir)) // the system clears what is left
}

type part struct {
	agent, description, prompt, scope string
	steps                             []scripted.Reply
}

const test = "python3 -m unittest billing.test_invoice"

// parts returns the sub-agents' work. Without a shell, nothing is tested or formatted.
func parts(shell bool) []part {
	mending := []scripted.Reply{
		read("billing/invoice.py"),
		think("int() truncates, so tax of 99.9 cents becomes 99.", edit("billing/invoice.py", "int(net * tax_rate)", "round(net * tax_rate)")),
		scripted.Say("Tax was truncated. It is now rounded to the nearest cent."),
	}
	if shell {
		mending = []scripted.Reply{
			think("First see what the test says.", run(test)),
			mending[0],
			think("int() truncates, so tax of 99.9 cents becomes 99.", edit("billing/invoice.py", "int(net * tax_rate)", "round(net * tax_rate)  ")),
			think("Format it, and test again.", run("python3 format.py billing/invoice.py && "+test)),
			mending[2],
		}
	}
	return []part{
		{"explore", "Trace sign-in", "Find out what can stop a user from signing in, and which other code causes it.", "", []scripted.Reply{
			think("Start with the auth code.", scripted.Call(tool.Glob, scripted.Args{"pattern": "auth/**"})),
			read("auth/session.py"),
			think("Sign-in checks a suspended flag. Who sets it?", scripted.Call(tool.Grep, scripted.Args{"pattern": "suspended"})),
			scripted.Say("Sign-in refuses suspended accounts (auth/session.py:7). Only billing sets that flag, after 14 days (billing/invoice.py:14)."),
		}},
		{"build", "Fix tax rounding", "Check the arithmetic in billing/ and fix what is wrong.", "billing/**", mending},
		{"build", "Fix the overdue notice", "Check the amounts in the mails in notify/ and fix what is wrong.", "notify/**", []scripted.Reply{
			read("notify/mail.py"),
			think("It prints cents after a dollar sign. Is the field really in cents?", scripted.Call(tool.Grep, scripted.Args{"pattern": "cents"})),
			think("It is, so the mail asks for a hundred times too much.", edit("notify/mail.py", "${invoice.cents}", "${invoice.cents / 100:.2f}")),
			scripted.Say("The notice showed cents as dollars. It now divides by 100."),
		}},
	}
}

const answer = `**Billing drives the other two.** When an invoice is overdue, ` + "`chase`" + ` mails a notice and, after 14 days, suspends the account. Auth then refuses to sign it in.

I accepted a fix for each of two money bugs:

- ` + "`billing/invoice.py`" + ` truncated tax instead of rounding it.
- ` + "`notify/mail.py`" + ` showed cents as dollars.`

func play(ctx context.Context, request *scripted.Request, watched bool) scripted.Reply {
	switch {
	case len(request.Tools) > 0 && request.Prompt() == Prompt:
		return lead(request, watched)
	case strings.Contains(request.Heard(), firewall+" of shop/"):
		return openFirewall(ctx, request)
	case strings.HasPrefix(request.Prompt(), campaignPrompt):
		return mend(ctx, request)
	}
	for _, part := range parts(slices.Contains(request.Tools, tool.Shell)) {
		if request.Prompt() == part.prompt {
			return scripted.Steps(part.steps...)(ctx, request)
		}
	}
	return scripted.Say("I am the demo's scripted model, and I know only the demo's task. Set a real model for this one.")
}

// lead commits only if it is watched, since a commit always waits for a person.
func lead(request *scripted.Request, watched bool) scripted.Reply {
	var calls []scripted.Reply
	if request.Step() == 0 {
		for _, part := range parts(false) {
			args := scripted.Args{"agent": part.agent, "description": part.description, "prompt": part.prompt}
			if part.scope != "" {
				args["scope"] = []string{part.scope}
			}
			calls = append(calls, scripted.Call(tool.SpawnAgent, args))
		}
		return think("Three separate parts, so one sub-agent each.", scripted.Together(calls...))
	}
	heard, accepted := request.Heard(), strings.Join(request.Calls(tool.AcceptProposal), " ")
	for _, id := range slices.Compact(regexp.MustCompile(`prop_\w+`).FindAllString(heard, -1)) {
		if !strings.Contains(accepted, id) {
			calls = append(calls, scripted.Call(tool.AcceptProposal, scripted.Args{"id": id}))
		}
	}
	switch {
	case len(calls) > 0:
		return think("The diff is small and does what it says.", scripted.Together(calls...))
	case strings.Count(heard, "Sub-agent run_") < len(parts(false)):
		return scripted.Call(tool.WaitAgents, scripted.Args{})
	case watched && slices.Contains(request.Tools, tool.Shell) && len(request.Calls(tool.Shell)) == 0:
		return think("Both fixes belong in one commit.", run(`git -c user.name=demo -c user.email=demo@example.com commit -qam "Fix two money bugs"`))
	case strings.Contains(heard, "rejected: by a person"):
		return scripted.Say(answer + "\n\nYou rejected a fix, so that file is unchanged.")
	}
	return scripted.Say(answer)
}

func think(thinking string, reply scripted.Reply) scripted.Reply {
	reply.Thinking = thinking
	return reply
}

func run(command string) scripted.Reply {
	return scripted.Call(tool.Shell, scripted.Args{"command": command})
}

func read(path string) scripted.Reply {
	return scripted.Call(tool.ReadFile, scripted.Args{"file_path": path})
}

func edit(path, old, replacement string) scripted.Reply {
	return scripted.Call(tool.EditFile, scripted.Args{"file_path": path, "old_string": old, "new_string": replacement})
}
