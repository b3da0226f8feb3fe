package forge

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
)

type gitHub struct {
	hub
	owner string
}

func (g gitHub) find(ctx context.Context, branch string) (*Pull, error) {
	return g.findAmong(ctx, "/pulls?state=open&head="+url.QueryEscape(g.owner+":"+branch), branch)
}

func (g gitHub) create(ctx context.Context, p Proposal) (Pull, error) {
	raw, err := g.call(ctx, http.MethodPost, "/pulls", fields{"title": p.Title, "body": p.Body, "head": p.Branch, "base": p.Base, "draft": p.Draft})
	return hubPull(raw), err
}

func (g gitHub) update(ctx context.Context, pull Pull, title, body string) (Pull, error) {
	return g.edit(ctx, pull.GetNumber(), fields{"title": title, "body": body})
}

// merge takes the first method that the repository allows.
func (g gitHub) merge(ctx context.Context, pull Pull) error {
	repository, err := g.rest.get(ctx, "")
	if err != nil {
		return err
	}
	method := "merge"
	if repository.Get("allow_merge_commit").Type == gjson.False {
		method = "rebase"
		if repository.Get("allow_squash_merge").Bool() {
			method = "squash"
		}
	}
	return g.write(ctx, http.MethodPut, fmt.Sprintf("/pulls/%d/merge", pull.GetNumber()), fields{"sha": pull.GetHead(), "merge_method": method})
}

func (g gitHub) checks(ctx context.Context, pull Pull) ([]check, error) {
	return g.baseChecks(ctx, pull.GetHead())
}

func (g gitHub) baseChecks(ctx context.Context, ref string) ([]check, error) {
	checks, err := g.statuses(ctx, ref, "state")
	if err != nil {
		return nil, err
	}
	runs, err := g.list(ctx, "/commits/"+url.PathEscape(ref)+"/check-runs", "check_runs")
	// A fine-grained token has no permission for checks. It can still see those of Actions, but not whether there are others.
	if refusedWith(err, http.StatusForbidden) {
		var commit gjson.Result
		commit, err = g.rest.get(ctx, "/commits/"+url.PathEscape(ref)+"/status")
		if err == nil {
			runs, err = g.list(ctx, "/actions/runs?head_sha="+url.QueryEscape(commit.Get("sha").Str), "workflow_runs")
		}
		checks = append(checks, check{name: unreadable})
	}
	for _, raw := range runs {
		detail := strings.TrimSpace(raw.Get("output.title").Str + "\n" + raw.Get("output.summary").Str)
		checks = append(checks, check{raw.Get("name").Str, detail, resultOf(raw.Get("conclusion").Str)})
	}
	return checks, err
}

func (g gitHub) remarks(ctx context.Context, pull Pull) ([]remark, error) {
	remarks, _, err := g.reviews(ctx, pull)
	if count := pull.raw.Get("review_comments"); err != nil || count.Exists() && count.Int() == 0 {
		return remarks, err
	}
	onLines, err := g.comments(ctx, fmt.Sprintf("/pulls/%d/comments", pull.GetNumber()), "line-")
	return append(remarks, onLines...), err
}
