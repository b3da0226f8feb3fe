package model

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/singleflight"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/wire"
)

const (
	defaultWindow = 128_000
	largestWindow = 1 << 30

	discoveryTimeout = 3 * time.Second
	// loadTimeout is for Ollama to load a model, which the first call would wait for anyway.
	loadTimeout     = time.Minute
	maxListingBytes = 16 << 20
)

// window is a context window and the source of that figure. Zero tokens means unknown.
type window struct {
	tokens int
	source string
}

// discovery remembers what a server said of one model's window.
type discovery struct {
	asking singleflight.Group
	known  atomic.Pointer[window]
}

func (d *discovery) set(w window) { d.known.Store(&w) }

func (r *Registry) window(ctx context.Context, m *served, requested int, alias config.Model) (window, error) {
	if tokens := cmp.Or(max(requested, 0), r.options.ContextWindow); tokens > 0 {
		return window{tokens, "--context-window"}, nil
	}
	if alias.ContextWindow > 0 {
		return window{alias.ContextWindow, "the alias"}, nil
	}
	if m.window.known.Load() == nil && !m.endpoint.isOpenAI() { // OpenAI lists no windows
		select {
		case <-m.window.asking.DoChan("", func() (any, error) { m.discover(r.lifetime); return nil, nil }):
		case <-ctx.Done():
			return window{}, context.Cause(ctx)
		}
	}
	if known := m.window.known.Load(); known != nil && known.tokens > 0 {
		return *known, nil
	}
	if tokens := r.catalog().window(m.endpoint.url, m.id); tokens > 0 {
		return window{tokens, "the catalogue"}, nil
	}
	return window{defaultWindow, "the default"}, nil
}

// discover asks the server, unless that has been done. A server that is not up yet
// is asked again by the next run.
func (m *served) discover(ctx context.Context) {
	if m.window.known.Load() != nil {
		return
	}
	soon, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	list, f := m.fetch(soon, "models", nil)
	if f != nil && f.kind != fatal && soon.Err() == nil {
		return
	}
	entry := m.listed(list)
	if entry.Get("owned_by").Str == "llamacpp" {
		props, _ := m.fetch(soon, "../props", nil) // an older server does not say
		m.dropsTools.Store(props.Get("chat_template_caps.supports_tools").Type == gjson.False)
	}
	tokens := listedWindow(entry)
	if tokens == 0 && f == nil && strings.HasSuffix(m.endpoint.url.Path, "/v1") {
		tokens = m.nativeWindow(ctx, soon)
	}
	m.window.known.CompareAndSwap(nil, &window{int(min(max(tokens, 0), largestWindow)), "the server"})
}

// listed finds the model in a /models reply.
func (m *served) listed(list gjson.Result) gjson.Result {
	all := entries(list)
	if len(all) == 1 && all[0].Get("owned_by").Str == "llamacpp" {
		return all[0] // it answers to any name
	}
	return m.find(all, "id")
}

func entries(list gjson.Result) []gjson.Result {
	if list.IsArray() {
		return list.Array()
	}
	return list.Get("data").Array()
}

// find allows for Gemini's prefix, Ollama's implied tag and OpenRouter's routing suffixes.
func (m *served) find(entries []gjson.Result, field string) gjson.Result {
	bare, _, _ := strings.Cut(m.id, ":")
	for _, name := range []string{m.id, "models/" + m.id, m.id + ":latest", bare} {
		for _, entry := range entries {
			if entry.Get(field).Str == name {
				return entry
			}
		}
	}
	return gjson.Result{}
}

func listedWindow(entry gjson.Result) int64 {
	return cmp.Or(
		entry.Get("meta.n_ctx").Int(),         // llama.cpp
		entry.Get("max_model_len").Int(),      // vLLM
		entry.Get("context_length").Int(),     // OpenRouter
		entry.Get("context_window").Int(),     // Groq
		entry.Get("max_context_length").Int(), // Mistral
		entry.Get("max_input_tokens").Int(),   // Anthropic
	)
}

// nativeWindow asks the APIs that local servers have beside /v1. They tell what the
// model is loaded with, which is often far less than it could take. A server that
// lacks one of them refuses it, and that is the answer.
func (m *served) nativeWindow(ctx, soon context.Context) int64 {
	studio, _ := m.fetch(soon, "../api/v0/models", nil)
	if tokens := m.find(entries(studio), "id").Get("loaded_context_length").Int(); tokens > 0 {
		return tokens
	}
	ollama, _ := m.fetch(soon, "../api/ps", nil)
	if !ollama.Get("models").Exists() {
		return 0
	}
	if !m.find(ollama.Get("models").Array(), "name").Exists() {
		loading, cancel := context.WithTimeout(ctx, loadTimeout)
		defer cancel()
		// With no prompt, this only loads the model.
		m.fetch(loading, "../api/generate", wire.NewPayload(wire.JSON(`{"stream":false,"model":`).Str(m.id).Raw(`}`)))
		ollama, _ = m.fetch(loading, "../api/ps", nil)
	}
	return m.find(ollama.Get("models").Array(), "name").Get("context_length").Int()
}

// fetch gets a JSON document, by POST if there is a body. It is empty if the server sent something else.
func (m *served) fetch(ctx context.Context, path string, body *wire.Payload) (gjson.Result, *fault) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	response, err := m.endpoint.do(ctx, method, path, body)
	if err != nil {
		return gjson.Result{}, m.endpoint.unanswered(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return gjson.Result{}, m.refused(readRefusal(response), ^wire.Quirks(0))
	}
	document, err := io.ReadAll(io.LimitReader(response.Body, maxListingBytes))
	if err != nil {
		return gjson.Result{}, m.endpoint.unanswered(err)
	}
	if !wire.Valid(string(document)) {
		return gjson.Result{}, nil
	}
	return gjson.ParseBytes(document), nil
}
