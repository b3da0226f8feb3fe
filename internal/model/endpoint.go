package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/messages"
	"github.com/errand/errand/internal/model/wire"
)

const (
	openAIHost     = "api.openai.com"
	anthropicHost  = "api.anthropic.com"
	connectTimeout = 10 * time.Second
)

// endpoint is one server, with its key, its connections and its bound on calls.
type endpoint struct {
	// name is empty for an endpoint that variables make, whose address urlEnv then holds.
	name, urlEnv string
	// url has no credentials and no query, so it can be shown.
	url    *url.URL
	key    string
	keyEnv string
	// headerValues may be keys too.
	headerValues []string
	// api is empty unless the user chose one.
	api string

	// options make the SDK's client. As a field, that would link the types of all its services: 2 MB.
	options   []option.RequestOption
	transport *http.Transport
	limiter   *limiter
	// answered tells a server that is down from a wrong address.
	answered atomic.Bool
	// served is the latest progress of any call.
	served atomic.Pointer[progress]
}

func newEndpoint(name string, settings config.Endpoint, key string, concurrency int) (*endpoint, error) {
	base, err := url.Parse(strings.TrimSpace(settings.BaseURL))
	// Neither the URL nor the variable's name is quoted: a key may have been pasted there.
	switch {
	case err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https"):
		return nil, errors.New("the base URL must start with http:// or https://, as in http://localhost:11434/v1")
	case strings.ContainsFunc(settings.APIKeyEnv, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }):
		return nil, errors.New("api_key_env takes the name of an environment variable, not the key itself")
	case settings.API != "" && !slices.Contains(config.APIs, settings.API):
		return nil, fmt.Errorf("api is %q; it must be one of %q", settings.API, config.APIs)
	case settings.MaxConcurrency < 0:
		return nil, errors.New("max_concurrency cannot be negative")
	}
	if settings.API == "" && strings.EqualFold(base.Hostname(), anthropicHost) {
		settings.API = config.APIAnthropic
	}
	base.Path = strings.TrimRight(base.Path, "/")
	if settings.API == config.APIAnthropic { // its own SDKs take the address without
		base.Path = strings.TrimSuffix(base.Path, "/v1") + "/v1"
	}
	bound := cmp.Or(settings.MaxConcurrency, concurrency)
	e := &endpoint{
		name:      name,
		url:       &url.URL{Scheme: base.Scheme, Host: strings.ToLower(base.Host), Path: base.Path},
		key:       strings.TrimSpace(key),
		keyEnv:    settings.APIKeyEnv,
		api:       settings.API,
		transport: newTransport(bound),
		limiter:   newLimiter(bound),
	}
	e.options = e.clientOptions(*base)
	for header, value := range settings.Headers {
		e.options, e.headerValues = append(e.options, option.WithHeader(header, value)), append(e.headerValues, value)
	}
	return e, nil
}

func newTransport(connections int) *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		// Without pings, retries would go to the same dead HTTP/2 connection.
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: connections,
		IdleConnTimeout:     90 * time.Second,
		// A compressor holds a stream's pieces back.
		DisableCompression: true,
	}
}

// clientOptions avoids openai.NewClient, which sends the environment's keys and headers to any URL.
func (e *endpoint) clientOptions(base url.URL) []option.RequestOption {
	query := base.Query()
	base.Path, base.RawPath, base.RawQuery = base.Path+"/", "", ""
	options := []option.RequestOption{
		option.WithBaseURL(base.String()),
		option.WithMaxRetries(0),
		option.WithHTTPClient(&http.Client{
			Transport: e.transport,
			// A redirected POST turns into a GET, whose failure would hide the cause.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}),
	}
	if e.key != "" && !e.isAnthropic() {
		options = append(options, option.WithAPIKey(e.key))
	}
	if e.isAnthropic() || e.api == config.APIAnthropic { // a gateway may read either header
		options = append(options, option.WithHeader("Anthropic-Version", messages.Version))
		if e.key != "" {
			options = append(options, option.WithHeader("X-Api-Key", e.key))
		}
	}
	for name := range query {
		options = append(options, option.WithQuery(name, query.Get(name)))
	}
	return options
}

// do returns the server's response, whatever its status. llama.cpp closes connections
// that it had offered to keep, so a request that a used one drops is sent once more.
func (e *endpoint) do(ctx context.Context, method, path string, body *wire.Payload) (*http.Response, error) {
	var reused atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(conn httptrace.GotConnInfo) { reused.Store(conn.Reused) }}
	response, err := e.send(httptrace.WithClientTrace(ctx, trace), method, path, body)
	if err != nil && reused.Load() && ctx.Err() == nil {
		return e.send(ctx, method, path, body)
	}
	return response, err
}

func (e *endpoint) send(ctx context.Context, method, path string, body *wire.Payload) (*http.Response, error) {
	var response *http.Response
	var attach []option.RequestOption
	if body != nil {
		attach = append(attach, option.WithMiddleware(body.Attach))
	}
	client := openai.Client{Options: e.options}
	err := client.Execute(ctx, method, path, nil, &response, attach...)
	// The SDK's own error loses the message of every envelope but OpenAI's.
	if response == nil || (err != nil && response.StatusCode < http.StatusBadRequest) {
		return nil, err
	}
	e.answered.Store(true)
	return response, nil
}

func (e *endpoint) checkKey() error {
	switch {
	case strings.ContainsFunc(e.key, unicode.IsControl):
		return fmt.Errorf("%s holds a line break or another control character; set it to the key alone", e.keyEnv)
	case e.key != "":
		return nil
	case e.isOpenAI() || e.isAnthropic() || (e.name != "" && e.keyEnv != ""):
		return fmt.Errorf("%s needs a key. %s", e.url, e.keyAdvice())
	}
	return nil
}

func (e *endpoint) isOpenAI() bool { return e.url.Hostname() == openAIHost }

func (e *endpoint) isAnthropic() bool { return e.url.Hostname() == anthropicHost }

// runsOpenAI holds for OpenAI and Azure, which take all of OpenAI's fields.
func (e *endpoint) runsOpenAI() bool {
	return e.isOpenAI() || strings.HasSuffix(e.url.Hostname(), ".azure.com")
}

// mayBeHosted is false for an address that no provider's own service has.
func (e *endpoint) mayBeHosted() bool {
	_, notAddress := netip.ParseAddr(e.url.Hostname())
	return e.url.Scheme == "https" && notAddress != nil && strings.Contains(e.url.Hostname(), ".")
}

func (e *endpoint) keyAdvice() string {
	switch {
	case e.keyEnv == "":
		return fmt.Sprintf("Set api_key_env in [endpoints.%s].", e.name)
	case e.key == "":
		return fmt.Sprintf("Set %s.", e.keyEnv)
	}
	return fmt.Sprintf("Check the key in %s.", e.keyEnv)
}

func (e *endpoint) urlSetting() string {
	if e.name == "" {
		return e.urlEnv
	}
	return fmt.Sprintf("base_url in [endpoints.%s]", e.name)
}

// quote makes what a server said fit to show: one short line, without the key.
func (e *endpoint) quote(text string) string {
	const longest, shortestSecret = 600, 4
	for _, key := range append([]string{e.key}, e.headerValues...) {
		if len(key) >= shortestSecret {
			text = strings.ReplaceAll(text, key, "[key]")
		}
	}
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }), " ")
	if len(text) > longest {
		text = text[:longest] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
