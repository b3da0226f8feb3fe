package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// silence is how long a request waits for its next reply before it is sent again.
const silence = 5 * time.Second

var (
	errNoResponders = fmt.Errorf("%w: no responders", errAgain)
	errDisconnected = fmt.Errorf("%w: disconnected", errAgain)
)

// replies hands each reply to its request. Unlike nats.Conn.Request it lets a
// request have several replies, and end when the connection is lost.
type replies struct {
	prefix string

	mu      sync.Mutex
	serial  uint64
	waiting map[string]*waiter
}

type waiter struct {
	subject string
	replies chan *nats.Msg
	denied  chan error
}

func (r *replies) listen(conn *nats.Conn) error {
	r.prefix, r.waiting = conn.NewInbox()+".", map[string]*waiter{}
	sub, err := conn.Subscribe(r.prefix+"*", func(msg *nats.Msg) {
		r.mu.Lock()
		waiter := r.waiting[msg.Subject]
		r.mu.Unlock()
		if waiter != nil {
			offer(waiter.replies, msg)
		}
	})
	if err != nil {
		return fmt.Errorf("subscribe to replies: %w", err)
	}
	return sub.SetPendingLimits(-1, -1) // our own requests bound them
}

func (r *replies) expect(subject string, count int) (inbox string, w *waiter) {
	w = &waiter{subject: subject, replies: make(chan *nats.Msg, count), denied: make(chan error, 1)}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serial++
	inbox = r.prefix + strconv.FormatUint(r.serial, 36)
	r.waiting[inbox] = w
	return inbox, w
}

func (r *replies) forget(inbox string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.waiting, inbox)
}

