package forge

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// These bound the text of strangers' programs and of reviewers that is stored, and that a model is given.
const (
	maxFeedback      = 100
	maxFeedbackBytes = 4000
	maxLogs          = 5
	maxLogBytes      = 6000
)

// unreadable is the name of a check that stands for those which the token may not see.
const unreadable = "(unreadable)"

// Observe returns a pull request with its checks and its reviews, if it is open.
func (p *Project) Observe(ctx context.Context, number int64) (Pull, error) {
	pull, err := p.api.get(ctx, number)
	if err != nil || pull.GetState() != pb.PullRequestState_PULL_REQUEST_STATE_OPEN {
		return pull, err
	}
	if err := p.observeChecks(ctx, pull); refusedWith(err, http.StatusForbidden, http.StatusNotFound) {
		pull.Ci, pull.Note = pb.CiState_CI_STATE_PENDING, "its checks cannot be read: "+err.Error()
	} else if err != nil {
		return pull, err
	}
	return pull, p.observeReviews(ctx, pull)
}

func (p *Project) observeChecks(ctx context.Context, pull Pull) error {
	checks, err := p.api.checks(ctx, pull)
	if err != nil {
		return err
	}
	has := func(among []check, wanted result, name string) bool {
		return slices.ContainsFunc(among, func(each check) bool { return each.result == wanted && (name == "" || each.name == name) })
	}
	switch {
	case len(checks) == 0:
		pull.Ci = pb.CiState_CI_STATE_NONE
	case has(checks, failed, ""):
		pull.Ci = pb.CiState_CI_STATE_FAILED
	case has(checks, pending, ""):
		pull.Ci = pb.CiState_CI_STATE_PENDING
	default:
		pull.Ci = pb.CiState_CI_STATE_PASSED
	}
	if has(checks, pending, unreadable) {
		pull.Note = "the token may not read all checks, so it never counts as green"
	}
	if pull.GetCi() != pb.CiState_CI_STATE_FAILED {
		return nil
	}
	onBase, err := p.api.baseChecks(ctx, pull.GetBase())
	for _, each := range checks {
		if each.result == failed && !has(onBase, failed, each.name) && len(pull.Failures) < maxFeedback {
			pull.Failures = append(pull.Failures, p.safe(each.name, 200))
		}
	}
	if len(pull.GetFailures()) == 0 {
		pull.Note = "the same checks fail on " + pull.GetBase()
	}
	return err
}

// observeReviews drops what bots and people without write access have said, before anything is stored.
func (p *Project) observeReviews(ctx context.Context, pull Pull) error {
	remarks, err := p.api.remarks(ctx, pull)
	if err != nil {
		return err
	}
	slices.SortStableFunc(remarks, func(a, b remark) int { return a.at.Compare(b.at) })
	latest := map[person]remark{}
	for _, each := range remarks {
		if each.author.bot || strings.HasPrefix(each.text, ownMark) || each.verdict == 0 && strings.TrimSpace(each.text) == "" {
			continue
		}
		may, err := p.mayWrite(ctx, each.author)
		if refusedWith(err, http.StatusForbidden) { // Gitea tells only a repository's admins
			may, pull.Note = each.vouched, "the token may not ask who has write access, so only official reviews are heard"
		} else if err != nil {
			return err
		}
		if may && each.verdict != 0 {
			latest[each.author] = each
		}
		if may && each.verdict != approved && each.verdict != unreviewed && strings.TrimSpace(each.text) != "" {
			pull.Feedback = append(pull.Feedback, &pb.Feedback{Id: each.id, Author: each.author.name, Text: p.safe(each.text, maxFeedbackBytes)})
		}
	}
	pull.Feedback, pull.Review = pull.Feedback[max(0, len(pull.Feedback)-maxFeedback):], unreviewed
	for _, review := range latest {
		if review.verdict == changesRequested || review.verdict == approved && review.current && pull.GetReview() != changesRequested {
			pull.Review = review.verdict
		}
	}
	return nil
}

// safe masks text from a forge, and keeps its start.
func (p *Project) safe(untrusted string, limit int) string {
	return text.Clip(secret.Mask(strings.ReplaceAll(untrusted, p.token, "[token]")), limit)
}

// Logs tells why a pull request's checks fail. Of each log it has the end, where the verdict is.
func (p *Project) Logs(ctx context.Context, number int64) (string, error) {
	pull, err := p.api.get(ctx, number)
	if err != nil {
		return "", err
	}
	checks, err := p.api.checks(ctx, pull)
	if err != nil {
		return "", err
	}
	var told strings.Builder
	for _, each := range checks {
		if each.result == failed && told.Len() < maxLogBytes {
			fmt.Fprintf(&told, "Failed: %s\n%s\n", p.safe(each.name, 200), p.safe(each.detail, 1000))
		}
	}
	logs, _ := p.api.logs(ctx, pull) // checks that run elsewhere have none, and a forge may have no Actions
	for _, name := range slices.Sorted(maps.Keys(logs)) {
		// It is masked before it is cut, or a cut could hide what a secret is known by.
		end := p.safe(logNoise().ReplaceAllString(ansi.Strip(text.Tail(logs[name], 20*maxLogBytes)), ""), math.MaxInt)
		fmt.Fprintf(&told, "\nThe end of the log of %s:\n%s\n", p.safe(name, 200), text.Tail(end, maxLogBytes))
	}
	return told.String(), ctx.Err()
}

// logNoise matches the time that begins each line, and all that GitHub's runner prints after the job's own steps.
var logNoise = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(\S+Z Post job cleanup\.(?s:.*)|\d{4}-\d\d-\d\dT[\d:.]+Z )`)
})
