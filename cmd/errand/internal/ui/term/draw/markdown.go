package draw

import (
	"bufio"
	"html"
	"strconv"
	"strings"

	"charm.land/lipgloss/v2"
	"charm.land/lipgloss/v2/table"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	markup "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
)

// narrowest is the width below which nesting no longer narrows a block.
const narrowest = 10

// Markdown renders raw Markdown. HTML and the targets of links are shown as text.
//
// It does not use glamour, whose lexers and styles would be loaded at every start of every command.
func Markdown(raw string, width int) []string {
	source := document(Prose(raw))
	parser := goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough)).Parser()
	return source.blocks(parser.Parse(text.NewReader(source)), width, true)
}

// document is the source that a syntax tree points into.
type document []byte

func (d document) blocks(parent ast.Node, width int, spaced bool) []string {
	var lines []string
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		block := d.block(node, max(width, narrowest))
		if spaced && len(lines) > 0 && len(block) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, block...)
	}
	return lines
}

func (d document) block(node ast.Node, width int) []string {
	switch node := node.(type) {
	case *ast.Paragraph, *ast.TextBlock:
		return Wrap(d.inlines(node, Plain), width)
	case *ast.Heading:
		if node.Level <= 2 {
			return Wrap(d.inlines(node, Bold.With(Underline)), width)
		}
		return Wrap(d.inlines(node, Bold), width)
	case *ast.ThematicBreak:
		return []string{Faint.On(strings.Repeat("─", width))}
	case *ast.Blockquote:
		lines := d.blocks(node, width-2, true)
		for i, line := range lines {
			lines[i] = Faint.On("│ ") + line
		}
		return lines
	case *ast.List:
		return d.list(node, width)
	case *gfm.Table:
		return d.table(node, width)
	case *ast.HTMLBlock:
		source := node.Lines().Value(d)
		if node.HasClosure() {
			source = append(source, node.ClosureLine.Value(d)...)
		}
		return Wrap(strings.TrimRight(string(source), "\n"), width)
	}
	var code []string // left unwrapped, so that it can be copied
	for line := range strings.Lines(string(node.Lines().Value(d))) {
		code = append(code, "  "+Cyan.On(strings.TrimSuffix(line, "\n")))
	}
	return code
}

func (d document) list(list *ast.List, width int) []string {
	var lines []string
	for item, n := list.FirstChild(), list.Start; item != nil; item, n = item.NextSibling(), n+1 {
		bullet := "• "
		if list.IsOrdered() {
			bullet = strconv.Itoa(n) + ". "
		}
		if !list.IsTight && len(lines) > 0 {
			lines = append(lines, "")
		}
		body := d.blocks(item, width-Width(bullet), !list.IsTight)
		if len(body) == 0 {
			body = []string{""}
		}
		lines = append(lines, indent(bullet, body)...)
	}
	return lines
}

func (d document) table(node *gfm.Table, width int) []string {
	grid := table.New().Border(lipgloss.RoundedBorder()).BorderStyle(lipgloss.NewStyle().Faint(true)).
		StyleFunc(func(int, int) lipgloss.Style { return lipgloss.NewStyle().Padding(0, 1) })
	// The head is an ordinary row, since the library would cut a header short instead of wrapping it.
	for row, ink := node.FirstChild(), Bold; row != nil; row, ink = row.NextSibling(), Plain {
		var cells []string
		for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
			cells = append(cells, d.inlines(cell, ink))
		}
		grid.Row(cells...)
	}
	drawn := grid.String()
	// Squeezed into too little room, cells would lose their text.
	if lipgloss.Width(drawn) > width && len(node.Alignments)*narrowest <= width {
		drawn = grid.Width(width).String()
	}
	return strings.Split(drawn, "\n")
}

func (d document) inlines(parent ast.Node, ink Ink) string {
	var out strings.Builder
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		out.WriteString(d.inline(node, ink))
	}
	return out.String()
}

func (d document) inline(node ast.Node, ink Ink) string {
	switch node := node.(type) {
	case *ast.Text:
		words := strings.ReplaceAll(string(node.Value(d)), "\n", " ")
		if !node.IsRaw() {
			words = decode(node.Value(d))
		}
		if node.SoftLineBreak() || node.HardLineBreak() { // models break a line where they mean to
			return ink.On(words) + "\n"
		}
		return ink.On(words)
	case *ast.CodeSpan:
		return d.inlines(node, ink.With(Cyan))
	case *ast.Emphasis:
		if node.Level == 1 {
			return d.inlines(node, ink.With(Italic))
		}
		return d.inlines(node, ink.With(Bold))
	case *gfm.Strikethrough:
		return d.inlines(node, ink.With(Struck))
	case *ast.Link:
		return d.inlines(node, ink.With(Underline)) + Faint.On(" ("+decode(node.Destination)+")")
	case *ast.Image:
		return d.inlines(node, ink) + Faint.On(" ("+decode(node.Destination)+")")
	case *ast.AutoLink:
		return ink.With(Underline).On(string(node.URL(d)))
	case *ast.RawHTML:
		return ink.On(string(node.Segments.Value(d)))
	}
	return d.inlines(node, ink)
}

// decode resolves backslashes and entities. An entity such as &#27; can stand
// for a control character, so the result is made safe once more.
func decode(source []byte) string {
	var escaped strings.Builder
	buffer := bufio.NewWriterSize(&escaped, len(source)+1)
	markup.DefaultWriter.Write(buffer, source)
	_ = buffer.Flush() // a strings.Builder takes everything
	return Name(strings.ReplaceAll(html.UnescapeString(escaped.String()), "\t", " "))
}
