package web

import (
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/errand/errand/internal/agent/tool"
)

// Fetch returns one part of a page as text. It keeps nothing, so each part is a new download.
func (c *Client) Fetch(ctx context.Context, args FetchArgs) (string, error) {
	if c.pages == nil {
		return "", errOff
	}
	address, err := parseAddress(args.URL)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	page, err := c.download(ctx, address)
	if err != nil {
		return "", fmt.Errorf("could not fetch %s: %w", oneLine(address.Redacted(), maxDetailRunes), err)
	}
	return page.part(max(args.Offset, 1))
}

func parseAddress(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, tool.Missing("url")
	}
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errors.New("url must be a whole http or https address, such as https://go.dev/doc/")
	}
	return address, nil
}

func (c *Client) download(ctx context.Context, address *url.URL) (page, error) {
	accept := http.Header{"Accept": {"text/markdown, text/html;q=0.9, text/plain;q=0.8, */*;q=0.5"}}
	r, err := get(ctx, c.pages, address.String(), accept)
	if err != nil {
		return page{}, err
	}
	if r.status/100 != 2 {
		return page{}, fmt.Errorf("the server answered %s", r.statusLine())
	}
	text, err := r.text(ctx)
	if err != nil {
		return page{}, err
	}
	return page{source: r.address.Redacted(), lines: splitLines(text), cut: r.cut}, nil
}

// text converts HTML to Markdown and passes other text through.
func (r reply) text(ctx context.Context) (string, error) {
	declared := r.header.Get("Content-Type")
	sniffed, _, _ := strings.Cut(http.DetectContentType(r.body), ";")
	kind, _, _ := mime.ParseMediaType(declared) // a bad parameter still gives the type
	if kind == "" {
		kind = sniffed
	}
	isHTML := kind == "text/html" || kind == "application/xhtml+xml"
	text, err := decode(r.body, declared)
	// Source files are served under all sorts of types, so the bytes have a say.
	if err != nil || !strings.HasPrefix(kind, "text/") && !isHTML && !strings.HasPrefix(sniffed, "text/") {
		return "", fmt.Errorf("it is %.60q, and only text and HTML can be read", kind)
	}
	if isHTML {
		return toMarkdown(ctx, text, r.address)
	}
	return text, nil
}

// decode follows the charset that the header, a byte order mark or a meta tag declares.
func decode(body []byte, contentType string) (string, error) {
	encoding, name, certain := charset.DetermineEncoding(body, contentType)
	// With nothing declared, the library guesses from the first kilobyte alone.
	if !certain && name == "windows-1252" && utf8.Valid(body) {
		return string(body), nil
	}
	text, err := encoding.NewDecoder().Bytes(body)
	return strings.TrimPrefix(string(text), "\uFEFF"), err
}
