//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand/internal/model/scripted"
)

// A task has a folder of three files. Under a lead, two sub-agents edit one each, and then
// the lead its own. An edit or a command adds a line, so one that was made twice would show.
const (
	editsPerFile = 3
	original     = "end\n"
	leadFile     = "lead.txt"
	actionTool   = "mcp__tracker__create"
)

func agentFiles() []string { return []string{"a.txt", "b.txt"} }

func taskFiles() []string { return append(agentFiles(), leadFile) }

func edit(path string, number int) scripted.Reply {
	return scripted.Call("edit_file", scripted.Args{"file_path": path, "old_string": "end", "new_string": fmt.Sprintf("%s %d\nend", path, number)})
}

func edited(path string, edits int) string {
	var content strings.Builder
	for number := range edits {
		fmt.Fprintf(&content, "%s %d\n", path, number)
	}
	return content.String() + original
}

// call is one request to the model. A run's prompt, which is its folder or its file, tells it from every other.
type call struct {
	prompt, caller string
	began, ended   time.Time
}

// topic is a prompt, but the same for all of a pull request's repairs: the model sees the first one's in every later one.
func topic(prompt string) string {
	if strings.Contains(prompt, followedPrompt) {
		return followedPrompt
	}
	return prompt
}

type model struct {
	url        string
	proposalID *regexp.Regexp

	mu    sync.Mutex
	asked []*call
}

func newModel(t *testing.T, address string) *model {
	listener, err := net.Listen("tcp", address+":0")
	must(t, err)
	m := &model{url: "http://" + listener.Addr().String() + "/v1", proposalID: regexp.MustCompile(`prop_[0-9a-z]+`)}
	script := scripted.New(m.answer)
	server := &http.Server{Handler: script}
	go func() { _ = server.Serve(listener) }() // until it is closed
	t.Cleanup(func() {
		server.Close()
		for _, fault := range script.Faults() {
			t.Errorf("a provider would have refused a request: %s", fault)
		}
	})
	return m
}

func (m *model) calls() (calls []call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, asked := range m.asked {
		calls = append(calls, *asked)
	}
	return calls
}

// answer takes a while, so that faults find calls in flight. Each reply says which call it answers.
func (m *model) answer(ctx context.Context, r *scripted.Request) scripted.Reply {
	m.mu.Lock()
	number := len(m.asked)
	takes := time.Duration(200+number*37%600) * time.Millisecond
	m.asked = append(m.asked, &call{topic(r.Prompt()), r.Key, time.Now(), time.Now().Add(takes)})
	m.mu.Unlock()
	pause(ctx, takes)

	var reply scripted.Reply
	switch dir, job, _ := strings.Cut(r.Prompt(), "/"); {
	case topic(r.Prompt()) == followedPrompt:
		reply = repair(r)
	case job == conversationJob:
		reply = converse(r, dir)
	case job == backgroundJob:
		reply = watchInBackground(r, dir)
	case job == commitsJob:
		reply = commitTwice(r, dir)
	case job == questionJob:
		reply = inquire(r, dir)
	case slices.Contains(r.Tools, "spawn_agent"):
		reply = m.lead(r)
	case slices.Contains(agentFiles(), job) && r.Step() < editsPerFile:
		reply = edit(r.Prompt(), r.Step())
	case r.Step() > 0:
	case job == commandJob:
		reply = scripted.Call("shell", scripted.Args{"command": fmt.Sprintf("cd %s && echo ran >> a.txt && mv b.txt moved.txt", dir)})
	case job == actionJob:
		reply = scripted.Call(actionTool, scripted.Args{"title": dir})
	default: // on a branch, or in a campaign's repository
		reply = scripted.Call("write_file", scripted.Args{"file_path": "ok", "content": "ok\n"})
	}
	reply.Text = replyText(number)
	return reply
}

func replyText(number int) string { return fmt.Sprintf("Reply %d.", number) }

func (m *model) lead(r *scripted.Request) scripted.Reply {
	var calls []scripted.Reply
	if r.Step() == 0 {
		for _, file := range agentFiles() {
			path := r.Prompt() + "/" + file
			calls = append(calls, scripted.Call("spawn_agent", scripted.Args{"agent": "build", "description": file, "prompt": path, "scope": []string{path}}))
		}
		return scripted.Together(calls...)
	}
	accepted := strings.Join(r.Calls("accept_proposal"), " ")
	switch heard := strings.Count(r.Heard(), "Sub-agent run_"); {
	case len(r.Calls("edit_file")) > 0:
		return scripted.Reply{}
	case heard > len(r.Calls("accept_proposal")):
		for _, id := range slices.Compact(slices.Sorted(slices.Values(m.proposalID.FindAllString(r.Heard(), -1)))) {
			if !strings.Contains(accepted, id) {
				calls = append(calls, scripted.Call("accept_proposal", scripted.Args{"id": id}))
			}
		}
		return scripted.Together(calls...)
	case heard < len(agentFiles()):
		return scripted.Call("wait_agents", nil)
	}
	return edit(r.Prompt()+"/"+leadFile, 0)
}
