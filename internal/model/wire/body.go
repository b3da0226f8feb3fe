package wire

import (
	"bytes"
	"crypto/sha256"
	"hash"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/loop"
	pb "github.com/errand/errand/proto/errand/v1"
)

// markedParts are the latest and the one before it. A mark finds what is cached only 20 blocks
// back, so after a step of many calls it takes a second, where the previous request ended.
const markedParts = 2

// Body keeps a run's request in encoded parts, so that a step pays only for its new turns.
// Its zero value is ready for use.
type Body struct {
	codec    Codec
	settings Settings
	// opening is the request that the head was made from, without its history.
	opening loop.Request

	turns []*pb.Turn
	// parts are the head, then in turn what the model was told and what it replied.
	parts [][]byte
	// marked has the latest parts that told something once more, with a cache mark.
	marked []markedPart
	// digest is of all the parts, for a model that binds its thinking to them.
	digest hash.Hash
	ids    callIDs
	Images Shown
}

type markedPart struct {
	position int
	encoded  []byte
}

// Payload returns the request's bytes. A hint follows the history this once. It fails if an image cannot be had.
func (b *Body) Payload(codec Codec, s Settings, request loop.Request, hint string) (*Payload, error) {
	// A budget lowers the output limit at every step, which changes only the head.
	limitChanged := b.settings.MaxOutputTokens != s.MaxOutputTokens
	b.settings.MaxOutputTokens = s.MaxOutputTokens
	if b.codec != codec || b.settings != s || !b.continues(request) {
		*b = Body{codec: codec, settings: s, ids: newCallIDs(s.Quirks)}
		b.opening = loop.Request{Instructions: request.Instructions, Tools: slices.Clone(request.Tools)}
		b.add(nil, codec.Head(nil, s, request))
		if s.Quirks.Has(Claude) { // the effort, the output limit and the schema may change
			b.digest = sha256.New()
			b.digest.Write(codec.Head(nil, Settings{Model: s.Model}, request))
		}
	} else if limitChanged {
		b.parts[0] = codec.Head(nil, s, request)
	}
	for rest := request.History[len(b.turns):]; len(rest) > 0; rest = request.History[len(b.turns):] {
		if reply := rest[0].GetReply(); reply != nil {
			b.add(rest[:1], b.reply(b.start(rest[:1]), b.ids.ofReply(reply)))
			continue
		}
		if next := slices.IndexFunc(rest, isReply); next >= 0 {
			rest = rest[:next]
		}
		if err := b.tell(request, rest); err != nil {
			return nil, err
		}
	}
	var tail JSON
	if hint != "" {
		tail = codec.Input(b.start(nil), s, Input{Entries: []Entry{{Text: hint}}, AfterTold: b.endsTold()})
	}
	parts := append(slices.Clip(b.parts), tail.Raw("]}"))
	for _, part := range b.marked {
		parts[part.position] = part.encoded
	}
	return NewPayload(parts...), nil
}

// Binding returns what a reply to the latest payload is bound to, if the model binds its replies.
// After a compaction, a follow-up or a hint, it differs from what comes before that reply.
func (b *Body) Binding(hint string) []byte {
	if b.digest == nil {
		return nil
	}
	sum := sha256.Sum256(b.digest.Sum([]byte(hint)))
	return sum[:12]
}

// continues reports whether the request only adds parts to the previous one.
func (b *Body) continues(request loop.Request) bool {
	known := len(b.turns)
	switch {
	case b.opening.Instructions != request.Instructions || !slices.Equal(b.opening.Tools, request.Tools):
		return false
	case known > len(request.History) || !slices.Equal(b.turns, request.History[:known]):
		return false
	}
	return known == len(request.History) || !b.endsTold() || isReply(request.History[known])
}

func (b *Body) endsTold() bool { return len(b.turns) > 0 && !isReply(b.turns[len(b.turns)-1]) }

// start begins the part that will hold these turns.
func (b *Body) start(turns []*pb.Turn) JSON {
	const syntax = 96
	size := 0
	for _, turn := range turns {
		size += proto.Size(turn) + syntax
	}
	return make(JSON, 0, size+size/16).Separated(len(b.turns))
}

func (b *Body) add(turns []*pb.Turn, part JSON) {
	b.turns, b.parts = append(b.turns, turns...), append(b.parts, part)
	if b.digest != nil {
		b.digest.Write(part)
	}
}

func (b *Body) tell(request loop.Request, turns []*pb.Turn) error {
	entries := make([]Entry, len(turns))
	for i, turn := range turns {
		entry := &entries[i]
		if result := turn.GetResult(); result != nil {
			*entry = Entry{CallID: b.ids.ofResult(result), Text: result.GetOutput(), Failed: result.GetFailed()}
		} else {
			entry.Text = turn.GetUser()
		}
		for _, image := range loop.Images(turn) {
			if err := b.Images.show(entry, image, b.settings, request); err != nil {
				return err
			}
		}
	}
	if mark := MarkFor(b.settings, request); mark != "" {
		part := markedPart{len(b.parts), b.codec.Input(b.start(turns), b.settings, Input{Entries: entries, Mark: mark})}
		b.marked = append(b.marked[max(0, len(b.marked)+1-markedParts):], part)
	}
	b.add(turns, b.codec.Input(b.start(turns), b.settings, Input{Entries: entries}))
	return nil
}

func (b *Body) reply(j JSON, reply *pb.Reply) JSON {
	// An echo is a list of messages or items, of which the elements are wanted.
	echo := reply.GetEcho()
	holds := reply.GetOrigin() == b.settings.Origin && !b.settings.Quirks.Has(NoEcho) && (reply.BoundTo == nil || bytes.Equal(reply.GetBoundTo(), b.Binding("")))
	if holds && len(echo) > 2 && echo[0] == '[' && echo[len(echo)-1] == ']' && Valid(string(echo)) {
		return append(j, echo[1:len(echo)-1]...)
	}
	return b.codec.Reply(j, b.settings, reply)
}

func isReply(turn *pb.Turn) bool { return turn.GetReply() != nil }
