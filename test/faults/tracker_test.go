//go:build faults && linux

package faults

import (
	"context"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// tracker is an MCP server whose one tool acts. It answers a while after it has, so that faults find calls in flight.
type tracker struct {
	url string

	mu    sync.Mutex
	filed map[string]int
}

func newTracker(t *testing.T, address string) *tracker {
	listener, err := net.Listen("tcp", address+":0")
	must(t, err)
	k, tools := &tracker{url: "http://" + listener.Addr().String(), filed: map[string]int{}}, mcp.NewServer(&mcp.Implementation{Name: "tracker"}, nil)
	type ticket struct {
		Title string `json:"title"`
	}
	mcp.AddTool(tools, &mcp.Tool{Name: "create"}, func(ctx context.Context, _ *mcp.CallToolRequest, given ticket) (*mcp.CallToolResult, ticket, error) {
		k.mu.Lock()
		k.filed[given.Title]++
		k.mu.Unlock()
		pause(ctx, 500*time.Millisecond)
		return nil, given, nil
	})
	server := &http.Server{Handler: mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil)}
	go func() { _ = server.Serve(listener) }() // until it is closed
	t.Cleanup(func() { server.Close() })
	return k
}

func (k *tracker) count(title string) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.filed[title]
}
