package model

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/model/wire"
)

const windowAdvice = "Set --context-window to the server's own, or give the server a larger one."

// refusal is a server's error, out of whichever envelope it came in.
type refusal struct {
	// status is the response's; for an error inside a stream, the one that it states, if any.
	status   int
	inStream bool
	header   http.Header
	fields   gjson.Result
	message  string
	// words is the message, type, code and param in lower case. Servers agree on
	// no codes, so the wording is often all that there is to go by.
	words string
}

func readRefusal(response *http.Response) *refusal {
	// What could be read is enough: the status is enough without it.
	body, _ := io.ReadAll(io.LimitReader(response.Body, wire.MaxStrayBytes))
	r := parseRefusal(string(body))
	r.status, r.header = response.StatusCode, response.Header
	return r
}

func streamRefusal(data string, header http.Header) *refusal {
	r := parseRefusal(data)
	r.inStream, r.header = true, header
	for _, field := range []string{"code", "status_code", "status"} {
		if status := r.fields.Get(field).Int(); status >= 400 && status < 600 {
			r.status = int(status)
		}
	}
	return r
}

func parseRefusal(body string) *refusal {
	r := &refusal{}
	if wire.Valid(body) {
		r.fields = gjson.Parse(body)
	}
	for _, envelope := range []string{"0", "error"} {
		if inner := r.fields.Get(envelope); inner.IsObject() {
			r.fields = inner
		}
	}
	field := func(path string) string { return r.fields.Get(path).String() }
	r.message = cmp.Or(field("message"), field("error"), field("detail"), describeBody(body))
	if upstream := field("metadata.raw"); upstream != "" { // OpenRouter's own message says nothing
		r.message += ": " + upstream
	}
	r.words = strings.ToLower(strings.Join([]string{r.message, field("type"), field("code"), field("param")}, " "))
	return r
}

// describeBody keeps a web page's markup out of a message.
func describeBody(body string) string {
	body = strings.TrimSpace(body)
	if !strings.HasPrefix(body, "<") {
		return body
	}
	if title := regexp.MustCompile(`(?i)<title>([^<]+)`).FindStringSubmatch(body); title != nil {
		return "an HTML page titled " + title[1]
	}
	return "an HTML page"
}

func (r *refusal) says(phrases ...string) bool { return wire.ContainsAny(r.words, phrases...) }

// refused decides what a refusal calls for. The order matters: a spent quota is a
// 429, and a rate limit can read like an overflow.
func (m *served) refused(r *refusal, sent wire.Quirks) *fault {
	e := m.endpoint
	f := &fault{kind: fatal, cause: r.cause(e), after: r.retryAfter(), status: r.status}
	switch {
	case r.status == http.StatusUnauthorized || r.says("invalid_api_key", "api key not valid", "valid api key", "incorrect api key"):
		f.is, f.advice = loop.ErrUnserved, e.keyAdvice()
	case r.status == http.StatusPaymentRequired && (f.after > 0 || r.says("in_flight_budget", "in-flight requests")):
		f.kind, f.advice = throttled, "The balance covers fewer calls at once: add to it, or lower max_concurrency."
	case r.spentQuota():
		f.advice = "The account's quota or credit is spent: add to it, or use another model."
	case r.status == http.StatusRequestEntityTooLarge && !sent.Has(wire.NoImages) && !r.says("token"): // a limit in bytes says nothing of the window
		f.kind, f.quirk, f.cause = adaptable, wire.NoImages, "leaving out the images after "+f.cause
	case r.status == http.StatusRequestEntityTooLarge || r.says("request too large"):
		f.is, f.window, f.advice = loop.ErrOverflow, r.window(), "Lower --context-window, or raise the account's limit."
	case r.status == http.StatusTooManyRequests || r.says("rate_limit", "rate limit", "too_many_requests"):
		f.kind, f.advice = throttled, "Lower max_concurrency or --concurrency, or raise the account's limit."
	case r.says("context size has been exceeded"):
		f.kind, f.advice = crowded, "Lower max_concurrency, or give the server a larger context."
	case r.overflow():
		f.is, f.window, f.advice = loop.ErrOverflow, r.window(), windowAdvice
	case r.says("tool_use_failed", "error parsing tool call", "failed to parse tool call", "output_parse_failed", "xml syntax error", "expected element type"):
		f.kind, f.is, f.hint, f.advice = unusable, loop.ErrUnusable, callHint, callAdvice
	default:
		if quirk, action := m.remedy(r, sent); quirk != 0 {
			f.kind, f.quirk, f.cause = adaptable, quirk, action+" after "+f.cause
		} else {
			f.kind, f.advice = m.byStatus(r)
			if f.kind == fatal && r.misdirected() {
				f.is = loop.ErrUnserved
			}
		}
	}
	return f
}

