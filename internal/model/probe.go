package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/text"
)

const probeTimeout = 10 * time.Second

// ErrNotListed means that the server does not list the model. Some serve it all the
// same: an Azure deployment, for one, is never listed.
var ErrNotListed = errors.New("the server does not list the model")

// Probe checks, without spending a token, that the model's endpoint answers, takes
// the key and lists the model. The detail is one line, and comes with ErrNotListed too.
func (r *Registry) Probe(ctx context.Context, name string) (detail string, err error) {
	alias, err := r.resolve(name)
	if err != nil {
		return "", err
	}
	m := r.model(alias)
	e := m.endpoint
	soon, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	list, f := m.fetch(soon, "models", nil)
	if f != nil && f.status == http.StatusNotFound && strings.HasSuffix(e.url.Path, "/v1") {
		return fmt.Sprintf("%s at %s", m.id, e.url), fmt.Errorf("%w, or any other: it has no /models", ErrNotListed)
	} else if f != nil {
		return "", errors.New(strings.TrimSpace(fmt.Sprintf("%s/models: %s. %s", e.url, strings.TrimRight(f.cause, "."), f.advice)))
	}
	if !list.Get("data").Exists() && !list.IsArray() {
		return "", fmt.Errorf("%s/models is no list of models. Check %s, which usually ends in /v1", e.url, e.urlSetting())
	}
	w, err := r.window(ctx, m, 0, alias)
	if err != nil {
		return "", err
	}
	key := "no key"
	if e.key != "" {
		key = "the key in " + e.keyEnv
	}
	detail = fmt.Sprintf("%s at %s, %s API, with %s; context window %d, from %s", m.id, e.url, codecFor(m.quirks()).API(), key, w.tokens, w.source)
	if !m.listed(list).Exists() {
		return detail, fmt.Errorf("%w %q; it has %s. Check --model, or the id in its alias", ErrNotListed, m.id, e.quote(someIDs(list)))
	}
	return detail, nil
}

// Names returns the aliases, and then the models that the endpoint of the one named lists, if it answers.
func (r *Registry) Names(ctx context.Context, beside string) (names []string, err error) {
	r = r.current()
	names = slices.Sorted(maps.Keys(r.options.Config.Models))
	alias, err := r.resolve(cmp.Or(beside, "any"))
	if err != nil {
		return names, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	m := r.model(alias)
	list, f := m.fetch(ctx, "models", nil)
	if f != nil {
		return names, fmt.Errorf("%s/models: %s", m.endpoint.url, f.cause)
	}
	for _, entry := range entries(list) {
		// Any other name would be sent to the default endpoint.
		if id := entry.Get("id").Str; (alias.Endpoint == "" || alias.Endpoint == claudeEndpoint) && id != "" && !slices.Contains(names, id) {
			names = append(names, id)
		}
	}
	return names, nil
}

func someIDs(list gjson.Result) string {
	const shown = 8
	var ids []string
	for _, entry := range entries(list) {
		ids = append(ids, entry.Get("id").Str)
	}
	return cmp.Or(text.List(ids, shown), "none")
}
