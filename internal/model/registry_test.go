package model

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

func chosen(t *testing.T, registry *Registry, request *pb.ModelRequest) *pb.ModelChosen {
	t.Helper()
	session, err := registry.Open(t.Context(), request)
	if err != nil {
		t.Error(err)
		return nil
	}
	return session.Chosen()
}

// documents serves a fixed body at each path, and 404 elsewhere.
type documents map[string]string

func (d documents) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if body, ok := d[r.URL.Path]; ok {
		io.WriteString(w, body)
	} else {
		http.NotFound(w, r)
	}
}

func TestBadConfigurationIsNamed(t *testing.T) {
	endpoint := func(e config.Endpoint) *config.File {
		return &config.File{Endpoints: map[string]config.Endpoint{"e": e}}
	}
	alias := func(m config.Model) *config.File { return &config.File{Models: map[string]config.Model{"m": m}} }
	for want, options := range map[string]Options{
		"OPENAI_BASE_URL: the base URL must":    {BaseURL: "localhost:11434"},
		"[endpoints.e]: the base URL must":      {Config: endpoint(config.Endpoint{})},
		`[endpoints.e]: api is "rest"`:          {Config: endpoint(config.Endpoint{BaseURL: unusedURL, API: "rest"})},
		"not the key itself":                    {Config: endpoint(config.Endpoint{BaseURL: unusedURL, APIKeyEnv: testKey})},
		"max_concurrency cannot":                {Config: endpoint(config.Endpoint{BaseURL: unusedURL, MaxConcurrency: -1})},
		"[models.m]: there is no [endpoints.x]": {Config: alias(config.Model{Endpoint: "x"})},
		"both input_price and output_price":     {Config: alias(config.Model{InputPrice: new(1.0)})},
		"price cannot be negative":              {Config: alias(config.Model{InputPrice: new(-1.0), OutputPrice: new(1.0)})},
		"cannot be negative":                    {ContextWindow: -1},
	} {
		_, err := NewRegistry(options)
		contains(t, fmt.Sprint(err), want)
		lacks(t, fmt.Sprint(err), testKey)
	}
}

func TestCheck(t *testing.T) {
	file := &config.File{
		Endpoints: map[string]config.Endpoint{"keyed": {BaseURL: unusedURL, APIKeyEnv: "OTHER_KEY"}, "open": {BaseURL: unusedURL}},
		Models:    map[string]config.Model{"keyed": {Endpoint: "keyed"}, "open": {Endpoint: "open"}},
	}
	openAI := newRegistry(t, Options{Config: file})
	equal(t, "no model", openAI.Check(""), ErrNoModel)
	contains(t, fmt.Sprint(openAI.Check("gpt")), "Set OPENAI_API_KEY")
	contains(t, fmt.Sprint(openAI.Check("keyed")), "Set OTHER_KEY")
	equal(t, "an endpoint with no key", openAI.Check("open"), nil)
	equal(t, "OpenAI's API", codecFor(openAI.model(config.Model{ID: "gpt"}).quirks()).API(), config.APIResponses)
	equal(t, "a local server", newRegistry(t, Options{BaseURL: unusedURL}).Check("any"), nil)
	contains(t, fmt.Sprint(newRegistry(t, Options{BaseURL: unusedURL, APIKey: "a\nb"}).Check("any")), "line break")
}

func TestAKeyGoesToItsOwnEndpointOnly(t *testing.T) {
	for _, name := range []string{"OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"} {
		t.Setenv(name, "leaked")
	}
	headers := make(chan string, 1)
	server := scripted.New(inTurn(scripted.Say("Hi.")))
	url := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		headers <- fmt.Sprint(r.URL, r.Header)
		server.ServeHTTP(w, r)
	}))
	options := Options{BaseURL: url, APIKey: testKey + "\r\n", ContextWindow: 1000, Config: &config.File{
		Endpoints: map[string]config.Endpoint{"open": {BaseURL: url + "/?api-version=1"}},
		Models:    map[string]config.Model{"open": {Endpoint: "open"}},
	}}

	options.Default = "any"
	open(t, newRegistry(t, options)).step()
	contains(t, <-headers, "[Bearer "+testKey+"]")

	options.Default = "open"
	open(t, newRegistry(t, options)).step()
	sent := <-headers
	contains(t, sent, "/v1/chat/completions?api-version=1")
	lacks(t, sent, "Authorization")
	lacks(t, sent, "leaked")
}

