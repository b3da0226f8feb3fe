package forge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/contexts"
)

const (
	// GitHub asks for a second between writes, and takes 500 in an hour.
	gitHubGap, gitHubWritesAnHour = time.Second, 500
	// unstatedWait is for a limit that does not say when it lifts.
	unstatedWait = time.Minute
	// tooQuicklyWait is for GitHub's limit on new content. With maxRefusals it covers the hour that this can last.
	tooQuicklyWait = 12 * time.Minute
	longestWait    = time.Hour
	maxRefusals    = 5
	// answerWithin ends a request to a forge that hangs.
	answerWithin = time.Minute
)

// pacer sends one forge's requests within its rate limits. A refusal for a limit holds up every request, and is then repeated.
type pacer struct {
	next http.RoundTripper
	gap  time.Duration

	mu sync.Mutex
	// closedUntil is when the latest limit lifts.
	closedUntil time.Time
	// writes has the times given to the latest, where there is a gap.
	writes []time.Time
}

func newPacer(kind string) *pacer {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = answerWithin
	p := &pacer{next: transport}
	if kind == config.GitHub {
		p.gap = gitHubGap
	}
	return p
}

type impatienceKey struct{}

// Impatient marks requests that fail, and do not wait, at a limit.
func Impatient(ctx context.Context) context.Context {
	return context.WithValue(ctx, impatienceKey{}, true)
}

// RoundTrip implements http.RoundTripper.
func (p *pacer) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	for refusals := 0; ; refusals++ {
		turn := p.turn(request.Method != http.MethodGet)
		if wait := time.Until(turn); wait > 0 && ctx.Value(impatienceKey{}) != nil {
			return nil, fmt.Errorf("the forge's rate limit lifts in %s", wait.Round(time.Second))
		}
		if err := contexts.Sleep(ctx, time.Until(turn)); err != nil {
			return nil, err
		}
		response, err := p.next.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		wait, limited := waitAfter(response)
		if !limited || refusals == maxRefusals {
			return response, nil
		}
		p.closeFor(wait)
		request, err = request.Clone(ctx), response.Body.Close()
		if request.GetBody != nil {
			request.Body, err = request.GetBody()
		} else if request.Body != nil && request.Body != http.NoBody {
			err = errors.New("the forge's rate limit was reached: publish again later")
		}
		if err != nil {
			return nil, err
		}
	}
}

// turn returns when a request may be sent.
func (p *pacer) turn(writes bool) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	turn := later(time.Now(), p.closedUntil)
	if !writes || p.gap == 0 {
		return turn
	}
	if len(p.writes) > 0 {
		turn = later(turn, p.writes[len(p.writes)-1].Add(p.gap))
	}
	if len(p.writes) == gitHubWritesAnHour {
		turn, p.writes = later(turn, p.writes[0].Add(time.Hour)), p.writes[1:]
	}
	p.writes = append(p.writes, turn)
	return turn
}

func (p *pacer) closeFor(wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closedUntil = later(p.closedUntil, time.Now().Add(min(wait, longestWait)))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// waitAfter says whether a response is a refusal for a rate limit, and for how long. GitHub sends those as 403 and 422 too.
func waitAfter(response *http.Response) (wait time.Duration, limited bool) {
	if !slices.Contains([]int{http.StatusTooManyRequests, http.StatusForbidden, http.StatusUnprocessableEntity}, response.StatusCode) {
		return 0, false
	}
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	for _, prefix := range []string{"X-RateLimit-", "RateLimit-"} {
		if reset, err := strconv.ParseInt(response.Header.Get(prefix+"Reset"), 10, 64); err == nil && response.Header.Get(prefix+"Remaining") == "0" {
			return max(time.Second, time.Until(time.Unix(reset, 0))), true
		}
	}
	if response.StatusCode == http.StatusTooManyRequests {
		return unstatedWait, true
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the client reports what could be read
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	if bytes.Contains(body, []byte("was submitted too quickly")) {
		return tooQuicklyWait, true
	}
	return unstatedWait, bytes.Contains(body, []byte("secondary rate limit"))
}
