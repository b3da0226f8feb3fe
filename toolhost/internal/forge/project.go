package forge

import (
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/internal/ids"
)

// Project is one repository on its forge, for the length of one request.
type Project struct {
	api     api
	token   string
	writers map[person]bool
}

// Repository returns what the forge says of it.
func (p *Project) Repository(ctx context.Context) (Repository, error) { return p.api.repository(ctx) }

// Get returns a pull request, less its checks and reviews.
func (p *Project) Get(ctx context.Context, number int64) (Pull, error) { return p.api.get(ctx, number) }

// Open opens a pull request, unless its branch has an open one. It reports whether that one has the proposal's own words.
func (p *Project) Open(ctx context.Context, proposal Proposal) (pull Pull, own bool, err error) {
	open, err := p.api.find(ctx, proposal.Branch)
	if err == nil && open == nil {
		created, refusal := p.api.create(ctx, proposal)
		if refusal == nil {
			return created, true, nil
		}
		open, _ = p.api.find(ctx, proposal.Branch) // the answer may have been lost, or another publisher faster
		if open == nil {
			err = refusal
		}
	}
	if err != nil {
		return Pull{}, false, err
	}
	return *open, Digest(open.Body) == Digest(proposal.Body), nil
}

// Digest stands for a title or a body, whatever a forge does to its line ends.
func Digest(written string) string { return ids.Digest(strings.Join(strings.Fields(written), " ")) }

// Update sets a pull request's title and body.
func (p *Project) Update(ctx context.Context, pull Pull, title, body string) (Pull, error) {
	return p.api.update(ctx, pull, title, body)
}

// Decorate asks for reviews and adds labels.
func (p *Project) Decorate(ctx context.Context, number int64, reviewers, labels []string) error {
	if len(reviewers)+len(labels) == 0 {
		return nil
	}
	return p.api.decorate(ctx, number, reviewers, labels)
}

// ownMark begins each comment of errand's. The token may be a person's own, so the author does not tell.
const ownMark = "<!-- errand "

// Comment posts one, unless one with that key is there.
func (p *Project) Comment(ctx context.Context, number int64, key, body string) error {
	pull, err := p.api.get(ctx, number)
	if err != nil {
		return err
	}
	mark := ownMark + key + " -->"
	remarks, err := p.api.remarks(ctx, pull)
	if err != nil || slices.ContainsFunc(remarks, func(each remark) bool { return strings.HasPrefix(each.text, mark) }) {
		return err
	}
	return p.api.comment(ctx, number, mark+"\n"+body)
}

// Merge merges a pull request, if its head is still the one that was seen.
func (p *Project) Merge(ctx context.Context, pull Pull) error { return p.api.merge(ctx, pull) }

// Close closes a pull request.
func (p *Project) Close(ctx context.Context, number int64) error { return p.api.close(ctx, number) }

func (p *Project) mayWrite(ctx context.Context, who person) (may bool, err error) {
	may, known := p.writers[who]
	if known || who.bot || who.name == "" {
		return may, nil
	}
	may, err = p.api.mayWrite(ctx, who)
	if err == nil {
		p.writers[who] = may
	}
	return may, err
}