// deny fails the requests that a permissions violation names, and reports whether there were any. Only its text holds the subject.
func (r *replies) deny(violation error) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, waiter := range r.waiting {
		if strings.Contains(violation.Error(), strconv.Quote(waiter.subject)) {
			offer(waiter.denied, violation)
			found = true
		}
	}
	return found
}

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// exchange sends msg once and passes on replies until more returns false.
// Up to backlog replies may arrive faster than they are taken.
func (b *Bus) exchange(ctx context.Context, msg *nats.Msg, backlog int, more func(*nats.Msg) bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	link, writable := b.currentLink(), b.writable(msg.Subject)
	if writable.Err() != nil {
		return b.refuseWrite(writable)
	}
	inbox, waiter := b.replies.expect(msg.Subject, backlog)
	defer b.replies.forget(inbox)
	msg.Reply = inbox
	if err := b.conn.PublishMsg(msg); errors.Is(err, nats.ErrMaxPayload) {
		return fmt.Errorf("%w: errand needs the server's max_payload to be at least 1MB", err)
	} else if err != nil {
		return classify(err)
	}
	timer := time.NewTimer(silence)
	defer timer.Stop()
	for {
		select {
		case reply := <-waiter.replies:
			if status(reply) == "503" {
				return errNoResponders
			}
			if !more(reply) {
				return nil
			}
			timer.Reset(silence)
		case err := <-waiter.denied:
			return notPermitted{err}
		case <-timer.C:
			return fmt.Errorf("%w: no reply on %s", errAgain, msg.Subject)
		case <-writable.Done():
			return b.refuseWrite(writable)
		case <-link.Done():
			return errDisconnected
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// status returns the server's status code, which a stored message never has, whatever its headers say.
func status(msg *nats.Msg) string {
	if len(msg.Header) == 0 || msg.Header.Get(jetstream.SequenceHeader) != "" || malformed(msg) {
		return ""
	}
	return msg.Header.Get("Status")
}

// headerSlack is more than the punctuation of any headers that errand sends, and less than those that the server adds.
const headerSlack = 64

// malformed reports whether the server's headers may be missing from those parsed. The server appends
// them to the publisher's unchecked, so a worker can hide them behind a blank line and forge its own.
func malformed(msg *nats.Msg) bool {
	unparsed := headerBytes(msg)
	for key, values := range msg.Header {
		for _, value := range values {
			unparsed -= len(key) + len(value)
		}
	}
	return unparsed > headerSlack
}

// headerBytes is the size of the headers as they came, whatever could be parsed of them.
func headerBytes(msg *nats.Msg) int {
	return msg.Size() - len(msg.Subject) - len(msg.Reply) - len(msg.Data)
}

// serverHeader returns the last value, since the server adds its own after the publisher's. A garbled message has none.
func serverHeader(msg *nats.Msg, key string) string {
	if values := msg.Header.Values(key); len(values) > 0 && !malformed(msg) {
		return values[len(values)-1]
	}
	return ""
}

func sequenceHeader(msg *nats.Msg, key string) uint64 {
	sequence, _ := strconv.ParseUint(serverHeader(msg, key), 10, 64) // absent means zero
	return sequence
}

// apiResponse holds the fields that errand reads of any JetStream response.
type apiResponse struct {
	Error    *jetstream.APIError     `json:"error"`
	Sequence uint64                  `json:"seq"`
	Config   *jetstream.StreamConfig `json:"config"`
	State    *jetstream.StreamState  `json:"state"`
	Cluster  *jetstream.ClusterInfo  `json:"cluster"`
	Time     time.Time               `json:"ts"`
	// Total counts the subjects that match a filter, of which State lists one page.
	Total   int `json:"total"`
	Message struct {
		Subject  string `json:"subject"`
		Sequence uint64 `json:"seq"`
		Header   []byte `json:"hdrs"`
		Data     []byte `json:"data"`
	} `json:"message"`
}

// ask makes one request of JetStream.
func (b *Bus) ask(ctx context.Context, msg *nats.Msg) (response apiResponse, err error) {
	var data []byte
	if err := b.exchange(ctx, msg, 1, func(reply *nats.Msg) bool { data = reply.Data; return false }); err != nil {
		return response, err
	}
	if err := json.Unmarshal(data, &response); err != nil {
		return response, fmt.Errorf("read JetStream's reply: %w", err)
	}
	if response.Error != nil {
		return response, classify(response.Error)
	}
	return response, nil
}

// ErrFull means that the store has reached its limit. Nothing was erased.
var ErrFull = errors.New("the store is full: run 'errand prune', or raise --max-store-bytes or the server's limit")

// JetStream's error codes that nats.go has no name for.
const (
	codeAccountFull      jetstream.ErrorCode = 10002
	codeNoSuitablePeers  jetstream.ErrorCode = 10005
	codeServerFull       jetstream.ErrorCode = 10023
	codeStoreFailed      jetstream.ErrorCode = 10077
	codeTooManyRequests  jetstream.ErrorCode = 10167
	codeAnotherInFlight                      = jetstream.JSErrCodeStreamWrongLastSequenceConstant
	codeWrongLastMessage                     = jetstream.JSErrCodeStreamWrongLastSequence
)

// classify marks the errors of JetStream and its client that are worth another try.
func classify(err error) error {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, nats.ErrReconnectBufExceeded): // there is no such buffer
		return errDisconnected
	case !refused:
		return fmt.Errorf("%w: %w", errAgain, err)
	}
	switch refusal.ErrorCode {
	case codeAccountFull, codeServerFull, codeStoreFailed:
		return fmt.Errorf("%w (%s)", ErrFull, refusal.Description)
	case jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return err
	case codeAnotherInFlight, codeNoSuitablePeers, codeTooManyRequests,
		jetstream.JSErrCodeStreamNotFound: // a cluster's servers hear of a new stream one after another
		return fmt.Errorf("%w: %w", errAgain, err)
	}
	if refusal.Code == 503 { // no leader yet, for the most part
		return fmt.Errorf("%w: %w", errAgain, err)
	}
	return err
}

func hasCode(err error, code jetstream.ErrorCode) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return refused && refusal.ErrorCode == code
}

// manage persists with a call of nats.go's JetStream client.
func (b *Bus) manage(ctx context.Context, call func(context.Context) error) error {
	return b.retry(ctx, func() error {
		attempt, cancel := context.WithTimeout(ctx, silence)
		defer cancel()
		defer context.AfterFunc(b.currentLink(), cancel)()
		err := call(attempt)
		if errors.Is(err, context.Canceled) && ctx.Err() == nil {
			return errDisconnected
		}
		return classify(err)
	})
}

// mustJSON encodes a request made of strings and numbers, which cannot fail.
func mustJSON[Request any](request Request) []byte {
	data, err := json.Marshal(request)
	if err != nil {
		panic(err)
	}
	return data
}
