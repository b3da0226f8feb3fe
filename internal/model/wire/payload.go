package wire

import (
	"io"
	"net/http"

	"github.com/openai/openai-go/v3/option"
)

// Payload is a request's bytes. It reads as its parts joined, without joining them.
type Payload struct {
	parts [][]byte
	// reading is what is left of the part being read.
	reading []byte
}

// NewPayload keeps the parts, which must not change: net/http may still be sending them after its call has returned.
func NewPayload(parts ...[]byte) *Payload { return &Payload{parts: parts} }

// Size is the number of bytes left to read.
func (p *Payload) Size() int {
	size := len(p.reading)
	for _, part := range p.parts {
		size += len(part)
	}
	return size
}

func (p *Payload) Read(buffer []byte) (n int, err error) {
	for n < len(buffer) {
		switch {
		case len(p.reading) > 0:
			copied := copy(buffer[n:], p.reading)
			p.reading, n = p.reading[copied:], n+copied
		case len(p.parts) > 0:
			p.reading, p.parts = p.parts[0], p.parts[1:]
		default:
			return n, io.EOF
		}
	}
	return n, nil
}

// Attach is middleware, since the SDK can give a length and a replay to a single slice only.
func (p *Payload) Attach(request *http.Request, next option.MiddlewareNext) (*http.Response, error) {
	open := func() io.ReadCloser {
		unread := *p
		return io.NopCloser(&unread)
	}
	request.Header.Set("Content-Type", "application/json")
	request.ContentLength = int64(p.Size())
	request.Body = open()
	request.GetBody = func() (io.ReadCloser, error) { return open(), nil }
	return next(request)
}
