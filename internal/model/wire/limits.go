package wire

import "fmt"

// The limits of one reply. Each is well above what any model's output limit allows.
const (
	// MaxReplyBytes bounds its text, thinking and arguments together: about a million tokens.
	MaxReplyBytes = 4 << 20
	// MaxParts bounds its calls and blocks.
	MaxParts = 2000
	// MaxDepth bounds how deeply an event, or a call's arguments, may nest.
	MaxDepth = 100
	// maxEventBytes lets one event repeat the whole reply, with its escapes.
	maxEventBytes = 4 * MaxReplyBytes
	// maxStreamBytes allows for some 300 bytes around each token.
	maxStreamBytes = 256 << 20
)

// LimitError is a reply that passed one of the limits.
type LimitError string

func (e LimitError) Error() string { return string(e) }

var (
	errLongReply  = LimitError(fmt.Sprintf("the reply is longer than the limit of %d MiB", MaxReplyBytes>>20))
	errManyParts  = LimitError(fmt.Sprintf("the reply has more than the limit of %d calls and blocks", MaxParts))
	errDeepEvent  = LimitError(fmt.Sprintf("the reply nests deeper than the limit of %d levels", MaxDepth))
	errLongEvent  = LimitError(fmt.Sprintf("one event of the reply is longer than the limit of %d MiB", maxEventBytes>>20))
	errLongStream = LimitError(fmt.Sprintf("the stream is longer than the limit of %d MiB", maxStreamBytes>>20))
)

// Size is how large a reply has grown.
type Size struct{ Bytes, Parts int }

func (s Size) check() error {
	switch {
	case s.Bytes > MaxReplyBytes:
		return errLongReply
	case s.Parts > MaxParts:
		return errManyParts
	}
	return nil
}
