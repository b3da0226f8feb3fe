package web

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// sessionLife is a working day.
const sessionLife = 12 * time.Hour

// Sharing describes a page for a team.
type Sharing struct {
	// Connect reaches the cluster with no login but the one in the options.
	Connect     func(context.Context, ...nats.Option) (*client.Client, error)
	Certificate *tls.Certificate
	ProxyURL    string
}

// sessions gives each person who signs in a NATS connection of their own, so every name is one that NATS has checked.
type sessions struct {
	connect  func(context.Context, ...nats.Option) (*client.Client, error)
	template *pb.Task
	// open has each session by its token's hash, so that a lookup's timing tells nothing of a token.
	open sync.Map
}

type session struct {
	api   http.Handler
	alive context.Context
	end   context.CancelFunc
}

type login struct {
	User     string `json:"user"`
	Password string `json:"password"`
}

func (s *sessions) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost && r.URL.Path == "/api/sign-in" {
		r.Body = http.MaxBytesReader(w, r.Body, 4096)
		action(s.signIn)(w, r)
		return
	}
	found, _ := s.open.Load(sha256.Sum256([]byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))))
	own, signedIn := found.(session)
	switch {
	case !signedIn || own.alive.Err() != nil:
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "sign in", http.StatusUnauthorized)
	case r.Method == http.MethodPost && r.URL.Path == "/api/sign-out":
		own.end()
		respond(w, struct{}{}, nil)
	default:
		ctx, cancel := contexts.Until(r.Context(), own.alive)
		defer cancel()
		own.api.ServeHTTP(w, r.WithContext(context.WithValue(ctx, servingKey{}, own.alive)))
	}
}

func (s *sessions) signIn(serving context.Context, as login) (token string, err error) {
	alive, end := context.WithTimeout(serving, sessionLife)
	endsWithLogin := func(options *nats.Options) error {
		options.IgnoreAuthErrorAbort = false // so the connection closes once its user has been removed
		options.ClosedCB = func(*nats.Conn) { end() }
		return nil
	}
	own, err := s.connect(alive, nats.UserInfo(strings.ToLower(strings.TrimSpace(as.User)), strings.TrimSpace(as.Password)), endsWithLogin)
	var name string
	if err == nil {
		context.AfterFunc(alive, own.Close)
		name, err = own.User(alive)
	}
	if errors.Is(err, nats.ErrAuthorization) || err == nil && name == "" { // a role has no name
		err = fmt.Errorf("%w: that is not the name and password of a person in this cluster. Ask whoever runs it", client.ErrRefused)
	}
	if err != nil {
		end()
		return "", err
	}
	token = rand.Text()
	key := sha256.Sum256([]byte(token))
	s.open.Store(key, session{(&Server{shared: true, client: own, template: s.template}).routes(), alive, end})
	context.AfterFunc(alive, func() { s.open.Delete(key) })
	return token, nil
}

// verdict says whether the person may approve a task's work, and who may.
type verdict struct {
	May    bool   `json:"may"`
	Always bool   `json:"always"`
	Text   string `json:"text"`
}

func (s *Server) mayApprove(ctx context.Context, task string) (verdict, error) {
	rights, err := s.client.MayApprove(ctx, task)
	return verdict{rights.Approve, rights.Always, text.Visible(rights.Explanation)}, err
}
