package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
)

type gitea struct{ hub }

// giteaDraft is how a title marks a draft there.
const giteaDraft = "WIP: "

// find reads every page: Gitea has no filter by branch, and its lookup by branch may return a closed one.
func (g gitea) find(ctx context.Context, branch string) (*Pull, error) {
	return g.findAmong(ctx, "/pulls?state=open", branch)
}

func (g gitea) create(ctx context.Context, p Proposal) (Pull, error) {
	raw, err := g.call(ctx, http.MethodPost, "/pulls", fields{"title": titled(giteaDraft, p.Draft, p.Title), "body": p.Body, "head": p.Branch, "base": p.Base})
	return hubPull(raw), err
}

func (g gitea) update(ctx context.Context, pull Pull, title, body string) (Pull, error) {
	return g.edit(ctx, pull.GetNumber(), fields{"title": titled(giteaDraft, pull.GetDraft() && title != pull.Title, title), "body": body})
}

func titled(mark string, draft bool, title string) string {
	if draft {
		return mark + title
	}
	return title
}

func (g gitea) merge(ctx context.Context, pull Pull) error {
	repository, err := g.rest.get(ctx, "")
	if err != nil {
		return err
	}
	style := cmp.Or(repository.Get("default_merge_style").Str, "merge")
	return g.write(ctx, http.MethodPost, fmt.Sprintf("/pulls/%d/merge", pull.GetNumber()), fields{"Do": style, "head_commit_id": pull.GetHead()})
}

func (g gitea) checks(ctx context.Context, pull Pull) ([]check, error) {
	return g.statuses(ctx, pull.GetHead(), "status")
}

// baseChecks has the names of Actions' checks as they are on a pull request, since those end in the event that started them.
func (g gitea) baseChecks(ctx context.Context, branch string) ([]check, error) {
	checks, err := g.statuses(ctx, branch, "status")
	for _, each := range checks {
		if name, onPush := strings.CutSuffix(each.name, " (push)"); onPush {
			checks = append(checks, check{name + " (pull_request)", each.detail, each.result})
		}
	}
	return checks, err
}

func (g gitea) remarks(ctx context.Context, pull Pull) ([]remark, error) {
	remarks, reviews, err := g.reviews(ctx, pull)
	for _, review := range reviews {
		if err != nil || review.Get("comments_count").Int() == 0 {
			continue
		}
		var onLines []remark
		onLines, err = g.comments(ctx, fmt.Sprintf("/pulls/%d/reviews/%d/comments", pull.GetNumber(), review.Get("id").Int()), "line-")
		for _, each := range onLines {
			each.vouched = review.Get("official").Bool() && each.author.id == review.Get("user.id").Int()
			remarks = append(remarks, each)
		}
	}
	return remarks, err
}