func (m *served) byStatus(r *refusal) (kind faultKind, advice string) {
	e := m.endpoint
	switch {
	case r.says("enable-auto-tool-choice", "--jinja", "does not support tools", "support tool use"):
		return fatal, callAdvice
	case r.wantsResponses() && e.api != "":
		return fatal, fmt.Sprintf(`Set api = "responses" in [endpoints.%s].`, e.name)
	case r.status == http.StatusServiceUnavailable || r.status == 529 || r.says("overloaded"):
		return outage, ""
	case r.says("model_not_found", "deploymentnotfound") || (r.says("model") && r.says("not found", "not exist", "not a valid", "invalid model", "unknown model")):
		return fatal, fmt.Sprintf("Check --model, or the id in its alias: %q was sent.", m.id)
	case r.inStream && (r.status >= http.StatusInternalServerError || (r.status == 0 && !r.says("invalid_"))):
		return broken, "" // each attempt may be paid for, so these are counted
	case r.status == http.StatusRequestTimeout || r.status == http.StatusConflict,
		r.status >= http.StatusInternalServerError && r.status != http.StatusNotImplemented:
		return outage, ""
	case r.status == http.StatusForbidden:
		return fatal, e.keyAdvice() + " It must be allowed to use this model."
	case r.status == http.StatusNotFound || r.status == http.StatusMethodNotAllowed || r.status == http.StatusNotImplemented:
		return fatal, fmt.Sprintf("Check %s, which usually ends in /v1, and the endpoint's api.", e.urlSetting())
	case !r.inStream && r.status < http.StatusBadRequest:
		return fatal, fmt.Sprintf("Redirects are not followed: check %s.", e.urlSetting())
	}
	return fatal, ""
}

// misdirected holds where the request went to the wrong place, or with the wrong key.
func (r *refusal) misdirected() bool {
	return !r.inStream && (r.status < http.StatusBadRequest ||
		slices.Contains([]int{http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}, r.status))
}

func (r *refusal) cause(e *endpoint) string {
	label := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.status, http.StatusText(r.status)))
	if r.inStream {
		label = "an error in the stream"
	}
	if target, err := url.Parse(r.header.Get("Location")); err == nil && target.Host != "" {
		return label + " to " + e.quote(target.Scheme+"://"+target.Host+target.Path)
	}
	return strings.TrimSuffix(label+": "+e.quote(r.message), ": ")
}

// spentQuota goes by codes: Gemini words its per-minute limit as a billing error.
func (r *refusal) spentQuota() bool {
	return r.status == http.StatusPaymentRequired ||
		r.says("insufficient_quota", "insufficient balance", "credit balance", "billing_hard_limit") ||
		wire.ContainsAny(r.fields.Get("details").Raw, "PerDay", "enforced_spend_limit_reached")
}

func (r *refusal) overflow() bool {
	return r.says("context_length_exceeded", "exceed_context_size", "prompt is too long", "input is too long",
		"reduce the length of the messages", "maximum prompt length", "no user query found") ||
		(r.says("context length", "context window", "context limit", "context size", "input token count", "model length", "token limit") &&
			r.says("exceed", "maximum", "greater than", "too long", "overflow"))
}

// window is the limit that an overflow error states, or zero.
func (r *refusal) window() int {
	const smallest = 256 // a lesser number is something else
	stated := regexp.MustCompile(`(?:length is|length of(?: only)?|n_ctx:|limit(?: of|:)?|context size \(|allowed \(?|model with|>) ?(\d[\d,]*)( ?\+)?`)
	tokens := int(r.fields.Get("n_ctx").Int())
	for _, match := range stated.FindAllStringSubmatch(r.words, -1) {
		if tokens == 0 && match[2] == "" { // a sum is what was asked for
			tokens, _ = strconv.Atoi(strings.ReplaceAll(match[1], ",", ""))
		}
	}
	if tokens < smallest || tokens > largestWindow {
		return 0
	}
	return tokens
}

// retryAfter is the wait that the server asks for, or zero.
func (r *refusal) retryAfter() time.Duration {
	if date, err := http.ParseTime(r.header.Get("Retry-After")); err == nil {
		return max(time.Until(date), 0)
	}
	for _, text := range []string{
		r.header.Get("Retry-After-Ms") + "ms",
		r.header.Get("Retry-After") + "s",
		r.fields.Get("metadata.headers.Retry-After").String() + "s",
		r.fields.Get("details.#(retryDelay).retryDelay").Str,
	} {
		if wait, err := time.ParseDuration(text); err == nil && wait > 0 {
			return wait
		}
	}
	return 0
}

// unanswered is the fault of a request that got no response.
func (e *endpoint) unanswered(err error) *fault {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the wrapper quotes the URL, whose query may hold a key
	}
	f := &fault{kind: unreachable, is: loop.ErrUnserved, cause: "no response: " + e.quote(err.Error())}
	f.advice = fmt.Sprintf("Check that the server is running, and %s.", e.urlSetting())
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		f.kind, f.advice = fatal, fmt.Sprintf("Check %s, and that this system trusts the server's certificate.", e.urlSetting())
	} else if e.answered.Load() {
		f.kind = outage
	}
	return f
}
