package web

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// diff is a proposal as a person reviews it.
type diff struct {
	Proposal shown      `json:"proposal"`
	Lines    []diffLine `json:"lines"`
	// Allowable says that allowing its path would spare the next question.
	Allowable bool `json:"allowable"`
}

type diffLine struct {
	// Kind is "added", "removed", "same", or "note" for a line that is in neither file.
	Kind string `json:"kind"`
	// Old and New are its line numbers, where it has them.
	Old  int    `json:"old,omitempty"`
	New  int    `json:"new,omitempty"`
	Text string `json:"text"`
	// Hidden says that Text spells out something invisible, other than a CRLF's return.
	Hidden bool `json:"hidden,omitempty"`
	// Changed has the start and the end of each stretch that differs from its counterpart, in UTF-16 units.
	Changed []int `json:"changed,omitempty"`
}

func (s *Server) diff(ctx context.Context, id string) (diff, error) {
	if err := requireProposals(id); err != nil {
		return diff{}, err
	}
	list, err := s.client.Patches(ctx, id)
	if err != nil {
		return diff{}, err
	}
	if len(list.GetPatches()) == 0 {
		return diff{}, fmt.Errorf("%w: %s was pruned", client.ErrNotFound, id)
	}
	return diffOf(list.GetPatches()[0]), nil
}

func diffOf(file *pb.Patch) diff {
	return diff{shown{file.GetProposal()}, markWords(diffLines(string(patch.Readable(file.GetDiff())))), taskstate.Allowable(file.GetProposal())}
}

// diffLines numbers the lines of one file's patch. It leaves out the headers that repeat the path.
func diffLines(unified string) []diffLine {
	lines := []diffLine{}
	var before, after int
	inHunk := false
	for raw := range strings.Lines(unified) {
		raw = strings.TrimSuffix(raw, "\n")
		line := diffLine{Kind: "note"}
		switch {
		case strings.HasPrefix(raw, "@@ "):
			ranges := strings.Fields(raw)
			before, after, inHunk = firstLine(ranges[1]), firstLine(ranges[2]), true
		case !inHunk && patch.OnlyNames(raw):
			continue
		case raw[0] == '+':
			line, raw = diffLine{Kind: "added", New: after}, raw[1:]
			after++
		case raw[0] == '-':
			line, raw = diffLine{Kind: "removed", Old: before}, raw[1:]
			before++
		case raw[0] == ' ':
			line, raw = diffLine{Kind: "same", Old: before, New: after}, raw[1:]
			before, after = before+1, after+1
		}
		line.Text = text.Visible(raw)
		if line.Text != raw {
			content := strings.TrimSuffix(raw, "\r")
			line.Hidden = text.Visible(content) != content
		}
		lines = append(lines, line)
	}
	return lines
}

// firstLine reads the start of a hunk's range, such as "-12,7".
func firstLine(span string) int {
	start, _, _ := strings.Cut(span[1:], ",")
	number, _ := strconv.Atoi(start) // the patch is errand's own
	return number
}
