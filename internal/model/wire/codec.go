// Package wire is what the codecs of all model APIs share: the form of a codec,
// a request that grows step by step, and the reading of an event stream.
package wire

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/agent/loop"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Codec speaks one API. A request is its head, then the messages with commas between them, then "]}".
type Codec interface {
	// API is the name by which the configuration chooses the codec.
	API() string
	// Path is where requests go, below the base URL.
	Path() string
	// Head writes a request up to its first message.
	Head(j JSON, s Settings, request loop.Request) JSON
	// Reply writes a reply from its text and its calls.
	Reply(j JSON, s Settings, reply *pb.Reply) JSON
	// Input writes what a model is told between two of its replies.
	Input(j JSON, s Settings, told Input) JSON
	// Decoder starts on the stream of one reply.
	Decoder(streamed StreamFunc) Decoder
}

// Settings are the parts of a request that do not come from the run.
type Settings struct {
	Model string
	// MaxOutputTokens and ReasoningEffort are left to the server where they are zero.
	MaxOutputTokens int
	ReasoningEffort string
	Quirks          Quirks
	// Origin is that of the replies which this model gave.
	Origin string
	// OmittedImages is how many of the oldest are left out.
	OmittedImages int
	// Schema is one that the server is to hold the answer to.
	Schema string
	// LongCache asks Claude to keep its cache for an hour.
	LongCache bool
}

// Input is what comes between two replies: the results of the first one's calls, then any user messages.
type Input struct {
	Entries []Entry
	// AfterTold means that no reply comes between these entries and earlier ones.
	AfterTold bool
	// Mark asks for the request to be cached up to the end of these.
	Mark CacheMark
}

// MarkAt returns the mark for one of so many entries. Only the last has one.
func (in Input) MarkAt(position, count int) CacheMark {
	if position < count-1 {
		return ""
	}
	return in.Mark
}

// Entry is a call's result or, with no CallID, a user message.
type Entry struct {
	CallID, Text string
	Failed       bool
	Images       []Image
}

// FilledText is the text for a block, which Claude refuses if it is blank.
func (e Entry) FilledText() string {
	if strings.TrimSpace(e.Text) == "" {
		return "[Nothing.]"
	}
	return e.Text
}

// Image is the file of one.
type Image struct {
	MediaType string
	Content   []byte
}

// Decoder folds one API's events into an Assembly.
type Decoder interface {
	// Add takes an event and reports whether more are wanted.
	Add(event gjson.Result) bool
	// Size is how much of the events so far the decoder keeps.
	Size() Size
	// Result makes ids for the calls that lack one.
	Result(newID func() string) Assembly
}

// StreamFunc is given each piece of a reply as it arrives.
type StreamFunc func(thinking, text string)
