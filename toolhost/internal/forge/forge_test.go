package forge

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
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

func project(t *testing.T, kind, apiURL, repository string, answer standIn) *Project {
	forges := New(map[string]config.Forge{"test": {Kind: kind, APIURL: apiURL, TokenEnv: "TOKEN", URLs: []string{"git@forge.test:", "https://forge.test/"}}},
		func(string) string { return "secret" })
	for _, each := range forges.all {
		each.pacer.next = answer
	}
	found, err := forges.Project(repository)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestAPullRequestIsOpenedOnceThenUpdatedAndFollowed(t *testing.T) {
	for _, c := range []struct {
		kind, apiURL, repository, open, merged string
		want                                   []string
	}{
		{
			config.GitHub, "https://forge.test/api/v3/", "git@forge.test:acme/app.git",
			`{"number": 7, "state": "open", "html_url": "there", "body": "first", "head": {"ref": "errand/x"}}`, `{"number": 7, "state": "closed", "merged": true}`,
			[]string{
				`POST /api/v3/repos/acme/app/pulls Bearer secret {"title":"Title","head":"errand/x","base":"main","body":"first"}`,
				`PATCH /api/v3/repos/acme/app/pulls/7 Bearer secret {"title":"Title","body":"second"}`,
			},
		},
		{
			config.GitLab, "https://forge.test/lab/api/v4", "https://forge.test/lab/acme/team/app.git",
			`{"id": 1, "iid": 7, "state": "opened", "web_url": "there", "description": "first"}`, `{"id": 1, "iid": 7, "state": "merged"}`,
			[]string{
				`POST /lab/api/v4/projects/acme%2Fteam%2Fapp/merge_requests secret {"title":"Title","description":"first","source_branch":"errand/x","target_branch":"main"}`,
				`PUT /lab/api/v4/projects/acme%2Fteam%2Fapp/merge_requests/7 secret {"title":"Title","description":"second"}`,
			},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var writes []string
			app := project(t, c.kind, c.apiURL, c.repository, func(request string, w http.ResponseWriter) {
				switch {
				case !strings.HasPrefix(request, "GET"):
					writes = append(writes, request)
					fmt.Fprint(w, c.open)
				case strings.Contains(request, "/7 "):
					fmt.Fprint(w, c.merged)
				default:
					fmt.Fprint(w, "["+strings.Repeat(c.open, min(1, len(writes)))+"]")
				}
			})
			for _, body := range []string{"first", "first", "second"} {
				if got, err := app.Propose(t.Context(), Proposal{"errand/x", "main", "Title", body}); err != nil || got.GetUrl() != "there" {
					t.Fatalf("%s: %v, %v", c.kind, got, err)
				}
			}
			if !slices.Equal(writes, c.want) {
				t.Errorf("%s got\n%s", c.kind, strings.Join(writes, "\n"))
			}
			if got, err := app.Look(t.Context(), 7); got.GetState() != pb.PullRequestState_PULL_REQUEST_STATE_MERGED {
				t.Errorf("%s: %v, %v", c.kind, got, err)
			}
		})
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
		app := project(t, config.GitHub, "https://forge.test/", "https://forge.test/acme/app", func(request string, w http.ResponseWriter) {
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
			if _, err := app.Propose(t.Context(), Proposal{Title: "Title"}); err != nil {
				t.Fatal(err)
			}
		}
		if first, second, last := created[0], created[1], created[gitHubWritesAnHour]; first != 190*time.Second || second != first+time.Second || last != first+time.Hour {
			t.Errorf("the first, the second and the last came at %s, %s and %s", first, second, last)
		}
	})
}

func TestARefusalDoesNotRepeatTheToken(t *testing.T) {
	app := project(t, config.GitHub, "https://forge.test/", "https://forge.test/acme/app", func(_ string, w http.ResponseWriter) {
		http.Error(w, `{"message": "Bad credentials: secret"}`, http.StatusUnauthorized)
	})
	if _, err := app.Propose(t.Context(), Proposal{}); err == nil || !strings.Contains(err.Error(), "Bad credentials: [token]") {
		t.Error(err)
	}
}
