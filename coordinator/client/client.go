// Package client is how programs, and all of errand's own front ends, submit tasks,
// follow them and decide on proposals. It links none of the servers.
package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// MaxPromptBytes is the size of the longest prompt or message that a Client sends.
const MaxPromptBytes = 4 << 20

// A Client's errors wrap these where they apply.
var (
	// ErrInvalid means that a request is wrong in itself. Nothing was sent.
	ErrInvalid = errors.New("invalid request")
	// ErrNotFound means that an id, or a prefix, does not name exactly one thing.
	ErrNotFound = errors.New("not found")
	// ErrRefused means that a request cannot be met as things stand, such as an approval of a file that has changed.
	ErrRefused = errors.New("refused")
	// ErrNoToolhost means that no toolhost serves the workspace.
	ErrNoToolhost = errors.New("no toolhost")
	// ErrStoreFull means that the store takes no new task until it is pruned.
	ErrStoreFull = bus.ErrFull
)

// clientError is an error of a known kind that speaks for itself.
type clientError struct {
	kind    error
	message string
}

func (e clientError) Error() string { return e.message }
func (e clientError) Unwrap() error { return e.kind }

func errorf(kind error, format string, args ...any) error {
	return clientError{kind, fmt.Sprintf(format, args...)}
}

// Client submits tasks, follows them and decides on their proposals. It is safe
// for concurrent use, and waits out a lost connection until its context ends.
// Wherever it takes an id, it takes a unique prefix too.
type Client struct {
	bus *bus.Bus
	// queue is the bus's Submit, unless this is a coordinator's client.
	queue func(context.Context, *pb.Job) error
	// folders is nil unless this machine may have uploaded one.
	folders Folders
}

// Connect returns a client of the cluster at a NATS URL. The options add credentials and TLS.
func Connect(ctx context.Context, url string, options ...nats.Option) (*Client, error) {
	b, err := bus.Connect(ctx, bus.Options{URL: url, NATS: options, Log: zerolog.Nop()})
	if err != nil {
		return nil, err
	}
	return New(b), nil
}

// New returns a client on a connection of the errand command's own. Programs use [Connect].
func New(b *bus.Bus) *Client { return &Client{bus: b, queue: b.Submit} }

// OnBehalfOf is [New] for a coordinator, which opens a campaign's tasks in the name of whoever ran it.
func OnBehalfOf(b *bus.Bus, round *pb.Submitted) *Client {
	return &Client{bus: b, queue: func(ctx context.Context, job *pb.Job) error {
		return b.SubmitFor(ctx, round.GetBy(), job, round.GetEarlier()...)
	}}
}

// Close disconnects. Tasks go on.
func (c *Client) Close() { c.bus.Close() }

func validateText(what, text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return errorf(ErrInvalid, "the %s is empty", what)
	case len(text) > MaxPromptBytes:
		return errorf(ErrInvalid, "the %s is over %d MiB: put the material in the workspace and name the file", what, MaxPromptBytes>>20)
	case !utf8.ValidString(text):
		return errorf(ErrInvalid, "the %s is not UTF-8", what)
	}
	return nil
}

// Resume queues an interrupted task again, with its own settings, and returns its id.
func (c *Client) Resume(ctx context.Context, id string, attended bool) (string, error) {
	task, _, err := c.locate(ctx, id)
	if err != nil {
		return "", err
	}
	current, open, err := c.reportAndJob(ctx, task)
	switch {
	case err != nil:
		return "", err
	case current.GetStatus() == pb.Status_STATUS_FINISHED:
		return "", errorf(ErrRefused, "%s has ended: see 'errand show %[1]s', or follow it up with 'errand run --continue %[1]s'", task)
	case current.GetStatus() != pb.Status_STATUS_INTERRUPTED:
		return "", errorf(ErrRefused, "%s is not interrupted: follow it with 'errand watch %[1]s'", task)
	}
	request := open.GetRequest()
	request.Attended = attended
	if err := c.queue(ctx, jobOf(request, open.GetEpoch()+1)); err != nil {
		return "", err
	}
	return task, c.bus.RemoveJob(ctx, *open)
}

