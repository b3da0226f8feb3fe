package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	pb "github.com/errand/errand/proto/errand/v1"
)

// hub is what the APIs of GitHub and Gitea have in common, which is most.
type hub struct{ rest }

func hubPerson(user gjson.Result) person {
	// Gitea gives its own users, such as that of Actions, ids below zero.
	return person{user.Get("id").Int(), user.Get("login").Str, user.Get("type").Str == "Bot" || user.Get("id").Int() < 0}
}

func hubPull(raw gjson.Result) Pull {
	return Pull{
		PullRequest: &pb.PullRequest{
			Number: raw.Get("number").Int(), Url: raw.Get("html_url").Str, State: stateOf(raw.Get("merged").Bool(), raw.Get("state").Str == "open"),
			Head: raw.Get("head.sha").Str, Base: raw.Get("base.ref").Str, Draft: raw.Get("draft").Bool(),
		},
		Title: raw.Get("title").Str, Body: raw.Get("body").Str, Unmergeable: raw.Get("mergeable").Type == gjson.False, raw: raw,
	}
}

func (h hub) repository(ctx context.Context) (Repository, error) {
	raw, err := h.rest.get(ctx, "")
	// A GitHub App's token is told no permissions, or has them all false.
	unknown := !raw.Get("permissions.pull").Bool()
	return Repository{raw.Get("default_branch").Str, raw.Get("archived").Bool(), unknown || raw.Get("permissions.push").Bool()}, err
}

func (h hub) mayWrite(ctx context.Context, who person) (bool, error) {
	raw, err := h.rest.get(ctx, "/collaborators/"+url.PathEscape(who.name)+"/permission")
	if refusedWith(err, http.StatusNotFound) {
		return false, nil
	}
	return slices.Contains([]string{"write", "admin", "owner"}, raw.Get("permission").Str), err
}

func (h hub) get(ctx context.Context, number int64) (Pull, error) {
	raw, err := h.rest.get(ctx, fmt.Sprint("/pulls/", number))
	return hubPull(raw), err
}

func (h hub) findAmong(ctx context.Context, path, branch string) (*Pull, error) {
	open, err := h.list(ctx, path, "@this")
	for _, raw := range open {
		if raw.Get("head.ref").Str == branch && raw.Get("head.repo.id").Int() == raw.Get("base.repo.id").Int() {
			return new(hubPull(raw)), nil
		}
	}
	return nil, err
}

func (h hub) edit(ctx context.Context, number int64, changes fields) (Pull, error) {
	raw, err := h.call(ctx, http.MethodPatch, fmt.Sprint("/pulls/", number), changes)
	return hubPull(raw), err
}

func (h hub) close(ctx context.Context, number int64) error {
	_, err := h.edit(ctx, number, fields{"state": "closed"})
	return err
}

func (h hub) comment(ctx context.Context, number int64, body string) error {
	return h.write(ctx, http.MethodPost, fmt.Sprintf("/issues/%d/comments", number), fields{"body": body})
}

func (h hub) decorate(ctx context.Context, number int64, reviewers, labels []string) (err error) {
	if len(reviewers) > 0 {
		err = h.write(ctx, http.MethodPost, fmt.Sprintf("/pulls/%d/requested_reviewers", number), fields{"reviewers": reviewers})
	}
	if len(labels) == 0 {
		return err
	}
	added, refusal := h.call(ctx, http.MethodPost, fmt.Sprintf("/issues/%d/labels", number), fields{"labels": labels})
	for _, label := range labels { // Gitea passes over one that it does not have
		if refusal == nil && !slices.ContainsFunc(stringsOf(added.Get("#.name")), func(name string) bool { return strings.EqualFold(name, label) }) {
			refusal = fmt.Errorf("the repository has no label %q", label)
		}
	}
	return errors.Join(err, refusal)
}

// statuses returns the checks that are reported as commit statuses. Field names the word for how each stands.
func (h hub) statuses(ctx context.Context, ref, field string) (checks []check, err error) {
	statuses, err := h.list(ctx, "/commits/"+url.PathEscape(ref)+"/status", "statuses")
	for _, raw := range statuses {
		checks = append(checks, check{raw.Get("context").Str, raw.Get("description").Str, resultOf(raw.Get(field).Str)})
	}
	return checks, err
}

