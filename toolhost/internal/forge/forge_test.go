package forge

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/internal/config"
)

// standIn answers in the process, so that waits pass on a fake clock.
type standIn func(request string, w http.ResponseWriter)

func (s standIn) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	w := httptest.NewRecorder()
	s(strings.TrimSpace(fmt.Sprint(r.Method, " ", r.URL.RequestURI(), " ", r.Header.Get("Authorization"), r.Header.Get("Private-Token"), " ", string(body))), w)
	response := w.Result()
	response.Request = r
	return response, nil
}

func project(t *testing.T, kind, repository string, answer standIn) *Project {
	forges := New(map[string]config.Forge{"test": {Kind: kind, APIURL: "https://forge.test/", TokenEnv: "TOKEN", URLs: []string{"git@forge.test:", "https://forge.test/"}}},
		func(string) string { return "secret" })
	for _, each := range forges.all {
		each.cache.next.(*pacer).next = answer
	}
	found, err := forges.Project(repository)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// routes answers each GET whose path ends in a key, and records the writes.
func routes(answers map[string]string, writes *[]string) standIn {
	return func(request string, w http.ResponseWriter) {
		fields := strings.Fields(request)
		path, _, _ := strings.Cut(fields[1], "?")
		if fields[0] != http.MethodGet {
			*writes = append(*writes, request)
		}
		for end, answer := range answers {
			if strings.HasSuffix(path, end) && answer == "403" {
				w.WriteHeader(http.StatusForbidden)
				return
			} else if strings.HasSuffix(path, end) {
				fmt.Fprint(w, answer)
				return
			}
		}
		fmt.Fprint(w, "[]")
	}
}

func TestAForksPullRequestIsNotTakenForOurs(t *testing.T) {
	for kind, c := range map[string]struct{ list, forks, want string }{
		config.GitHub: {
			"/pulls", `[{"head": {"ref": "errand/x", "repo": {"id": 2}}, "base": {"repo": {"id": 1}}}]`,
			`POST /repos/acme/app/pulls Bearer secret {"base":"main","body":"Body","draft":true,"head":"errand/x","title":"Title"}`,
		},
		config.GitLab: {
			"/merge_requests", `[{"source_project_id": 2, "target_project_id": 1}]`,
			`POST /api/v4/projects/acme%2Fapp/merge_requests secret {"description":"Body","source_branch":"errand/x","target_branch":"main","title":"Draft: Title"}`,
		},
	} {
		var writes []string
		app := project(t, kind, "git@forge.test:acme/app.git", routes(map[string]string{c.list: c.forks}, &writes))
		if _, _, err := app.Open(t.Context(), Proposal{"errand/x", "main", "Title", "Body", true}); err != nil || !slices.Equal(writes, []string{c.want}) {
			t.Errorf("%s: %v, %v", kind, writes, err)
		}
	}
}

func TestWhatCountsAsGreenAndApproved(t *testing.T) {
	const approval = `{"state": "APPROVED", "commit_id": "%s", "user": {"login": "%s"}}`
	gitHub := map[string]string{
		"/pulls/7": `{"number": 7, "state": "open", "head": {"sha": "new"}, "base": {"ref": "main"}}`, "/new/check-runs": `{"check_runs": [{"conclusion": "success"}]}`,
		"/reviews": "[" + fmt.Sprintf(approval, "new", "owner") + "]", "/owner/permission": `{"permission": "admin"}`, "/stranger/permission": `{"permission": "read"}`,
	}
	gitLab := map[string]string{
		"/merge_requests/7": `{"iid": 7, "state": "opened", "sha": "new", "head_pipeline": {"sha": "new", "status": "success"}}`, "/members/all/1": `{"access_level": 30}`,
		"/notes":    `[{"system": true, "body": "approved this merge request", "author": {"id": 1, "username": "owner"}, "created_at": "2026-01-02T00:00:00Z"}]`,
		"/versions": `[{"head_commit_sha": "new", "created_at": "2026-01-01T00:00:00Z"}]`,
	}
	for _, c := range []struct{ kind, end, answer, want string }{
		{config.GitHub, "/unused", "", "PASSED APPROVED"},
		{config.GitHub, "/new/check-runs", "403", "PENDING APPROVED"},
		{config.GitHub, "/new/check-runs", `{"check_runs": []}`, "NONE APPROVED"},
		{config.GitHub, "/new/check-runs", `{"check_runs": [{"conclusion": "success"}, {"conclusion": null}]}`, "PENDING APPROVED"},
		{config.GitHub, "/new/status", `{"statuses": [{"state": "error"}]}`, "FAILED APPROVED"},
		{config.GitHub, "/reviews", "[" + fmt.Sprintf(approval, "old", "owner") + "]", "PASSED NONE"},
		{config.GitHub, "/reviews", "[" + fmt.Sprintf(approval, "new", "stranger") + "]", "PASSED NONE"},
		{config.GitLab, "/unused", "", "PASSED APPROVED"},
		{config.GitLab, "/versions", `[{"head_commit_sha": "new", "created_at": "2026-01-03T00:00:00Z"}]`, "PASSED NONE"},
		{config.GitLab, "/merge_requests/7", `{"iid": 7, "state": "opened", "sha": "new", "head_pipeline": {"sha": "old", "status": "success"}}`, "PENDING APPROVED"},
	} {
		answers := maps.Clone(map[string]map[string]string{config.GitHub: gitHub, config.GitLab: gitLab}[c.kind])
		answers[c.end] = c.answer
		pull, err := project(t, c.kind, "https://forge.test/acme/app", routes(answers, nil)).Observe(t.Context(), 7)
		if got := strings.NewReplacer("CI_STATE_", "", "REVIEW_STATE_", "").Replace(fmt.Sprint(pull.GetCi(), " ", pull.GetReview())); err != nil || got != c.want {
			t.Errorf("%s with %s %s: %s, %v", c.kind, c.end, c.answer, got, err)
		}
	}
}

// GitHub counts every request against its hourly limit but those that it answers with "not modified".
func TestAPollOfAThousandUnchangedPullRequestsIsNotCounted(t *testing.T) {
	var counted, free atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-None-Match") == `"1"` {
			free.Add(1)
			w.WriteHeader(http.StatusNotModified)
			return
		}
		counted.Add(1)
		w.Header().Set("ETag", `"1"`)
		w.Header().Set("Content-Type", "application/json")
		if strings.HasSuffix(r.URL.Path, "/reviews") {
			fmt.Fprint(w, "[]")
			return
		}
		fmt.Fprint(w, `{"number": 1, "state": "open", "comments": 0, "review_comments": 0, "head": {"sha": "abc"}}`)
	}))
	defer server.Close()
	forges := New(map[string]config.Forge{"test": {Kind: config.GitHub, APIURL: server.URL, URLs: []string{"https://forge.test/"}}}, func(string) string { return "secret" })
	for i := range 2000 {
		app, err := forges.Project(fmt.Sprint("https://forge.test/acme/app", i%1000))
		if err == nil {
			_, err = app.Observe(t.Context(), 1)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if counted.Load() != 4000 || free.Load() != 4000 {
		t.Errorf("two polls made %d counted requests and %d free ones", counted.Load(), free.Load())
	}
}

func TestGitHubsLimitsAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var created []time.Duration
		began, refusals := time.Now(), []func(http.Header) string{
			func(h http.Header) string { h.Set("Retry-After", "30"); return "" },
			func(h http.Header) string {
				h.Set("X-RateLimit-Remaining", "0")
				h.Set("X-RateLimit-Reset", fmt.Sprint(time.Now().Unix()+100))
				return ""
			},
			func(http.Header) string { return "You have exceeded a secondary rate limit" },
		}
		app := project(t, config.GitHub, "https://forge.test/acme/app", func(request string, w http.ResponseWriter) {
			switch {
			case strings.HasPrefix(request, "GET"):
				fmt.Fprint(w, "[]")
			case len(refusals) > 0:
				message := refusals[0](w.Header())
				refusals = refusals[1:]
				http.Error(w, message, http.StatusForbidden)
			case strings.Contains(request, "Title"):
				created = append(created, time.Since(began))
				fmt.Fprint(w, "{}")
			}
		})
		for range gitHubWritesAnHour + 1 {
			if _, err := app.api.create(t.Context(), Proposal{Title: "Title"}); err != nil {
				t.Fatal(err)
			}
		}
		if first, second, last := created[0], created[1], created[gitHubWritesAnHour]; first != 190*time.Second || second != first+time.Second || last != first+time.Hour {
			t.Errorf("the first, the second and the last came at %s, %s and %s", first, second, last)
		}
	})
}

func TestARefusalDoesNotRepeatTheToken(t *testing.T) {
	app := project(t, config.GitHub, "https://forge.test/acme/app", func(_ string, w http.ResponseWriter) {
		http.Error(w, `{"message": "Bad credentials: secret"}`, http.StatusUnauthorized)
	})
	if _, _, err := app.Open(t.Context(), Proposal{}); err == nil || !strings.Contains(err.Error(), "Bad credentials: [token]") {
		t.Error(err)
	}
}