func TestWhichModelAndWindowARequestMeans(t *testing.T) {
	url := listen(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("needless request for %s", r.URL) }))
	file := &config.File{Model: "usual", Models: map[string]config.Model{
		"usual": {ContextWindow: 1000},
		"small": {ID: "small-1", ContextWindow: 2000},
	}}
	for want, c := range map[string]struct {
		flag    int
		request *pb.ModelRequest
	}{
		"usual 1000":   {0, &pb.ModelRequest{Hint: "sonnet"}},
		"small-1 2000": {0, &pb.ModelRequest{Name: "usual", Hint: "small"}},
		"small-1 3000": {3000, &pb.ModelRequest{Name: "small"}},
		"plain 4000":   {3000, &pb.ModelRequest{Name: "plain", ContextWindow: 4000}},
	} {
		registry := newRegistry(t, Options{Config: file, BaseURL: url, ContextWindow: c.flag})
		registry.catalog = func() catalog { t.Error("the catalogue was read"); return nil }
		got := chosen(t, registry, c.request)
		equal(t, "model and window", fmt.Sprint(got.GetId(), " ", got.GetContextWindow()), want)
	}
}

func TestWindowsAreDiscovered(t *testing.T) {
	const bare = `{"data":[{"id":"other","max_model_len":1},{"id":"m"}]}`
	for name, c := range map[string]struct {
		server documents
		want   int32
	}{
		"llama.cpp":  {documents{"/v1/models": `{"data":[{"id":"x.gguf","owned_by":"llamacpp","meta":{"n_ctx":2048,"n_ctx_train":9}}]}`}, 2048},
		"vLLM":       {documents{"/v1/models": `{"data":[{"id":"m","max_model_len":8192}]}`}, 8192},
		"OpenRouter": {documents{"/v1/models": `{"data":[{"id":"m","context_length":200000}]}`}, 200_000},
		"LM Studio":  {documents{"/v1/models": bare, "/api/v0/models": `{"data":[{"id":"m","max_context_length":9,"loaded_context_length":4096}]}`}, 4096},
		"Ollama":     {documents{"/v1/models": bare, "/api/ps": `{"models":[{"name":"m:latest","context_length":16384}]}`}, 16_384},
		"not stated": {documents{"/v1/models": bare}, defaultWindow},
		"no list":    {documents{}, defaultWindow},
	} {
		registry := newRegistry(t, Options{Default: "m", BaseURL: listen(t, c.server)})
		equal(t, name, chosen(t, registry, nil).GetContextWindow(), c.want)
	}
}

func TestOllamaIsAskedToLoadTheModel(t *testing.T) {
	var loaded atomic.Bool
	url := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server := documents{"/v1/models": `{"data":[]}`, "/api/ps": `{"models":[]}`, "/api/generate": "{}"}
		if body, _ := io.ReadAll(r.Body); r.URL.Path == "/api/generate" {
			loaded.Store(string(body) == `{"stream":false,"model":"m:8b"}`)
		}
		if loaded.Load() {
			server["/api/ps"] = `{"models":[{"name":"m:8b","context_length":4096}]}`
		}
		server.ServeHTTP(w, r)
	}))
	equal(t, "window", chosen(t, newRegistry(t, Options{Default: "m:8b", BaseURL: url}), nil).GetContextWindow(), 4096)
}

