package model

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/openai/openai-go/v3/option"

	"github.com/errand/errand/internal/agent/loop"
	pb "github.com/errand/errand/proto/errand/v1"
)

// body keeps a session's request in encoded parts, so that a step pays only for its
// new turns. A part never changes: net/http may still be sending an earlier request.
type body struct {
	encoder encoder

	instructions string
	tools        []loop.Tool
	head         []byte

	turns   []*pb.Turn
	encoded [][]byte
}

// payload returns the request's bytes. A hint follows the history this once.
func (b *body) payload(request loop.Request, hint string) *payload {
	if b.head == nil || b.instructions != request.Instructions || !slices.EqualFunc(b.tools, request.Tools, sameTool) {
		b.instructions, b.tools = request.Instructions, slices.Clone(request.Tools)
		b.head = b.encoder.head(request)
	}
	kept := 0
	for kept < min(len(b.turns), len(request.History)) && b.turns[kept] == request.History[kept] {
		kept++
	}
	if kept < len(b.turns) {
		b.turns, b.encoded = slices.Clone(b.turns[:kept]), slices.Clone(b.encoded[:kept])
	}
	for _, turn := range request.History[kept:] {
		b.encoded = append(b.encoded, b.encoder.turn(b.last(), turn))
		b.turns = append(b.turns, turn)
	}
	var tail []byte
	if hint != "" {
		tail = b.encoder.turn(b.last(), &pb.Turn{Kind: &pb.Turn_User{User: hint}})
	}
	return &payload{head: b.head, turns: b.encoded, tail: append(tail, "]}"...)}
}

func (b *body) last() *pb.Turn {
	if len(b.turns) == 0 {
		return nil
	}
	return b.turns[len(b.turns)-1]
}

func sameTool(a, b loop.Tool) bool {
	return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Schema, b.Schema)
}

// payload reads as its parts joined, without joining them.
type payload struct {
	head  []byte
	turns [][]byte
	tail  []byte
}

func (p *payload) size() int {
	size := len(p.head) + len(p.tail)
	for _, turn := range p.turns {
		size += len(turn)
	}
	return size
}

func (p *payload) Read(buffer []byte) (n int, err error) {
	for n < len(buffer) {
		switch {
		case len(p.head) > 0:
			copied := copy(buffer[n:], p.head)
			p.head, n = p.head[copied:], n+copied
		case len(p.turns) > 0:
			p.head, p.turns = p.turns[0], p.turns[1:]
		case len(p.tail) > 0:
			p.head, p.tail = p.tail, nil
		default:
			return n, io.EOF
		}
	}
	return n, nil
}

// attach is middleware, since the SDK can give a length and a replay to a single slice only.
func (p *payload) attach(request *http.Request, next option.MiddlewareNext) (*http.Response, error) {
	open := func() io.ReadCloser {
		unread := *p
		return io.NopCloser(&unread)
	}
	request.Header.Set("Content-Type", "application/json")
	request.ContentLength = int64(p.size())
	request.Body = open()
	request.GetBody = func() (io.ReadCloser, error) { return open(), nil }
	return next(request)
}
