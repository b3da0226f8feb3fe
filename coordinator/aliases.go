package coordinator

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
)

// The names of package client. A program that imports that package instead does not link the coordinator.
type (
	// Client is [client.Client].
	Client = client.Client
	// EventQuery is [client.EventQuery].
	EventQuery = client.EventQuery
)

// MaxPromptBytes is [client.MaxPromptBytes].
const MaxPromptBytes = client.MaxPromptBytes

// The errors of package client.
var (
	ErrInvalid    = client.ErrInvalid
	ErrNotFound   = client.ErrNotFound
	ErrRefused    = client.ErrRefused
	ErrNoToolhost = client.ErrNoToolhost
	ErrStoreFull  = client.ErrStoreFull
)

// Connect is [client.Connect].
func Connect(ctx context.Context, url string, options ...nats.Option) (*Client, error) {
	return client.Connect(ctx, url, options...)
}

// NewClient is [client.New].
func NewClient(b *bus.Bus) *Client { return client.New(b) }