func TestATemplateWithoutToolsIsNamed(t *testing.T) {
	for props, warns := range map[string]bool{
		`{"chat_template_caps":{"supports_tools":false}}`: true, `{"chat_template_caps":{"supports_tools":true}}`: false, `{}`: false,
	} {
		server := documents{"/v1/models": `{"data":[{"id":"a.gguf","owned_by":"llamacpp","meta":{"n_ctx":8192}}]}`, "/props": props}
		session := open(t, newRegistry(t, Options{Default: "m", BaseURL: listen(t, server)})).session
		equal(t, props, session.Warning() != "", warns)
	}
}

func TestTheServerIsAskedUntilItHasAnsweredOnce(t *testing.T) {
	var asked atomic.Int32
	registry := newRegistry(t, Options{Default: "m", BaseURL: listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		io.WriteString(w, `{"data":[{"id":"m","max_model_len":8192}]}`)
	}))})
	equal(t, "window while it starts", chosen(t, registry, nil).GetContextWindow(), defaultWindow)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { equal(t, "window", chosen(t, registry, nil).GetContextWindow(), 8192) })
	}
	wg.Wait()
	equal(t, "requests", asked.Load(), 2)
}

func TestAnOverflowTeachesLaterRunsTheWindow(t *testing.T) {
	server := scripted.New(inTurn(scripted.Refuse(400, "", "The maximum context length is 4,096 tokens.")))
	registry := newRegistry(t, Options{Default: "m", BaseURL: listen(t, server)})
	equal(t, "stated window", open(t, registry).fail().Window, 4096)
	equal(t, "window", chosen(t, registry, nil).GetContextWindow(), 4096)
}

func TestTheCataloguesPricesHoldAtTheProviderOnly(t *testing.T) {
	priceAt := func(baseURL, id string) *price {
		registry := newRegistry(t, Options{BaseURL: baseURL})
		return registry.price(registry.endpoints[""], config.Model{ID: id})
	}
	// The catalogue has these models' cached prices in different fields.
	for _, id := range []string{"gpt-5.4", "gpt-5.6-sol", "gpt-6.2-sol", "o4-mini"} {
		if p := priceAt("", id); p == nil || p.cacheRead <= 0 || p.cacheRead >= p.input || p.input >= p.output {
			t.Errorf("%s costs %+v", id, p)
		}
	}
	equal(t, "an unknown model", priceAt("", "unheard-of"), nil)
	equal(t, "a gateway", priceAt("https://gateway.example/v1", "gpt-5.4"), nil)

	session := open(t, newRegistry(t, Options{Default: "gpt-5.4", BaseURL: listen(t, documents{})})).session
	equal(t, "a local server", session.price, nil)
	if session.window <= defaultWindow {
		t.Errorf("the window is %d, not the catalogue's", session.window)
	}
}

func TestProbe(t *testing.T) {
	probe := func(handler http.Handler, name string) (string, error) {
		return newRegistry(t, Options{BaseURL: listen(t, handler), APIKey: testKey}).Probe(t.Context(), name)
	}
	server := documents{"/v1/models": `{"data":[{"id":"models/m","context_length":8192}]}`}
	detail, err := probe(server, "m")
	equal(t, "error", err, nil)
	contains(t, detail, "chat API", "OPENAI_API_KEY", "8192, from the server")

	detail, err = probe(server, "typo")
	equal(t, "not listed", errors.Is(err, ErrNotListed), true)
	contains(t, fmt.Sprint(detail, err), "from the default", "it has models/m")

	_, err = probe(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, testKey, http.StatusUnauthorized) }), "m")
	contains(t, fmt.Sprint(err), "Check the key in OPENAI_API_KEY")
	lacks(t, fmt.Sprint(err), testKey)

	_, err = probe(http.NotFoundHandler(), "m")
	equal(t, "a server with no list", errors.Is(err, ErrNotListed), true)

	_, err = probe(documents{"/v1/models": "<html>"}, "m")
	contains(t, fmt.Sprint(err), "OPENAI_BASE_URL")
}
