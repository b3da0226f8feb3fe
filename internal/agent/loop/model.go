package loop

import (
	"context"
	"errors"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Model is one run's line to a model. It is not used concurrently.
type Model interface {
	// Complete returns a reply that is whole and usable, retrying as it sees
	// fit. It fails with the cause of ctx or Request.Wanted, with
	// Request.Retried's error, or with a *ModelError.
	Complete(ctx context.Context, request Request) (*pb.Reply, error)
}

// Request asks a model for its next reply.
type Request struct {
	Instructions string
	// Tools is empty in a request for a summary.
	Tools []Tool
	// History only grows at its end between compactions and its turns never
	// change, so a Model may keep what it encoded and know a turn by its address.
	History []*pb.Turn
	// Image returns the file of an image in the history.
	Image func(*pb.Image) ([]byte, error)
	// Schema, if set, is the JSON Schema that an answer must fit. Misfit means that one has just failed to.
	Schema string
	Misfit bool
	// Reserve, if set, is called before each attempt, with the usage of the discarded attempt before it, if any.
	// It returns the output tokens that the budget leaves for the reply, or zero for no limit. An error ends the call.
	Reserve func(discarded *pb.Usage) (replyLimit int, err error)
	// LongWaits means that many minutes may pass before the next request, as a lead waits for sub-agents and people.
	LongWaits bool
	// Bulk lets the calls that somebody waits for go first.
	Bulk bool
	// Streamed, if set, is given each piece of the reply as it arrives.
	Streamed func(thinking, text string)
	// Retried is called before each wait for another attempt. An error ends the call.
	Retried func(*pb.Retried) error
	// Queued, if set, is called once the call has waited a while for its turn. An error ends the call.
	Queued func() error
	// Wanted, if set, ends a wait for a slot or for another attempt, but not an
	// attempt under way, which is paid for. It must end when the call's context does.
	Wanted context.Context
}

// SituationHeading starts the part of the instructions that differs between the runs of one agent.
const SituationHeading = "\n\n## Where you are\n\n"

// Images returns those that a turn shows to the model.
func Images(turn *pb.Turn) []*pb.Image {
	if result := turn.GetResult(); result != nil {
		return result.GetImages()
	}
	return turn.GetImages()
}

// Tool is a tool as a model sees it.
type Tool struct {
	Name        string
	Description string
	Schema      string
}

// What a ModelError may wrap, where the loop can do better than fail.
var (
	// ErrOverflow means that the request does not fit the context window.
	ErrOverflow = errors.New("the request exceeds the model's context window")
	// ErrTruncated means that the output limit cut every attempt short.
	ErrTruncated = errors.New("the model's output limit cut the reply short")
	// ErrUnusable means that the server answered, but never with a usable reply.
	ErrUnusable = errors.New("the model gave no usable reply")
	// ErrUnserved means that this process's own key, address or settings are at fault, so another may do better.
	ErrUnserved = errors.New("this process cannot reach the model")
)

// ModelError is a model call that was given up on.
type ModelError struct {
	// Kind is one of the errors above, or nil.
	Kind error
	// Message names the cause and what to change. It never holds a key.
	Message string
	// Usage is that of the last attempt; Request.Retried had the earlier ones.
	Usage *pb.Usage
	// Window is the context window, if an overflow error stated it.
	Window int
}

func (e *ModelError) Error() string { return e.Message }
func (e *ModelError) Unwrap() error { return e.Kind }