// Stop ends a task with all its runs, or one run, or a running check. Drafts are kept as proposals.
func (c *Client) Stop(ctx context.Context, id string) error {
	fold, id, err := c.fold(ctx, id)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(report.Of(fold).GetChecks(), func(check *pb.Check) bool {
		return check.GetId() == id && check.GetState() == pb.CheckState_CHECK_STATE_RUNNING
	}) {
		if id, err = unfinished(fold, id); err != nil {
			return err
		}
	}
	stop := &pb.Stop{Reason: pb.StopReason_STOP_REASON_STOPPED}
	return c.bus.Tell(ctx, fold.ID, id, &pb.Event{Kind: &pb.Event_Stop{Stop: stop}})
}

// Send tells a run something before its next step. A task's id means its lead, or its only run.
func (c *Client) Send(ctx context.Context, id, message string) error {
	if err := validateText("message", message); err != nil {
		return err
	}
	fold, id, err := c.fold(ctx, id)
	if err != nil {
		return err
	}
	if id == fold.ID || id == fold.Own.ID {
		main := fold.Main()
		if main == nil || main.Finished != nil {
			return errorf(ErrRefused, "%s has no agent running to hear it", fold.ID)
		}
		id = main.ID
	}
	if id, err = unfinished(fold, id); err != nil {
		return err
	}
	return c.bus.Tell(ctx, fold.ID, id, &pb.Event{Kind: &pb.Event_Steer{Steer: &pb.Steer{Text: secret.Mask(message), Key: ids.Random()}}})
}

// Leave lets an attended task end without waiting for its approvals, which go on waiting.
func (c *Client) Leave(ctx context.Context, id string) error {
	task, _, err := c.locate(ctx, id)
	if err != nil {
		return err
	}
	return c.bus.Tell(ctx, task, ids.Lead(task), &pb.Event{Kind: &pb.Event_Leave{Leave: &pb.Leave{}}})
}

// unfinished returns the run whose inbox an id means.
func unfinished(fold *taskstate.Fold, id string) (string, error) {
	run := fold.SubAgent(id)
	switch {
	case strings.HasPrefix(id, ids.ProposalPrefix):
		return "", errorf(ErrInvalid, "%s is a proposal: give the id of a run or a task", id)
	case fold.Closed == nil && (id == fold.ID || id == fold.Own.ID):
		return fold.Own.ID, nil
	case fold.Closed == nil && run != nil && run.Finished == nil:
		return id, nil
	}
	return "", errorf(ErrRefused, "%s has already ended", id)
}

// locate returns the whole id that a prefix means, and its task.
func (c *Client) locate(ctx context.Context, prefix string) (task, id string, err error) {
	if ids.Whole(prefix, ids.TaskPrefix) {
		return prefix, prefix, nil
	}
	found, err := c.bus.Locate(ctx, prefix)
	matches := slices.Sorted(maps.Keys(found))
	switch {
	case err != nil:
		return "", "", err
	case len(matches) == 0:
		return "", "", notFound(prefix)
	case len(matches) > 1:
		return "", "", errorf(ErrNotFound, "%s matches %d ids, such as %s and %s: give more of it", prefix, len(matches), matches[0], matches[1])
	}
	return found[matches[0]], matches[0], nil
}

func notFound(id string) error {
	return errorf(ErrNotFound, "no task, run or proposal has the id %q: see 'errand ps --all' and 'errand proposals'", id)
}

// fold returns the log of the task that a prefix belongs to, and the whole id.
func (c *Client) fold(ctx context.Context, prefix string) (*taskstate.Fold, string, error) {
	task, id, err := c.locate(ctx, prefix)
	if err != nil {
		return nil, "", err
	}
	fold, err := taskstate.Read(ctx, c.bus, task, bus.TaskLog(task))
	if err == nil && fold.Own.Last == 0 {
		_, _, err = c.reportAndJob(ctx, task) // it may be queued, or not exist
	}
	return fold, id, err
}
