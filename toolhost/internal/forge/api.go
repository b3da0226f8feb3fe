package forge

import (
	"context"
	"fmt"
	"time"

	"github.com/tidwall/gjson"

	pb "github.com/errand/errand/proto/errand/v1"
)

// api is one forge's way to one repository.
type api interface {
	repository(ctx context.Context) (Repository, error)
	mayWrite(ctx context.Context, who person) (bool, error)

	get(ctx context.Context, number int64) (Pull, error)
	// find returns the open pull request from a branch of this repository, not of a fork, or nil.
	find(ctx context.Context, branch string) (*Pull, error)
	create(ctx context.Context, proposal Proposal) (Pull, error)
	update(ctx context.Context, pull Pull, title, body string) (Pull, error)
	decorate(ctx context.Context, number int64, reviewers, labels []string) error
	comment(ctx context.Context, number int64, body string) error
	merge(ctx context.Context, pull Pull) error
	close(ctx context.Context, number int64) error

	// checks returns those of a pull request's head, and baseChecks those of the branch that it is to be merged into.
	checks(ctx context.Context, pull Pull) ([]check, error)
	baseChecks(ctx context.Context, branch string) ([]check, error)
	// logs returns those of the failed jobs that the forge itself ran, by name.
	logs(ctx context.Context, pull Pull) (map[string]string, error)
	// remarks returns the reviews and the comments.
	remarks(ctx context.Context, pull Pull) ([]remark, error)

	issues(ctx context.Context, label string) ([]issue, error)
	// labelling returns who last gave an issue a label, and when.
	labelling(ctx context.Context, number int64, label string) (person, time.Time, error)
}

// Repository is what a forge says of one.
type Repository struct {
	DefaultBranch     string
	Archived, CanPush bool
}

// Proposal is a pull request as errand would have it.
type Proposal struct {
	Branch, Base, Title, Body string
	Draft                     bool
}

// Pull is a pull request as a forge has it.
type Pull struct {
	*pb.PullRequest
	Title, Body string
	// Unmergeable is the forge's word, which is often wrong just after a push.
	Unmergeable bool

	raw gjson.Result
}

type person struct {
	id   int64
	name string
	bot  bool
}

type result int

const (
	pending result = iota
	passed
	failed
)

type check struct {
	name, detail string
	result       result
}

// remark is a review or a comment.
type remark struct {
	id     string
	author person
	text   string
	at     time.Time
	// verdict is set for a review that approves or asks for changes, and for one that is withdrawn. Current says that it is of the head.
	verdict pb.ReviewState
	current bool
	// vouched is set if the forge itself says that its author has write access.
	vouched bool
}

type issue struct {
	number      int64
	author      person
	title, body string
	updated     time.Time
}

const (
	approved         = pb.ReviewState_REVIEW_STATE_APPROVED
	changesRequested = pb.ReviewState_REVIEW_STATE_CHANGES_REQUESTED
	unreviewed       = pb.ReviewState_REVIEW_STATE_NONE
)

func stateOf(merged, open bool) pb.PullRequestState {
	switch {
	case merged:
		return pb.PullRequestState_PULL_REQUEST_STATE_MERGED
	case open:
		return pb.PullRequestState_PULL_REQUEST_STATE_OPEN
	}
	return pb.PullRequestState_PULL_REQUEST_STATE_CLOSED
}

// resultOf reads the words that the three forges have for how a check stands. One that it does not know is pending.
func resultOf(word string) result {
	switch word {
	case "success", "neutral", "skipped", "warning":
		return passed
	case "failure", "failed", "error", "timed_out", "startup_failure":
		return failed
	}
	return pending
}

func onLine(path string, line int64, said string) string {
	if path == "" {
		return said
	}
	return fmt.Sprintf("On %s, line %d: %s", path, line, said)
}
