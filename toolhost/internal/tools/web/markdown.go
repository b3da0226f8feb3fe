package web

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"golang.org/x/net/html"
)

// These keep the Markdown in proportion to the HTML: each level of nesting is
// repeated on every line, and the page's address in every link.
const (
	maxNesting  = 10
	maxBaseSize = 300
)

// toMarkdown returns when ctx ends, although the converter cannot be interrupted.
func toMarkdown(ctx context.Context, source string, address *url.URL) (string, error) {
	type result struct {
		text string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil { // a stranger's page must not end the toolhost
				done <- result{err: fmt.Errorf("%v", cause)}
			}
		}()
		text, err := convert(source, address)
		done <- result{text, err}
	}()
	select {
	case <-ctx.Done():
		return "", describeRequestError(ctx.Err())
	case r := <-done:
		if r.err != nil {
			return "", fmt.Errorf("its HTML cannot be read: %w", describeRequestError(r.err))
		}
		return r.text, nil
	}
}

// convert goes by what the markup declares, and does not score the text as a
// reader mode would: to that, an API index or a table of options looks like clutter.
func convert(source string, address *url.URL) (string, error) {
	root, err := html.Parse(strings.NewReader(source))
	if err != nil {
		return "", err
	}
	title, linkBase := titleOf(root), baseOf(root, address)
	prune(root, 0, false)
	content := root
	if main := find(root, isMain); main != nil && hasText(main) {
		content = main
	}
	conv := converter.NewConverter(
		// A model copies identifiers from the text, so snake_case must not become snake\_case.
		converter.WithEscapeMode(converter.EscapeModeDisabled),
		converter.WithPlugins(base.NewBasePlugin(), strikethrough.NewStrikethroughPlugin(), commonmark.NewCommonmarkPlugin(
			commonmark.WithListEndComment(false),
			commonmark.WithLinkEmptyContentBehavior(commonmark.LinkBehaviorSkip),
			commonmark.WithLinkEmptyHrefBehavior(commonmark.LinkBehaviorSkip),
		)),
	)
	conv.Register.RendererFor("table", converter.TagTypeBlock, renderTable, converter.PriorityEarly)
	for _, tag := range []string{"caption", "tr", "th", "td"} {
		conv.Register.TagType(tag, converter.TagTypeBlock, converter.PriorityEarly)
	}
	conv.Register.TextTransformer(func(_ converter.Context, text string) string {
		return strings.ReplaceAll(strings.ReplaceAll(text, "&lt;", "<"), "&gt;", ">") // List<T> stays as it reads
	}, converter.PriorityLate)
	markdown, err := conv.ConvertNode(content, converter.WithDomain(linkBase))
	if err != nil {
		return "", err
	}
	if title == "" || len(markdown) == 0 {
		return string(markdown), nil
	}
	return "Title: " + title + "\n\n" + string(markdown), nil
}

func titleOf(root *html.Node) string {
	if title := find(root, named("title")); title != nil && title.FirstChild != nil {
		return oneLine(title.FirstChild.Data, maxDetailRunes)
	}
	return ""
}

// baseOf returns the address that the page's links are relative to, or "" to leave them as they are.
func baseOf(root *html.Node, address *url.URL) string {
	if tag := find(root, named("base")); tag != nil {
		if declared, err := address.Parse(attribute(tag, "href")); err == nil {
			address = declared
		}
	}
	bare := url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path, RawPath: address.RawPath}
	if text := bare.String(); len(text) <= maxBaseSize {
		return text
	}
	return ""
}

// prune removes what is not the page's content, and what costs tokens and says nothing.
func prune(parent *html.Node, nesting int, inContent bool) {
	for _, n := range slices.Collect(parent.ChildNodes()) {
		if n.Type == html.TextNode {
			continue
		}
		if n.Type != html.ElementNode || isClutter(n, inContent) {
			parent.RemoveChild(n)
			continue
		}
		depth := nesting
		switch n.Data {
		case "ul", "ol", "blockquote":
			depth++
			if depth > maxNesting {
				n.Data = "div"
			}
		case "a":
			if href := attribute(n, "href"); strings.HasPrefix(href, "#") || !isLink(href) {
				n.Data = "span"
			}
		case "img":
			if !isLink(attribute(n, "src")) {
				n.Type, n.Data = html.TextNode, attribute(n, "alt")
			}
		}
		prune(n, depth, inContent || isMain(n) || n.Data == "article" || n.Data == "section")
	}
	joinText(parent)
}

// joinText merges neighbouring text nodes, which takes the converter quadratic time.
func joinText(parent *html.Node) {
	for n := parent.FirstChild; n != nil; n = n.NextSibling {
		if n.Type != html.TextNode {
			continue
		}
		parts := []string{n.Data}
		for n.NextSibling != nil && n.NextSibling.Type == html.TextNode {
			parts = append(parts, n.NextSibling.Data)
			parent.RemoveChild(n.NextSibling)
		}
		n.Data = strings.Join(parts, "")
	}
}

func isClutter(n *html.Node, inContent bool) bool {
	switch n.Data {
	case "script", "style", "template", "noscript", "iframe", "link", "meta", "input", "textarea", "svg", "select", "dialog":
		return true
	case "nav", "footer": // within the content, these are its index and its notes
		return !inContent
	default:
		return !inContent && slices.Contains([]string{"navigation", "banner", "contentinfo", "search"}, attribute(n, "role"))
	}
}

func isLink(address string) bool {
	address = strings.ToLower(strings.TrimSpace(address))
	return !strings.HasPrefix(address, "data:") && !strings.HasPrefix(address, "javascript:")
}

func isMain(n *html.Node) bool { return n.Data == "main" || attribute(n, "role") == "main" }

func hasText(root *html.Node) bool {
	for n := range root.Descendants() {
		if n.Type == html.TextNode && strings.TrimSpace(n.Data) != "" {
			return true
		}
	}
	return false
}

func named(tags ...string) func(*html.Node) bool {
	return func(n *html.Node) bool { return n.Type == html.ElementNode && slices.Contains(tags, n.Data) }
}

// find returns the first element under root that matches.
func find(root *html.Node, matches func(*html.Node) bool) *html.Node {
	for n := range root.Descendants() {
		if n.Type == html.ElementNode && matches(n) {
			return n
		}
	}
	return nil
}

func attribute(n *html.Node, name string) string {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}
