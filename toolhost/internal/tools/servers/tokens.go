package servers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"

	"github.com/errand/errand/internal/ids"
)

// login is the file with the tokens for one server's address. It is in the state folder, which no tool or command reaches.
type login string

type credentials struct {
	Client *oauth2.Config `json:"client"`
	Token  *oauth2.Token  `json:"token"`
}

func (p *Pool) loginFor(address string) login {
	if p.Tokens == "" {
		return ""
	}
	return login(filepath.Join(p.Tokens, ids.Digest(address)))
}

func (l login) load() (stored credentials) {
	if content, err := os.ReadFile(string(l)); err == nil && json.Unmarshal(content, &stored) != nil {
		return credentials{}
	}
	return stored
}

func (l login) save(stored credentials) error {
	content, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(string(l)+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(string(l)+".new", string(l))
}

// token returns nil if there is none that works. The server then refuses, and the person is told to sign in.
// It fails if the authorization server cannot be reached, which signing in would not mend.
func (l login) token(ctx context.Context, client *http.Client) (*oauth2.Token, error) {
	if stored := l.load(); stored.Token == nil || stored.Token.Valid() {
		return stored.Token, nil
	}
	lock := flock.New(string(l) + ".lock") // a refresh token may work only once
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, err
	}
	defer lock.Close()
	stored := l.load()
	fresh, err := stored.Client.TokenSource(context.WithValue(ctx, oauth2.HTTPClient, client), stored.Token).Token()
	if unreached, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("refresh the sign-in: %w", unreached.Err)
	} else if err != nil {
		return nil, nil
	}
	return fresh, l.save(credentials{stored.Client, fresh})
}

// wantScopes leaves scopes for the next sign-in to ask for, beside those of the last: a toolhost has no person to send to a browser.
func (l login) wantScopes(scopes []string) error {
	scopes = append(scopes, l.wantedScopes()...)
	if client := l.load().Client; client != nil {
		scopes = append(scopes, client.Scopes...)
	}
	slices.Sort(scopes)
	return os.WriteFile(l.scopesFile(), []byte(strings.Join(slices.Compact(scopes), " ")), 0o600)
}

func (l login) wantedScopes() []string {
	content, _ := os.ReadFile(l.scopesFile()) // mostly there is none
	return strings.Fields(string(content))
}

func (l login) scopesFile() string { return string(l) + ".scopes" }
