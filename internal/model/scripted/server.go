// Package scripted is an OpenAI-compatible model that follows a script. It is as
// strict about history as a real provider, and serves the tests and the demo.
package scripted

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// Model is the one id that the server lists. It answers to any.
const Model = "scripted"

// Server serves /v1/chat/completions, /v1/responses and /v1/models. It reports a
// quarter of a request's bytes as input tokens, and 20 output tokens.
type Server struct {
	script Script

	mu       sync.Mutex
	requests []*Request
	faults   []string
}

// New returns a server that replies as the script says.
func New(script Script) *Server { return &Server{script: script} }

// Requests returns every request for a reply so far, refused ones included.
func (s *Server) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Faults says what was wrong with each request that was refused as malformed.
func (s *Server) Faults() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.faults)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.Method + " " + r.URL.Path {
	case "POST /v1/chat/completions":
		s.complete(w, r, Chat, chatEvents)
	case "POST /v1/responses":
		s.complete(w, r, Responses, responseEvents)
	case "POST /v1/messages":
		s.complete(w, r, Messages, messageEvents)
	case "GET /v1/models":
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, encode(object{"object": "list", "data": []object{{"id": Model, "object": "model"}}}))
	default:
		sendRaw(w, Refuse(http.StatusNotFound, "not_found", "not found"))
	}
}

func (s *Server) complete(w http.ResponseWriter, r *http.Request, api string, events func(*Request, Reply) []string) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the caller hung up
	}
	request := parse(api, cmp.Or(r.Header.Get("X-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")), body)
	if fault := s.record(request); fault != nil {
		sendRaw(w, Refuse(http.StatusBadRequest, "invalid_value", fault.Error()))
		return
	}
	reply := s.script(r.Context(), request)
	if reply.Status != 0 || reply.Raw != "" {
		sendRaw(w, reply)
		return
	}
	reply.Calls = numbered(reply.Calls, request.Step())
	w.Header().Set("Content-Type", "text/event-stream")
	maps.Copy(w.Header(), reply.Header)
	for _, event := range events(request, reply) {
		io.WriteString(w, event)
		if reply.Pace > 0 && !pause(w, r, reply.Pace) {
			return
		}
	}
}

func (s *Server) record(request *Request) error {
	fault := request.check()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
	if fault != nil {
		s.faults = append(s.faults, fault.Error())
	}
	return fault
}

func numbered(calls []ToolCall, step int) []ToolCall {
	calls = slices.Clone(calls)
	for i := range calls {
		calls[i].ID = cmp.Or(calls[i].ID, fmt.Sprintf(callID, step, i))
	}
	return calls
}

// pause sends what is buffered, waits, and reports whether the caller is still there.
func pause(w http.ResponseWriter, r *http.Request, pace time.Duration) bool {
	if http.NewResponseController(w).Flush() != nil {
		return false
	}
	select {
	case <-time.After(pace):
		return true
	case <-r.Context().Done():
		return false
	}
}

func sendRaw(w http.ResponseWriter, reply Reply) {
	status := cmp.Or(reply.Status, http.StatusOK)
	w.Header().Set("Content-Type", "application/json")
	if status == http.StatusOK {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(status)
	io.WriteString(w, reply.Raw)
}
