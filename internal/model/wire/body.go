package wire

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/loop"
	pb "github.com/errand/errand/proto/errand/v1"
)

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
}

// Payload returns the request's bytes. A hint follows the history this once.
func (b *Body) Payload(codec Codec, s Settings, request loop.Request, hint string) *Payload {
	if b.codec != codec || b.settings != s || !b.continues(request) {
		*b = Body{codec: codec, settings: s, parts: [][]byte{codec.Head(nil, s, request)}}
		b.opening = loop.Request{Instructions: request.Instructions, Tools: slices.Clone(request.Tools)}
	}
	for rest := request.History[len(b.turns):]; len(rest) > 0; rest = request.History[len(b.turns):] {
		if reply := rest[0].GetReply(); reply != nil {
			b.add(rest[:1], b.reply(b.start(rest[:1]), reply))
			continue
		}
		if next := slices.IndexFunc(rest, isReply); next >= 0 {
			rest = rest[:next]
		}
		b.add(rest, codec.Told(b.start(rest), s, Told{Turns: rest}))
	}
	var tail JSON
	if hint != "" {
		turns := []*pb.Turn{{Kind: &pb.Turn_User{User: hint}}}
		tail = codec.Told(b.start(turns), s, Told{Turns: turns, AfterTold: b.endsTold()})
	}
	return NewPayload(append(slices.Clip(b.parts), tail.Raw("]}"))...)
}

// continues reports whether the request only adds parts to the previous one.
func (b *Body) continues(request loop.Request) bool {
	known := len(b.turns)
	switch {
	case b.opening.Instructions != request.Instructions || !slices.EqualFunc(b.opening.Tools, request.Tools, sameTool):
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
}

func (b *Body) reply(j JSON, reply *pb.Reply) JSON {
	// An echo is a list of messages or items, of which the elements are wanted.
	echo := reply.GetEcho()
	if reply.GetOrigin() == b.settings.Origin && !b.settings.Quirks.Has(NoEcho) && len(echo) > 2 && echo[0] == '[' && echo[len(echo)-1] == ']' && Valid(string(echo)) {
		return append(j, echo[1:len(echo)-1]...)
	}
	return b.codec.Reply(j, b.settings, reply)
}

func isReply(turn *pb.Turn) bool { return turn.GetReply() != nil }

func sameTool(a, b loop.Tool) bool {
	return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Schema, b.Schema)
}
