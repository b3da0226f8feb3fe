// Package servers is the MCP client. It runs each server once for all agents, and makes tools of what it offers.
package servers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/version"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
)

const (
	// startTimeout leaves npx and uvx time for a download.
	startTimeout = time.Minute
	callTimeout  = 5 * time.Minute
	// retryAfter keeps a server that hangs from holding up every task.
	retryAfter = time.Minute
	// handshakeVersion is the latest that starts with a handshake. Later ones start with a
	// probe, which some servers leave unanswered, so they are tried only if this is refused.
	handshakeVersion = "2025-11-25"
	maxPages         = 100
)

// Entry is a server as the settings have it.
type Entry struct {
	config.Server
	Name string
	// Path is the file that names it. Own is set if that is the user's.
	Path string
	Own  bool
}

// Pool is the servers of one toolhost. It is safe for concurrent use.
type Pool struct {
	// Dir is where they run.
	Dir string
	// Environ is the toolhost's variables. Keys returns the names of those that no server gets.
	Environ []string
	Keys    func() []string
	// Tokens is the folder with what signing in has brought.
	Tokens string
	// AllowHosts, unless nil, returns the private hosts that a remote server may send errand to.
	AllowHosts func() []string

	mu      sync.Mutex
	servers map[string]*server
	closed  bool
}

// server is one that may or may not be running.
type server struct {
	pool  *Pool
	entry Entry
	// identity returns its digests.
	identity func() map[string]string
	// turn is held while it starts.
	turn     chan struct{}
	live     *connection
	failure  error
	failedAt time.Time
}

type connection struct {
	session  *mcp.ClientSession
	tools    []tools.Tool
	warnings []string
	// stop ends a local server's processes, and said returns its last words.
	stop  func()
	said  func() string
	ended chan struct{}
}

// server returns the one for an entry. One whose settings have changed is ended.
func (p *Pool) server(entry Entry) *server {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := entry.Path + "\x00" + entry.Name
	known := p.servers[key]
	if known != nil && fmt.Sprint(known.entry) == fmt.Sprint(entry) {
		return known
	}
	if known != nil {
		go known.close()
	}
	if p.servers == nil {
		p.servers = map[string]*server{}
	}
	made := &server{pool: p, entry: entry, turn: make(chan struct{}, 1)}
	made.identity, p.servers[key] = sync.OnceValue(made.digests), made
	return made
}

// Close ends every server.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	var closing sync.WaitGroup
	for _, s := range p.servers {
		closing.Go(s.close)
	}
	p.mu.Unlock()
	closing.Wait()
}

func (s *server) close() {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.live != nil {
		s.live.close()
	}
	s.live = nil
}

func (c *connection) close() {
	c.stop()
	_ = c.session.Close() // it has gone already, or is only being told
}

func (c *connection) alive() bool {
	select {
	case <-c.ended:
		return false
	default:
		return true
	}
}

// connect returns a live connection, and starts the server if it has none. Unless it insists, it does not repeat a recent failure.
func (s *server) connect(ctx context.Context, insist bool) (*connection, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s.pool.mu.Lock()
	closed := s.pool.closed
	s.pool.mu.Unlock()
	switch {
	case closed:
		return nil, errors.New("the toolhost is stopping")
	case s.live != nil && s.live.alive():
		return s.live, nil
	case s.live != nil:
		s.live.close()
	case !insist && s.failure != nil && time.Since(s.failedAt) < retryAfter:
		return nil, s.failure
	}
	limit := cmp.Or(s.entry.Timeout.Duration, startTimeout)
	starting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	s.live, s.failure = s.start(starting, handshakeVersion)
	if errors.Is(s.failure, errHandshake) && starting.Err() == nil {
		if live, err := s.start(starting, ""); err == nil {
			s.live, s.failure = live, nil
		}
	}
	if s.failure != nil && ctx.Err() == nil {
		s.failedAt = time.Now()
		if starting.Err() != nil {
			s.failure = fmt.Errorf("it did not answer within %s, its timeout under [mcp.%s]", limit, s.entry.Name)
		}
	}
	return s.live, s.failure
}

var errHandshake = errors.New("it did not start")

// newClient has no capabilities: the default would offer roots. A list that changes later is not followed, since a task's tools are frozen.
func newClient() *mcp.Client {
	return mcp.NewClient(&mcp.Implementation{Name: "errand", Version: version.String()}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
}

func (s *server) start(ctx context.Context, protocol string) (*connection, error) {
	c := &connection{ended: make(chan struct{}), stop: func() {}, said: func() string { return "" }}
	transport, err := s.transport(c)
	if err != nil {
		return nil, err
	}
	if c.session, err = newClient().Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: protocol}); err != nil {
		c.stop()
		return nil, fmt.Errorf("%w: %s", errHandshake, s.explain(c, err))
	}
	go func() { _ = c.session.Wait(); close(c.ended) }()
	var listed []*mcp.Tool
	asked := map[string]bool{}
	for cursor := ""; !asked[cursor] && len(asked) < maxPages; { // some servers send the same cursor for ever
		asked[cursor] = true
		page, err := c.session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			c.close()
			return nil, errors.New("it did not list its tools: " + s.explain(c, err))
		}
		listed, cursor = append(listed, page.Tools...), page.NextCursor
	}
	c.tools, c.warnings = s.convert(listed, c.session.InitializeResult().Instructions)
	return c, nil
}

// call makes one call. It is repeated only if the server says that it has lost the session, and so did not carry it out.
func (s *server) call(ctx context.Context, call *tools.Call, name, arguments string) (*pb.ToolResult, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.entry.Timeout.Duration, callTimeout))
	defer cancel()
	for repeated := false; ; repeated = true {
		c, err := s.connect(ctx, true)
		if err != nil {
			return nil, fmt.Errorf("server %s: %w", s.entry.Name, err)
		}
		result, err := c.session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(arguments)})
		if err == nil {
			return resultOf(ctx, call, result), nil
		}
		lost := errors.Is(err, mcp.ErrSessionMissing)
		refusal, refused := errors.AsType[*jsonrpc.Error](err)
		sound := refused && !lost && c.alive() // only this request failed, and other agents may be using the session
		if sound && refusal.Code != rejectedByTransport {
			return tool.Failure(errors.New(s.explain(c, err))), nil
		}
		if !sound && ctx.Err() == nil { // so that the next call starts afresh
			c.close()
			<-c.ended
		}
		if !lost || repeated {
			return nil, fmt.Errorf("server %s gave no result: %s", s.entry.Name, s.explain(c, err))
		}
	}
}

// rejectedByTransport is the SDK's own code for a request that got no answer.
const rejectedByTransport = -32005
