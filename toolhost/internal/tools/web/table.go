package web

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"golang.org/x/net/html"
)

// maxSpanColumns bounds the empty cells that merged ones can add to a row.
const maxSpanColumns = 50

// renderTable stands in for the converter's table plugin, which runs the cells
// together when one holds a list, and allocates whatever a colspan asks for.
// A table that holds code blocks, headings or tables is layout: its cells become blocks.
func renderTable(ctx converter.Context, w converter.Writer, table *html.Node) converter.RenderStatus {
	if find(table, named("pre", "table", "h1", "h2", "h3")) != nil {
		return converter.RenderTryNext
	}
	var text strings.Builder
	if caption := find(table, named("caption")); caption != nil {
		text.WriteString(renderCell(ctx, caption) + "\n\n")
	}
	var covered [maxSpanColumns]int // by column, the first row that a cell above does not cover
	row := 0
	for n := range table.Descendants() {
		if !named("tr")(n) {
			continue
		}
		cells := renderRow(ctx, n, row, &covered)
		text.WriteString("| " + strings.Join(cells, " | ") + " |\n")
		if row == 0 {
			text.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
		}
		row++
	}
	_, _ = w.WriteString("\n\n" + text.String() + "\n") // w is a buffer
	return converter.RenderSuccess
}

// renderRow leaves empty the places that merged cells cover, so that the rest stay in their columns.
func renderRow(ctx converter.Context, tr *html.Node, row int, covered *[maxSpanColumns]int) []string {
	var cells []string
	for n := range tr.ChildNodes() {
		if !named("td", "th")(n) {
			continue
		}
		for len(cells) < maxSpanColumns && covered[len(cells)] > row {
			cells = append(cells, "")
		}
		column := len(cells)
		cells = append(cells, renderCell(ctx, n))
		for i := column; i < min(column+span(n, "colspan"), maxSpanColumns); i++ {
			covered[i] = row + span(n, "rowspan")
			if i > column {
				cells = append(cells, "")
			}
		}
	}
	return cells
}

func renderCell(ctx converter.Context, cell *html.Node) string {
	var content bytes.Buffer
	ctx.RenderChildNodes(ctx, &content, cell)
	var lines []string
	for line := range strings.Lines(content.String()) {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, strings.ReplaceAll(line, "|", `\|`))
		}
	}
	return strings.Join(lines, "<br>")
}

func span(cell *html.Node, name string) int {
	n, err := strconv.ParseUint(attribute(cell, name), 10, 16)
	if err != nil {
		return 1
	}
	return max(int(n), 1)
}
