package forge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/text"
)

const (
	// pageSize is the most that Gitea gives by default.
	pageSize = 50
	// maxPages ends a listing that never does.
	maxPages      = 2000
	maxReplyBytes = 32 << 20
)

// rest calls one forge's API. The forges' own clients would add megabytes to the program, for a dozen calls each.
type rest struct {
	client *http.Client
	// base is the address that paths are added to.
	base string
	// header carries the token.
	header, token, prefix string
}

func newRest(f *forge) rest {
	r := rest{base: strings.TrimRight(f.APIURL, "/"), header: "Authorization", prefix: "Bearer ", token: f.token}
	switch f.Kind {
	case config.GitLab:
		r.base, r.header, r.prefix = strings.TrimSuffix(r.base, "/api/v4")+"/api/v4", "Private-Token", ""
	case config.Gitea:
		r.base, r.prefix = strings.TrimSuffix(r.base, "/api/v1")+"/api/v1", "token "
	}
	// A redirect to another host must not take the token along, in whichever header it is.
	r.client = &http.Client{Transport: f.cache, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.URL.Host != via[0].URL.Host || next.URL.Scheme != via[0].URL.Scheme || next.Method != via[0].Method || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	return r
}

// under returns a client whose paths begin with one.
func (r rest) under(path string) rest {
	r.base += path
	return r
}

// refusal is an answer other than a success.
type refusal struct {
	status   int
	message  string
	location string
}

func (r refusal) Error() string { return fmt.Sprintf("the forge answered %d: %s", r.status, r.message) }

func refusedWith(err error, statuses ...int) bool {
	refused, ok := errors.AsType[refusal](err)
	return ok && slices.Contains(statuses, refused.status)
}

type fields = map[string]any

func (r rest) send(ctx context.Context, method, path string, body fields) (reply []byte, header http.Header, err error) {
	var content io.Reader
	if body != nil {
		encoded, _ := json.Marshal(body) // it holds strings, numbers and lists of those
		content = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, method, r.base+path, content)
	if err != nil {
		return nil, nil, err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}, "User-Agent": {"errand"}}
	if r.token != "" {
		request.Header.Set(r.header, r.prefix+r.token)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return reply, response.Header, err
	}
	message := cmp.Or(strings.TrimSpace(gjson.GetBytes(reply, "message").String()+" "+gjson.GetBytes(reply, "errors").String()), string(reply))
	if response.StatusCode < http.StatusBadRequest {
		message = "it points elsewhere. See whether the repository has moved, and api_url"
	}
	if r.token != "" { // a server may repeat what it was sent
		message = strings.ReplaceAll(message, r.token, "[token]")
	}
	return nil, nil, refusal{response.StatusCode, text.Brief(strings.ToValidUTF8(message, "\uFFFD"), 500), response.Header.Get("Location")}
}

func (r rest) call(ctx context.Context, method, path string, body fields) (gjson.Result, error) {
	reply, _, err := r.send(ctx, method, path, body)
	return gjson.Parse(strings.ToValidUTF8(string(reply), "\uFFFD")), err
}

func (r rest) get(ctx context.Context, path string) (gjson.Result, error) {
	return r.call(ctx, http.MethodGet, path, nil)
}

func (r rest) write(ctx context.Context, method, path string, body fields) error {
	_, err := r.call(ctx, method, path, body)
	return err
}

// list reads every page. Within names the list inside each, or is "@this". Not every endpoint has pages, or says that more follow.
func (r rest) list(ctx context.Context, path, within string) (all []gjson.Result, err error) {
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	for page, previous := 1, ""; page <= maxPages; page++ {
		reply, header, err := r.send(ctx, http.MethodGet, fmt.Sprintf("%s%spage=%d&per_page=%d&limit=%[4]d", path, separator, page, pageSize), nil)
		items := gjson.Get(strings.ToValidUTF8(string(reply), "\uFFFD"), within)
		if err != nil || items.Raw == previous {
			return all, err
		}
		all, previous = append(all, items.Array()...), items.Raw
		if len(items.Array()) < pageSize && !strings.Contains(header.Get("Link"), `rel="next"`) {
			return all, nil
		}
	}
	return nil, fmt.Errorf("the forge lists more than %d entries", maxPages*pageSize)
}

// download returns a log. GitHub keeps those on another host, which gets no token.
func (r rest) download(ctx context.Context, path string) (string, error) {
	reply, _, err := r.send(ctx, http.MethodGet, path, nil)
	if moved, _ := errors.AsType[refusal](err); strings.HasPrefix(moved.location, "https://") {
		reply, _, err = rest{client: r.client, base: moved.location}.send(ctx, http.MethodGet, "", nil)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok { // its address is signed, and so a secret
		err = failed.Err
	}
	return strings.ToValidUTF8(string(reply), "\uFFFD"), err
}

func stringsOf(list gjson.Result) (all []string) {
	for _, item := range list.Array() {
		all = append(all, item.String())
	}
	return all
}
