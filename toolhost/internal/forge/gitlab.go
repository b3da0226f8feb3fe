package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/contexts"
	pb "github.com/errand/errand/proto/errand/v1"
)

type gitLab struct {
	rest
	// site is the API outside the project.
	site rest
}

const (
	gitLabDraft = "Draft: "
	// developer is the lowest access level that may push.
	developer = 30
)

// gitLabBot matches the users that stand for access tokens and service accounts.
var gitLabBot = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^((project|group)_\d+_bot|service_account_)`) })

func gitLabPerson(user gjson.Result) person {
	name := user.Get("username").Str
	return person{user.Get("id").Int(), name, user.Get("bot").Bool() || gitLabBot().MatchString(name)}
}

func gitLabPull(raw gjson.Result) Pull {
	return Pull{
		PullRequest: &pb.PullRequest{
			Number: raw.Get("iid").Int(), Url: raw.Get("web_url").Str, State: stateOf(raw.Get("state").Str == "merged", raw.Get("state").Str != "closed"),
			Head: raw.Get("sha").Str, Base: raw.Get("target_branch").Str, Draft: raw.Get("draft").Bool(),
		},
		Title: raw.Get("title").Str, Body: raw.Get("description").Str, Unmergeable: raw.Get("has_conflicts").Bool(), raw: raw,
	}
}

func request(number int64, rest string) string { return fmt.Sprint("/merge_requests/", number, rest) }

func (g gitLab) repository(ctx context.Context) (Repository, error) {
	raw, err := g.rest.get(ctx, "")
	// Access through a group that the project is shared with is not listed, so only a level that is given and too low counts.
	level := max(raw.Get("permissions.project_access.access_level").Int(), raw.Get("permissions.group_access.access_level").Int())
	canPush := level >= developer || level == 0 && raw.Get("can_create_merge_request_in").Type != gjson.False
	return Repository{raw.Get("default_branch").Str, raw.Get("archived").Bool(), canPush}, err
}

func (g gitLab) mayWrite(ctx context.Context, who person) (bool, error) {
	member, err := g.rest.get(ctx, fmt.Sprint("/members/all/", who.id))
	if refusedWith(err, http.StatusNotFound) {
		return false, nil
	}
	return member.Get("access_level").Int() >= developer, err
}

func (g gitLab) get(ctx context.Context, number int64) (Pull, error) {
	raw, err := g.rest.get(ctx, request(number, ""))
	return gitLabPull(raw), err
}

func (g gitLab) find(ctx context.Context, branch string) (*Pull, error) {
	open, err := g.list(ctx, "/merge_requests?state=opened&source_branch="+url.QueryEscape(branch), "@this")
	for _, raw := range open {
		if raw.Get("source_project_id").Int() == raw.Get("target_project_id").Int() {
			return new(gitLabPull(raw)), nil
		}
	}
	return nil, err
}

// create waits for the branch, which GitLab may not know of for most of a minute after its push.
func (g gitLab) create(ctx context.Context, p Proposal) (Pull, error) {
	const attempts, pause = 18, 5 * time.Second
	wanted := fields{"title": titled(gitLabDraft, p.Draft, p.Title), "description": p.Body, "source_branch": p.Branch, "target_branch": p.Base}
	for attempt := 1; ; attempt++ {
		raw, err := g.call(ctx, http.MethodPost, "/merge_requests", wanted)
		if !refusedWith(err, http.StatusBadRequest) || !strings.Contains(err.Error(), "source_branch") || attempt == attempts || contexts.Sleep(ctx, pause) != nil {
			return gitLabPull(raw), err
		}
	}
}

func (g gitLab) update(ctx context.Context, pull Pull, title, body string) (Pull, error) {
	raw, err := g.call(ctx, http.MethodPut, request(pull.GetNumber(), ""), fields{"title": titled(gitLabDraft, pull.GetDraft() && title != pull.Title, title), "description": body})
	return gitLabPull(raw), err
}

func (g gitLab) decorate(ctx context.Context, number int64, reviewers, labels []string) error {
	changes := fields{"add_labels": strings.Join(labels, ",")}
	var ids []int64
	for _, name := range reviewers {
		users, err := g.site.get(ctx, "/users?username="+url.QueryEscape(name))
		if err != nil || len(users.Array()) == 0 {
			return cmp.Or(err, fmt.Errorf("there is no user %q", name))
		}
		ids = append(ids, users.Get("0.id").Int())
		changes["reviewer_ids"] = ids
	}
	return g.write(ctx, http.MethodPut, request(number, ""), changes)
}

func (g gitLab) comment(ctx context.Context, number int64, body string) error {
	return g.write(ctx, http.MethodPost, request(number, "/notes"), fields{"body": body})
}

func (g gitLab) merge(ctx context.Context, pull Pull) error {
	return g.write(ctx, http.MethodPut, request(pull.GetNumber(), "/merge"), fields{"sha": pull.GetHead()})
}

func (g gitLab) close(ctx context.Context, number int64) error {
	return g.write(ctx, http.MethodPut, request(number, ""), fields{"state_event": "close"})
}

func (g gitLab) checks(ctx context.Context, pull Pull) ([]check, error) {
	pipeline := pull.raw.Get("head_pipeline")
	// A pipeline on the merged result has a commit of its own, whose parent is the head.
	if sha := pipeline.Get("sha").Str; pipeline.IsObject() && sha != pull.GetHead() {
		commit, err := g.rest.get(ctx, "/repository/commits/"+url.PathEscape(sha))
		if !strings.HasSuffix(pipeline.Get("ref").Str, "/merge") || !slices.Contains(stringsOf(commit.Get("parent_ids")), pull.GetHead()) {
			return []check{{name: "pipeline"}}, err
		}
	}
	return g.checksOf(ctx, pipeline)
}

func (g gitLab) baseChecks(ctx context.Context, branch string) ([]check, error) {
	latest, err := g.rest.get(ctx, "/pipelines?per_page=1&ref="+url.QueryEscape(branch))
	if err != nil {
		return nil, err
	}
	return g.checksOf(ctx, latest.Get("0"))
}

// checksOf goes by the pipeline's own status, which covers its children and outside checks. Its jobs only name a failure.
func (g gitLab) checksOf(ctx context.Context, pipeline gjson.Result) (checks []check, err error) {
	if status := pipeline.Get("status").Str; !pipeline.IsObject() || status == "skipped" {
		return nil, nil
	} else if resultOf(status) != failed {
		return []check{{name: "pipeline", result: resultOf(status)}}, nil
	}
	jobs, err := g.failedJobs(ctx, pipeline)
	for _, job := range jobs {
		checks = append(checks, check{job.Get("name").Str, job.Get("failure_reason").Str, failed})
	}
	if len(checks) == 0 {
		checks = []check{{name: "pipeline", result: failed}}
	}
	return checks, err
}

func (g gitLab) failedJobs(ctx context.Context, pipeline gjson.Result) ([]gjson.Result, error) {
	jobs, err := g.list(ctx, fmt.Sprintf("/pipelines/%d/jobs", pipeline.Get("id").Int()), "@this")
	return slices.DeleteFunc(jobs, func(job gjson.Result) bool {
		return job.Get("status").Str != "failed" || job.Get("allow_failure").Bool()
	}), err
}

func (g gitLab) logs(ctx context.Context, pull Pull) (map[string]string, error) {
	logs := map[string]string{}
	jobs, err := g.failedJobs(ctx, pull.raw.Get("head_pipeline"))
	for _, job := range jobs[:min(len(jobs), maxLogs)] {
		log, logErr := g.download(ctx, fmt.Sprintf("/jobs/%d/trace", job.Get("id").Int()))
		logs[job.Get("name").Str], err = log, cmp.Or(err, logErr)
	}
	return logs, err
}

// remarks finds verdicts among GitLab's own notes. An approval names no commit, so it is of the head if it is later than the latest push.
func (g gitLab) remarks(ctx context.Context, pull Pull) (remarks []remark, err error) {
	notes, err := g.list(ctx, request(pull.GetNumber(), "/notes?sort=asc"), "@this")
	var latest gjson.Result
	if err == nil && len(notes) > 0 {
		latest, err = g.rest.get(ctx, request(pull.GetNumber(), "/versions?per_page=1"))
	}
	verdicts := map[string]pb.ReviewState{"approved this merge request": approved, "unapproved this merge request": unreviewed, "requested changes": changesRequested}
	for _, raw := range notes {
		note := remark{id: "note-" + raw.Get("id").String(), author: gitLabPerson(raw.Get("author")), at: raw.Get("created_at").Time()}
		if raw.Get("system").Bool() {
			note.verdict = verdicts[raw.Get("body").Str]
			note.current = latest.Get("0.head_commit_sha").Str == pull.GetHead() && note.at.After(latest.Get("0.created_at").Time())
		} else {
			note.text = onLine(raw.Get("position.new_path").Str, raw.Get("position.new_line").Int(), raw.Get("body").Str)
		}
		remarks = append(remarks, note)
	}
	return remarks, err
}

func (g gitLab) issues(ctx context.Context, label string) (issues []issue, err error) {
	listed, err := g.list(ctx, "/issues?state=opened&labels="+url.QueryEscape(label), "@this")
	for _, raw := range listed {
		issues = append(issues, issue{raw.Get("iid").Int(), gitLabPerson(raw.Get("author")), raw.Get("title").Str, raw.Get("description").Str, raw.Get("updated_at").Time()})
	}
	return issues, err
}

func (g gitLab) labelling(ctx context.Context, number int64, label string) (who person, when time.Time, err error) {
	events, err := g.list(ctx, fmt.Sprintf("/issues/%d/resource_label_events", number), "@this")
	for _, raw := range events {
		if raw.Get("action").Str == "add" && strings.EqualFold(raw.Get("label.name").Str, label) {
			who, when = gitLabPerson(raw.Get("user")), raw.Get("created_at").Time()
		}
	}
	return who, when, err
}
