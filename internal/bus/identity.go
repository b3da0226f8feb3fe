package bus

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nats-io/nats.go"
)

const (
	// requestInfo is set by the server, over any that the sender wrote, on a request from another account.
	requestInfo = "Nats-Request-Info"
	userInfo    = "$SYS.REQ.USER.INFO"
	// globalAccount holds every user of a server that has no accounts.
	globalAccount = "$G"
)

// Sender is who made a request, as far as the server vouches for it.
type Sender struct {
	// User is empty unless the request came through an import with "share: true".
	User string
	// Guest holds for a request from another account, which no coordinator makes.
	Guest bool
}

// sender believes only headers that are exactly what errand and the server write.
// Any other may hide the server's, or run into them.
func (b *Bus) sender(ctx context.Context, msg *nats.Msg) (Sender, error) {
	size := 0
	for key, values := range msg.Header {
		if len(values) != 1 || key != requestInfo && key != blobHeader {
			return Sender{Guest: true}, nil
		}
		size += len(key + ": " + values[0] + "\r\n")
	}
	if size > 0 {
		size += len("NATS/1.0\r\n\r\n")
	}
	if size != headerBytes(msg) {
		return Sender{Guest: true}, nil
	} else if msg.Header[requestInfo] == nil {
		return Sender{}, nil
	}
	var info struct {
		User string `json:"user"`
		// Via is set on a message that has crossed accounts before, such as a reply aimed here. The server then keeps the header that it had.
		Via     string `json:"svc"`
		Account string `json:"acc"`
	}
	if json.Unmarshal([]byte(msg.Header.Get(requestInfo)), &info) != nil || info.User == "" || info.Via != "" {
		return Sender{Guest: true}, nil
	}
	self, err := b.login(ctx)
	if self.Account == "" || self.Account == globalAccount || self.Account == info.Account { // no account was crossed, so the sender wrote the header
		info.User = ""
	}
	return Sender{User: info.User, Guest: true}, err
}

// login is how the server knows this connection. It is empty where the server does not tell.
type login struct {
	User    string `json:"user"`
	Account string `json:"account"`
}

func (b *Bus) login(ctx context.Context) (login, error) {
	if known := b.self.Load(); known != nil {
		return *known, nil
	}
	var answer struct {
		Data login `json:"data"`
	}
	err := b.retry(ctx, func() error {
		err := b.exchange(ctx, &nats.Msg{Subject: userInfo}, 1, func(reply *nats.Msg) bool {
			_ = json.Unmarshal(reply.Data, &answer) // it then stays empty
			return false
		})
		if errors.Is(err, errNoResponders) || errors.Is(err, nats.ErrPermissionViolation) {
			return nil
		}
		return err
	})
	if err == nil {
		b.self.Store(&answer.Data)
	}
	return answer.Data, err
}

// User returns the name under which this connection's requests are recorded. Only a guest's have one.
func (b *Bus) User(ctx context.Context) (string, error) {
	if !b.Guest() {
		return "", nil
	}
	self, err := b.login(ctx)
	return self.User, err
}

// notPermitted keeps the server's own words, which name a subject, out of the message.
type notPermitted struct{ cause error }

func (e notPermitted) Unwrap() error { return e.cause }
func (e notPermitted) Error() string {
	return "this NATS user may not do that. Ask whoever runs the cluster to do it, or for a login that may"
}
