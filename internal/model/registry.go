// Package model speaks to servers of models, over Chat Completions, Responses and
// Messages. A reply counts only on positive evidence that it is whole; anything
// else is retried, and then fails with its cause named.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	defaultIdleTimeout = 5 * time.Minute
	defaultConcurrency = 64
)

// The models that somebody with a key and no choice yet is offered.
const (
	SuggestedOfOpenAI    = "gpt-5.6-terra"
	SuggestedOfAnthropic = "claude-sonnet-5-5"
)

// ErrNoModel means that neither the request nor the settings name a model.
var ErrNoModel = errors.New(`no model is set. Pass --model, or set it once:

  OpenAI     export OPENAI_API_KEY=sk-... ERRAND_MODEL=` + SuggestedOfOpenAI + `
  Anthropic  export ANTHROPIC_API_KEY=sk-ant-... ERRAND_MODEL=` + SuggestedOfAnthropic + `
  Ollama     export OPENAI_BASE_URL=http://localhost:11434/v1 ERRAND_MODEL=qwen3-coder
  llama.cpp  export OPENAI_BASE_URL=http://localhost:8080/v1 ERRAND_MODEL=local`)

// Options configures a Registry.
type Options struct {
	// Config holds the named endpoints and the aliases. It may be nil.
	Config *config.File
	// Reload, if set, returns the configuration as it is now. Each run goes by that.
	Reload func() (*config.File, error)
	// Default is the model of a request that names none. Empty means Config's.
	Default string
	// BaseURL and APIKey make the default endpoint. An empty URL means OpenAI.
	BaseURL, APIKey string
	// Getenv looks up the keys of named endpoints, and Anthropic's variables. Nil finds none.
	Getenv func(string) string
	// Blank names the variables of addresses that are set but empty.
	Blank []string
	// ContextWindow, if set, applies to every request that states none.
	ContextWindow int
	// IdleTimeout is how long a model may send nothing. Zero means five minutes.
	IdleTimeout time.Duration
	// Concurrency is how many agents the process can run at once, and so the bound
	// of an endpoint that sets none. Zero means 64.
	Concurrency int
	Retry       Retry
}

// Registry holds a process's endpoints and what it has learnt of their models.
// It is safe for concurrent use.
type Registry struct {
	options Options
	// endpoints is keyed by name; the default endpoint's is empty.
	endpoints map[string]*endpoint
	catalog   func() catalog

	// Discovery outlives the run that began it, so it ends with the registry.
	lifetime context.Context
	end      context.CancelFunc

	mu     sync.Mutex
	served map[servedKey]*served
	// reloaded takes this one's place once the configuration has changed.
	reloaded *Registry
}

type servedKey struct{ endpoint, id string }

// NewRegistry validates the options. It does no I/O.
func NewRegistry(options Options) (*Registry, error) {
	if options.ContextWindow < 0 || options.IdleTimeout < 0 || options.Concurrency < 0 {
		return nil, errors.New("--context-window, --idle-timeout and --concurrency cannot be negative")
	}
	options.Config = cmp.Or(options.Config, &config.File{})
	options.IdleTimeout = cmp.Or(options.IdleTimeout, defaultIdleTimeout)
	options.Concurrency = cmp.Or(options.Concurrency, defaultConcurrency)
	options.Retry = options.Retry.withDefaults()
	if options.Getenv == nil {
		options.Getenv = func(string) string { return "" }
	}

	endpoints, err := newEndpoints(options)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(options.Config.Models)) {
		if err := validateAlias(options.Config.Models[name], endpoints); err != nil {
			return nil, fmt.Errorf("[models.%s]: %w", name, err)
		}
	}
	r := &Registry{options: options, endpoints: endpoints, catalog: sync.OnceValue(loadCatalog), served: map[servedKey]*served{}}
	r.lifetime, r.end = context.WithCancel(context.Background())
	return r, nil
}

