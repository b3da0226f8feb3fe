//go:build faults && linux

package faults

import (
	"encoding/json"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The files that CI and then the reviewer ask for.
const (
	ciFile     = "ci.txt"
	reviewFile = "asked.txt"
)

// forge plays Gitea, its CI and a reviewer, for the repositories in one folder.
// It answers a write a while after it has made it, so that faults find writes in flight.
type forge struct {
	url, dir string

	mu    sync.Mutex
	pulls map[string]*pull
}

// pull is a repository's pull request. Writes lists all that the forge has taken for it.
type pull struct {
	dir, title, body string
	open, merged     bool
	comments, writes []string
}

type object = map[string]any

// route answers one request. A nil answer is a refusal.
type route func(p *pull, r *http.Request, sent object) any

func newForge(t *testing.T, address, dir string) *forge {
	listener, err := net.Listen("tcp", address+":0")
	must(t, err)
	f, routes := &forge{url: "http://" + listener.Addr().String(), dir: dir, pulls: map[string]*pull{}}, http.NewServeMux()
	for pattern, answer := range map[string]route{
		"GET ":                                   func(*pull, *http.Request, object) any { return object{"default_branch": "main"} },
		"GET /collaborators/reviewer/permission": func(*pull, *http.Request, object) any { return object{"permission": "write"} },
		"GET /actions/runs":                      func(*pull, *http.Request, object) any { return object{} },
		"GET /commits/{ref}/status":              (*pull).status,
		"GET /pulls":                             (*pull).list,
		"GET /pulls/1":                           (*pull).show,
		"GET /pulls/1/reviews":                   (*pull).reviews,
		"GET /issues/1/comments":                 (*pull).listComments,
		"POST /pulls":                            (*pull).create,
		"POST /issues/1/comments":                (*pull).comment,
		"POST /pulls/1/merge":                    (*pull).merge,
	} {
		routes.HandleFunc(strings.Replace(pattern, " ", " /api/v1/repos/{owner}/{name}", 1), f.handler(answer))
	}
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the forge did not expect %s %s", r.Method, r.URL)
		http.NotFound(w, r)
	})
	server := &http.Server{Handler: routes}
	go func() { _ = server.Serve(listener) }() // until it is closed
	t.Cleanup(func() { server.Close() })
	return f
}

func (f *forge) handler(answer route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var sent object
		if r.Method != http.MethodGet && json.NewDecoder(r.Body).Decode(&sent) != nil {
			return // its sender died halfway
		}
		f.mu.Lock()
		name := r.PathValue("name")
		if f.pulls[name] == nil {
			f.pulls[name] = &pull{dir: filepath.Join(f.dir, name)}
		}
		reply := answer(f.pulls[name], r, sent)
		f.mu.Unlock()
		if r.Method != http.MethodGet {
			pause(r.Context(), 500*time.Millisecond)
		}
		if reply == nil {
			w.WriteHeader(http.StatusConflict)
		}
		_ = json.NewEncoder(w).Encode(reply) // the caller may have been killed
	}
}

func (f *forge) writes(name string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pulls[name] == nil {
		return nil
	}
	return slices.Clone(f.pulls[name].writes)
}

func (p *pull) head() string { return strings.TrimSpace(git(p.dir, "rev-parse", followedBranch)) }

func (p *pull) has(ref, file string) bool { return git(p.dir, "cat-file", "-e", ref+":"+file) == "" }

func (p *pull) show(*http.Request, object) any {
	return object{
		"number": 1, "html_url": p.dir + "/pulls/1", "title": p.title, "body": p.body, "comments": len(p.comments),
		"state": map[bool]string{true: "open", false: "closed"}[p.open], "merged": p.merged,
		"head": object{"sha": p.head(), "ref": followedBranch}, "base": object{"ref": "main"},
	}
}

func (p *pull) list(r *http.Request, _ object) any {
	if !p.open {
		return []any{}
	}
	return []any{p.show(r, nil)}
}

func (p *pull) status(r *http.Request, _ object) any {
	status := object{"context": "ci", "status": "success"}
	if ref := r.PathValue("ref"); ref != "main" && !p.has(ref, ciFile) {
		status["status"], status["description"] = "failure", pleaseAdd+ciFile
	}
	return object{"statuses": []object{status}}
}

// reviews begin once CI has passed.
func (p *pull) reviews(*http.Request, object) any {
	reviews, head, reviewer := []object{}, p.head(), object{"id": 1, "login": "reviewer"}
	if p.has(head, ciFile) {
		reviews = append(reviews, object{"id": 1, "user": reviewer, "state": "REQUEST_CHANGES", "body": pleaseAdd + reviewFile})
	}
	if p.has(head, reviewFile) {
		reviews = append(reviews, object{"id": 2, "user": reviewer, "state": "APPROVED", "commit_id": head})
	}
	return reviews
}

func (p *pull) listComments(*http.Request, object) any {
	comments := []object{}
	for id, body := range p.comments {
		comments = append(comments, object{"id": id, "body": body, "user": object{"id": 2, "login": "errand"}})
	}
	return comments
}

// create refuses a second open pull request from the branch, as every forge does.
func (p *pull) create(r *http.Request, sent object) any {
	if p.open {
		return nil
	}
	p.title, _ = sent["title"].(string)
	p.body, _ = sent["body"].(string)
	p.open, p.merged, p.writes = true, false, append(p.writes, "open")
	return p.show(r, nil)
}

func (p *pull) comment(_ *http.Request, sent object) any {
	body, _ := sent["body"].(string)
	p.comments, p.writes = append(p.comments, body), append(p.writes, "comment")
	return object{}
}

func (p *pull) merge(_ *http.Request, sent object) any {
	if !p.open || sent["head_commit_id"] != p.head() {
		return nil
	}
	git(p.dir, "merge", "--ff-only", followedBranch)
	p.open, p.merged, p.writes = false, true, append(p.writes, "merge")
	return object{}
}
