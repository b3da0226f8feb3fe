// Package answers lays out what a campaign's repositories answered to one question.
package answers

import (
	"cmp"
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/campaign"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Table returns a heading, and a row for each repository: its name, each property of the schema or else the whole answer, and why it has none.
func Table(asked *pb.Campaign) [][]string {
	var properties []string
	for name := range gjson.Get(asked.GetRequest().GetTask().GetOutputSchema(), "properties").ForEach {
		properties = append(properties, name.Str)
	}
	heading := append([]string{"repository"}, properties...)
	if len(properties) == 0 {
		heading = append(heading, "answer")
	}
	table := [][]string{append(heading, "error")}
	for _, repo := range asked.GetRepos() {
		row, failure := []string{repo.GetName()}, ""
		for _, name := range properties {
			row = append(row, gjson.Get(repo.GetAnswer(), gjson.Escape(name)).String())
		}
		if len(properties) == 0 {
			row = append(row, repo.GetAnswer())
		}
		if repo.GetState() != campaign.Unchanged {
			failure = cmp.Or(repo.GetError(), report.RepoState(repo.GetState()))
		}
		table = append(table, append(row, failure))
	}
	return table
}

// WriteCSV puts an apostrophe before each cell that a spreadsheet would take for a formula.
func WriteCSV(to io.Writer, table [][]string) error {
	safe := make([][]string, len(table))
	for i, row := range table {
		for _, cell := range row {
			start := strings.TrimSpace(cell)
			if _, notNumber := strconv.ParseFloat(cell, 64); notNumber != nil && start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
				cell = "'" + cell
			}
			safe[i] = append(safe[i], text.Visible(cell))
		}
	}
	return csv.NewWriter(to).WriteAll(safe)
}
