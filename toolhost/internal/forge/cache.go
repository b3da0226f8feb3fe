package forge

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
)

// maxCacheBytes holds a poll of several thousand pull requests. Past it the cache starts afresh.
const maxCacheBytes = 128 << 20

// cache makes each read conditional. The forge is still asked every time, but GitHub does not count an answer of "not modified" against its limit.
type cache struct {
	next http.RoundTripper

	mu      sync.Mutex
	entries map[string]cached
	size    int
}

type cached struct {
	header http.Header
	body   []byte
}

// RoundTrip implements http.RoundTripper.
func (c *cache) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		return c.next.RoundTrip(request)
	}
	address := request.URL.String()
	c.mu.Lock()
	known, found := c.entries[address]
	c.mu.Unlock()
	if found {
		request = request.Clone(request.Context())
		request.Header.Set("If-None-Match", known.header.Get("ETag"))
	}
	response, err := c.next.RoundTrip(request)
	switch {
	case err != nil:
		return nil, err
	case found && response.StatusCode == http.StatusNotModified:
	case response.StatusCode == http.StatusOK && response.Header.Get("ETag") != "" && strings.Contains(response.Header.Get("Content-Type"), "json"):
		known = cached{header: http.Header{"Etag": {response.Header.Get("ETag")}, "Link": response.Header.Values("Link")}}
		if known.body, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes)); err != nil {
			return nil, errors.Join(err, response.Body.Close())
		}
		c.store(address, known)
	default:
		return response, nil
	}
	_ = response.Body.Close() // it has been read
	response.StatusCode, response.Header, response.Body = http.StatusOK, known.header.Clone(), io.NopCloser(bytes.NewReader(known.body))
	return response, nil
}

func (c *cache) store(address string, entry cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.size += len(entry.body) - len(c.entries[address].body)
	if c.entries == nil || c.size > maxCacheBytes {
		c.entries, c.size = map[string]cached{}, len(entry.body)
	}
	c.entries[address] = entry
}
