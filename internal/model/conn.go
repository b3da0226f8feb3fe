package model

import (
	"context"
	"io"
	"net"
	"sync"
)

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return sender{conn}, nil
}

// sender is a connection that sends a body through a buffer that is used again.
// net/http's own is new for each request, and would be a fifth of all that a step allocates.
type sender struct{ net.Conn }

type sendBuffer [128 << 10]byte

var sendBuffers = sync.Pool{New: func() any { return new(sendBuffer) }}

func (s sender) ReadFrom(body io.Reader) (int64, error) {
	buffer := sendBuffers.Get().(*sendBuffer)
	defer sendBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{s.Conn}, body, buffer[:])
}