func validateAlias(alias config.Model, endpoints map[string]*endpoint) error {
	prices := []*float64{alias.InputPrice, alias.OutputPrice, alias.CachedInputPrice, alias.CacheWritePrice}
	switch {
	case endpoints[alias.Endpoint] == nil:
		return fmt.Errorf("there is no [endpoints.%s]", alias.Endpoint)
	case alias.ContextWindow < 0 || alias.MaxOutputTokens < 0:
		return errors.New("context_window and max_output_tokens cannot be negative")
	case slices.ContainsFunc(prices, func(p *float64) bool { return p != nil && !(*p >= 0) }):
		return errors.New("a price cannot be negative")
	case cmp.Or(prices...) != nil && (alias.InputPrice == nil || alias.OutputPrice == nil):
		return errors.New("set both input_price and output_price, or no price")
	}
	return nil
}

// HasAlias reports whether the configuration has a [models] entry of that name.
func (r *Registry) HasAlias(name string) bool {
	_, ok := r.current().options.Config.Models[name]
	return ok
}

// Check says, with no I/O, why the model cannot be used: ErrNoModel, or a missing
// key. An empty name means the default model.
func (r *Registry) Check(name string) error {
	_, err := r.current().resolve(name)
	return err
}

// CheckPrice says, with no I/O, why a budget in dollars cannot be kept with the model.
func (r *Registry) CheckPrice(name string) error {
	r = r.current()
	alias, _ := r.resolve(name) // a missing key is for Check to report
	if alias.ID != "" && r.price(r.endpoints[alias.Endpoint], alias) == nil {
		return NoPrice(cmp.Or(name, r.options.Default, r.options.Config.Model))
	}
	return nil
}

// NoPrice is the error of a budget in dollars for a model whose price is unknown.
func NoPrice(name string) error {
	return fmt.Errorf("--max-cost needs a price for %s: set input_price and output_price under [models.%q] in the configuration file", name, name)
}

// resolve gives the settings that a name stands for, with the id filled in.
func (r *Registry) resolve(name string) (config.Model, error) {
	name = cmp.Or(name, r.options.Default, r.options.Config.Model)
	if name == "" {
		return config.Model{}, ErrNoModel
	}
	alias := r.options.Config.Models[name]
	alias.ID = cmp.Or(alias.ID, name)
	if alias.Endpoint == "" && strings.HasPrefix(alias.ID, "claude-") && r.endpoints[claudeEndpoint] != nil {
		alias.Endpoint = claudeEndpoint
	}
	return alias, r.endpoints[alias.Endpoint].checkKey()
}

// Open starts one run's session. It may ask the server for the context window.
func (r *Registry) Open(ctx context.Context, request *pb.ModelRequest) (*Session, error) {
	r = r.current()
	name := request.GetName()
	if r.HasAlias(request.GetHint()) {
		name = request.GetHint()
	}
	alias, err := r.resolve(name)
	if err != nil {
		return nil, err
	}
	alias.ReasoningEffort = cmp.Or(request.GetReasoningEffort(), alias.ReasoningEffort)
	model := r.model(alias)
	window, err := r.window(ctx, model, int(request.GetContextWindow()), alias)
	if err != nil {
		return nil, err
	}
	return &Session{
		model:       model,
		alias:       alias,
		window:      window.tokens,
		price:       r.price(model.endpoint, alias),
		idleTimeout: cmp.Or(max(request.GetIdleTimeout().AsDuration(), 0), r.options.IdleTimeout),
		retry:       r.options.Retry,
	}, nil
}

func (r *Registry) model(alias config.Model) *served {
	key := servedKey{alias.Endpoint, alias.ID}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.served[key] == nil {
		r.served[key] = newServed(r.endpoints[alias.Endpoint], alias.ID)
	}
	return r.served[key]
}

// Close ends discovery and drops idle connections. Calls in flight end with their contexts.
func (r *Registry) Close() {
	r.end()
	for _, e := range r.current().endpoints {
		e.transport.CloseIdleConnections()
	}
}