func (h hub) logs(ctx context.Context, pull Pull) (map[string]string, error) {
	logs := map[string]string{}
	runs, err := h.list(ctx, "/actions/runs?head_sha="+url.QueryEscape(pull.GetHead()), "workflow_runs")
	for _, run := range runs {
		if run.Get("head_sha").Str != pull.GetHead() || resultOf(run.Get("conclusion").Str) == passed {
			continue
		}
		jobs, listErr := h.list(ctx, fmt.Sprintf("/actions/runs/%d/jobs", run.Get("id").Int()), "jobs")
		err = cmp.Or(err, listErr)
		for _, job := range jobs {
			if resultOf(job.Get("conclusion").Str) == failed && len(logs) < maxLogs {
				log, logErr := h.download(ctx, fmt.Sprintf("/actions/jobs/%d/logs", job.Get("id").Int()))
				logs[job.Get("name").Str], err = log, cmp.Or(err, logErr)
			}
		}
	}
	return logs, err
}

// reviews also returns the comments on the pull request as a whole.
func (h hub) reviews(ctx context.Context, pull Pull) (remarks []remark, reviews []gjson.Result, err error) {
	reviews, err = h.list(ctx, fmt.Sprintf("/pulls/%d/reviews", pull.GetNumber()), "@this")
	reviews = slices.DeleteFunc(reviews, func(raw gjson.Result) bool {
		return raw.Get("state").Str == "PENDING" || raw.Get("state").Str == "REQUEST_REVIEW"
	})
	for _, raw := range reviews {
		review := remark{
			id: "review-" + raw.Get("id").String(), author: hubPerson(raw.Get("user")), text: raw.Get("body").Str, at: raw.Get("submitted_at").Time(),
			current: raw.Get("commit_id").Str == pull.GetHead(), vouched: raw.Get("official").Bool(),
			verdict: map[string]pb.ReviewState{"APPROVED": approved, "CHANGES_REQUESTED": changesRequested, "REQUEST_CHANGES": changesRequested, "DISMISSED": unreviewed}[raw.Get("state").Str],
		}
		if raw.Get("dismissed").Bool() {
			review.verdict = unreviewed
		}
		remarks = append(remarks, review)
	}
	if count := pull.raw.Get("comments"); err != nil || count.Exists() && count.Int() == 0 {
		return remarks, reviews, err
	}
	comments, err := h.comments(ctx, fmt.Sprintf("/issues/%d/comments", pull.GetNumber()), "comment-")
	return append(remarks, comments...), reviews, err
}

func (h hub) comments(ctx context.Context, path, kind string) (remarks []remark, err error) {
	comments, err := h.list(ctx, path, "@this")
	for _, raw := range comments {
		line := cmp.Or(raw.Get("line").Int(), raw.Get("original_line").Int(), raw.Get("position").Int(), raw.Get("original_position").Int())
		remarks = append(remarks, remark{
			id: kind + raw.Get("id").String(), author: hubPerson(raw.Get("user")), at: raw.Get("created_at").Time(), text: onLine(raw.Get("path").Str, line, raw.Get("body").Str),
		})
	}
	return remarks, err
}

func (h hub) issues(ctx context.Context, label string) (issues []issue, err error) {
	listed, err := h.list(ctx, "/issues?state=open&labels="+url.QueryEscape(label), "@this")
	for _, raw := range listed {
		// Gitea ignores a label that the repository does not have, and would list every issue.
		labelled := slices.ContainsFunc(stringsOf(raw.Get("labels.#.name")), func(name string) bool { return strings.EqualFold(name, label) })
		if labelled && !raw.Get("pull_request").IsObject() {
			issues = append(issues, issue{raw.Get("number").Int(), hubPerson(raw.Get("user")), raw.Get("title").Str, raw.Get("body").Str, raw.Get("updated_at").Time()})
		}
	}
	return issues, err
}

func (h hub) labelling(ctx context.Context, number int64, label string) (who person, when time.Time, err error) {
	events, err := h.list(ctx, fmt.Sprintf("/issues/%d/timeline", number), "@this")
	for _, raw := range events {
		switch {
		case !strings.EqualFold(raw.Get("label.name").Str, label):
		case raw.Get("event").Str == "labeled":
			who, when = hubPerson(raw.Get("actor")), raw.Get("created_at").Time()
		case raw.Get("type").Str == "label" && raw.Get("body").Str == "1": // Gitea's word for adding one
			who, when = hubPerson(raw.Get("user")), raw.Get("created_at").Time()
		}
	}
	return who, when, err
}
