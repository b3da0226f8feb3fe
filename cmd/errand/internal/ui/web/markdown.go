package web

import (
	"bufio"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	mdhtml "github.com/yuin/goldmark/renderer/html"
	mdtext "github.com/yuin/goldmark/text"

	"github.com/errand/errand/internal/text"
)

// Past either limit an answer is shown as plain text. Parsing is quadratic at worst, and the page recurses.
const (
	maxMarkdownBytes = 64 << 10
	maxMarkdownDepth = 40
)

// node is an element for the page to build, or text if it has no tag. No HTML crosses the wire.
type node struct {
	Tag      string `json:"tag,omitempty"`
	Text     string `json:"text,omitempty"`
	Href     string `json:"href,omitempty"`
	Start    int    `json:"start,omitempty"`
	Children []node `json:"children,omitempty"`
}

func plain(s string) node { return node{Text: text.Visible(s)} }

func element(tag string, children ...node) node { return node{Tag: tag, Children: children} }

// markdown parses an answer. HTML in it stays text, and an image becomes a link.
func markdown(answer string) node {
	if len(answer) <= maxMarkdownBytes {
		d := document{source: []byte(strings.ReplaceAll(answer, "\r\n", "\n"))}
		parser := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser()
		if root := d.convert(parser.Parse(mdtext.NewReader(d.source)), 0); !d.tooDeep {
			return root
		}
	}
	return element("pre", plain(answer))
}

type document struct {
	source  []byte
	tooDeep bool
}

func (d *document) convert(from ast.Node, depth int) node {
	d.tooDeep = d.tooDeep || depth > maxMarkdownDepth
	if d.tooDeep {
		return node{}
	}
	if leaf, ok := d.leaf(from); ok {
		return leaf
	}
	var children []node
	for child := from.FirstChild(); child != nil; child = child.NextSibling() {
		children = append(children, d.convert(child, depth+1))
	}
	switch from := from.(type) {
	case *ast.Link:
		return link(unescape(from.Destination), children...)
	case *ast.Image:
		return link(unescape(from.Destination), slices.Insert(children, 0, plain("image: "))...)
	case *ast.List:
		if from.IsOrdered() {
			return node{Tag: "ol", Start: from.Start, Children: children}
		}
	}
	return element(tag(from), children...)
}

func (d *document) leaf(from ast.Node) (node, bool) {
	switch from := from.(type) {
	case *ast.Text:
		return d.text(from), true
	case *ast.RawHTML:
		return plain(string(from.Segments.Value(d.source))), true
	case *ast.HTMLBlock:
		raw := string(from.Lines().Value(d.source))
		if from.HasClosure() {
			raw += string(from.ClosureLine.Value(d.source))
		}
		return element("pre", plain(raw)), true
	case *ast.CodeBlock, *ast.FencedCodeBlock:
		return element("pre", plain(string(from.Lines().Value(d.source)))), true
	case *ast.AutoLink:
		if from.AutoLinkType == ast.AutoLinkEmail {
			return plain(string(from.Label(d.source))), true
		}
		return link(string(from.URL(d.source)), plain(string(from.Label(d.source)))), true
	case *gfm.TaskCheckBox:
		if from.IsChecked {
			return plain("☑ "), true
		}
		return plain("☐ "), true
	}
	return node{}, false
}

func (d *document) text(from *ast.Text) node {
	value := string(from.Value(d.source))
	if !from.IsRaw() {
		value = unescape(from.Value(d.source))
	}
	switch {
	case from.HardLineBreak():
		return element("span", plain(value), element("br"))
	case from.SoftLineBreak():
		value += "\n"
	}
	return plain(value)
}

// unescape resolves backslashes and entities, which goldmark does only while it writes HTML.
func unescape(source []byte) string {
	var escaped strings.Builder
	writer := bufio.NewWriterSize(&escaped, len(source)+1)
	mdhtml.DefaultWriter.Write(writer, source)
	writer.Flush()
	return html.UnescapeString(escaped.String())
}

// link leads only to the web. Any other destination, a script or a file, is written out beside its label.
func link(destination string, label ...node) node {
	if parsed, err := url.Parse(destination); err == nil && parsed.Host != "" && (parsed.Scheme == "https" || parsed.Scheme == "http") {
		return node{Tag: "a", Href: text.Visible(parsed.String()), Children: label}
	}
	return element("span", append(label, plain(" ("+destination+")"))...)
}

func tag(from ast.Node) string {
	switch from := from.(type) {
	case *ast.Document:
		return "div"
	case *ast.Heading:
		return "h" + strconv.Itoa(min(6, from.Level+2)) // below the page's own headings
	case *ast.Paragraph:
		return "p"
	case *ast.Blockquote:
		return "blockquote"
	case *ast.ThematicBreak:
		return "hr"
	case *ast.List:
		return "ul"
	case *ast.ListItem:
		return "li"
	case *ast.CodeSpan:
		return "code"
	case *ast.Emphasis:
		if from.Level > 1 {
			return "strong"
		}
		return "em"
	case *gfm.Strikethrough:
		return "del"
	case *gfm.Table:
		return "table"
	case *gfm.TableHeader, *gfm.TableRow:
		return "tr"
	case *gfm.TableCell:
		if from.Parent().Kind() == gfm.KindTableHeader {
			return "th"
		}
		return "td"
	}
	return "span"
}
