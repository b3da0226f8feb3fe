package demo

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/config"
)

// tokenVariable holds a made-up token, since a forge without one gets no pull requests.
const tokenVariable = "ERRAND_DEMO_TOKEN"

const branch = "errand/demo"

// forge plays as much of Gitea as the demo needs. All its state is in the repositories.
type forge struct{ dir string }

type object = map[string]any

// Forge starts a stand-in forge for the sample repositories, and returns its configuration.
func (s *Stage) Forge() (config.Forge, error) {
	f, routes := forge{filepath.Join(s.Dir, "shop")}, http.NewServeMux()
	for pattern, answer := range map[string]func(name, ref string) any{
		"GET ":           func(string, string) any { return object{"default_branch": "main"} },
		"GET /pulls":     func(string, string) any { return []object{} },
		"POST /pulls":    func(name, _ string) any { return f.pull(name) },
		"GET /pulls/1":   func(name, _ string) any { return f.pull(name) },
		"PATCH /pulls/1": func(name, _ string) any { return f.pull(name) },
		"POST /pulls/1/merge": func(name, _ string) any {
			return f.git(name, "merge", "--ff-only", branch)
		},
		"GET /pulls/1/reviews": func(name, _ string) any {
			return []object{{"id": 1, "state": "APPROVED", "commit_id": f.git(name, "rev-parse", branch), "user": object{"id": 1, "login": "reviewer"}}}
		},
		"GET /collaborators/reviewer/permission": func(string, string) any { return object{"permission": "write"} },
		"GET /commits/{ref}/status":              f.status,
	} {
		routes.HandleFunc(strings.Replace(pattern, " ", " /api/v1/repos/shop/{name}", 1), func(w http.ResponseWriter, r *http.Request) {
			if !filepath.IsLocal(r.PathValue("name")) || strings.HasPrefix(r.PathValue("ref"), "-") {
				http.NotFound(w, r)
				return
			}
			_ = json.NewEncoder(w).Encode(answer(r.PathValue("name"), r.PathValue("ref"))) // the caller has left
		})
	}
	server := httptest.NewServer(routes)
	s.servers = append(s.servers, server)
	return config.Forge{Kind: config.Gitea, APIURL: server.URL, TokenEnv: tokenVariable, URLs: []string{s.Dir + "/"}}, os.Setenv(tokenVariable, "made-up-token")
}

func (f forge) git(name string, args ...string) string {
	git := exec.Command("git", args...)
	git.Dir, git.Env = filepath.Join(f.dir, name), []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	printed, _ := git.Output() // what is not there reads as empty
	return strings.TrimSpace(string(printed))
}

func (f forge) pull(name string) object {
	head := f.git(name, "rev-parse", branch)
	return object{
		"number": 1, "html_url": "shop/" + name + "/pulls/1", "state": "open", "merged": head == f.git(name, "rev-parse", "main"), "comments": 0,
		"head": object{"sha": head, "ref": branch}, "base": object{"ref": "main"},
	}
}

// status plays CI, which knows of a firewall that the campaign's own check does not.
func (f forge) status(name, ref string) any {
	status := object{"context": "smoke test", "status": "success"}
	if rules := f.git(name, "show", ref+":"+firewall); ref != "main" && rules != "" && !strings.Contains(rules, newHost) {
		status["status"], status["description"] = "failure", firewall+" of shop/"+name+" does not allow "+newHost
	}
	return object{"statuses": []object{status}}
}
