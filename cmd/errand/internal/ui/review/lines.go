package review

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// LineKind is what a line of a diff is.
type LineKind string

// The kinds of line. A Header begins a hunk, and a Note is in neither file.
const (
	Added   LineKind = "added"
	Removed LineKind = "removed"
	Same    LineKind = "same"
	Header  LineKind = "hunk"
	Note    LineKind = "note"
)

// Line is one line of a diff, or a piece of a very long one.
type Line struct {
	Kind LineKind `json:"kind"`
	// Old and New are its numbers in the two files, and Hunk that of its hunk. Each is zero where it has none.
	Old  int `json:"old,omitempty"`
	New  int `json:"new,omitempty"`
	Hunk int `json:"hunk,omitempty"`
	// Continued is set for each piece of a long line but the first.
	Continued bool `json:"continued,omitempty"`
	// Text is safe to show. Hidden says that it spells out something invisible, other than a CRLF's return.
	Text   string `json:"-"`
	Hidden bool   `json:"hidden,omitempty"`
	// Spans are the text in parts, once [Style] has run.
	Spans []Span `json:"spans"`
}

// longestPiece keeps a page of lines small, even for a file that is one line.
const longestPiece = 2000

// Lines numbers a patch's lines. It leaves out the headers that only repeat the path.
func Lines(shown *pb.Patch) (lines []Line) {
	commits := taskstate.IsGit(shown.GetProposal())
	var at Line // the numbers of the next line
	inHunk := false
	for raw := range strings.Lines(string(patch.Readable(shown.GetDiff()))) {
		raw = strings.TrimSuffix(raw, "\n")
		if commits || taskstate.IsAction(shown.GetProposal()) { // these are comments, so that git apply passes over them
			raw = strings.TrimPrefix(raw, "# ")
		}
		line := Line{Kind: Note}
		switch sign := raw[:min(1, len(raw))]; {
		case !taskstate.IsAction(shown.GetProposal()) && hunkHeader().MatchString(raw):
			starts := hunkHeader().FindStringSubmatch(raw)
			at.Old, _ = strconv.Atoi(starts[1]) // the expression matches only digits
			at.New, _ = strconv.Atoi(starts[2])
			at.Hunk, inHunk = at.Hunk+1, true
			line = Line{Kind: Header, Hunk: at.Hunk}
		case inHunk && sign == "+":
			line, raw, at.New = Line{Kind: Added, New: at.New, Hunk: at.Hunk}, raw[1:], at.New+1
		case inHunk && sign == "-":
			line, raw, at.Old = Line{Kind: Removed, Old: at.Old, Hunk: at.Hunk}, raw[1:], at.Old+1
		case inHunk && sign == " ":
			line, raw = Line{Kind: Same, Old: at.Old, New: at.New, Hunk: at.Hunk}, raw[1:]
			at.Old, at.New = at.Old+1, at.New+1
		case inHunk && sign == `\`:
			line.Hunk = at.Hunk
		case !commits && !taskstate.IsAction(shown.GetProposal()) && patch.OnlyNames(raw):
			inHunk = false
			continue
		default:
			inHunk = false
		}
		lines = appendPieces(lines, line, raw)
	}
	return lines
}

var hunkHeader = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})`) })

func appendPieces(lines []Line, line Line, raw string) []Line {
	rest := text.Visible(raw)
	if content := strings.TrimSuffix(raw, "\r"); rest != raw {
		line.Hidden = text.Visible(content) != content
	}
	for first := true; first || rest != ""; first = false {
		end := min(len(rest), longestPiece)
		for end < len(rest) && !utf8.RuneStart(rest[end]) {
			end--
		}
		line.Text, rest, line.Continued = rest[:end], rest[end:], !first
		lines = append(lines, line)
	}
	return lines
}

// Hunks returns how many hunks a person can take or leave one by one. It is zero for what is decided on whole.
func Hunks(file File, lines []Line) int {
	link := file.GetBaseMode() == patch.LinkMode || file.GetNewMode() == patch.LinkMode
	if len(lines) == 0 || link || file.Kind == Commits || file.Kind == Action || taskstate.InConflict(file.Proposal) {
		return 0
	}
	return lines[len(lines)-1].Hunk
}

// Editable reports whether a person can give a text of their own for a file.
func Editable(file File) bool {
	link := file.GetBaseMode() == patch.LinkMode || file.GetNewMode() == patch.LinkMode
	return taskstate.Undecided(file.Proposal) && file.Kind != Commits && file.Kind != Action && !link && !file.GetBinary() &&
		(file.GetConflict() != nil || !taskstate.InConflict(file.Proposal))
}

// Comment words a remark on a line for the agent, which has to find that line in the file.
func Comment(path string, line Line, remark string) string {
	switch quoted := text.Brief(line.Text, 200); {
	case line.New > 0:
		return fmt.Sprintf("%s:%d `%s`: %s", path, line.New, quoted, remark)
	case line.Old > 0:
		return fmt.Sprintf("%s, removed line %d `%s`: %s", path, line.Old, quoted, remark)
	}
	return path + ": " + remark
}

// Comments makes one message of a review's comments.
func Comments(comments []string) string {
	return "My comments on your change:\n- " + strings.Join(comments, "\n- ")
}

// Redo is the message that has the agent make a conflicting change again.
func Redo(path string) string {
	return "Your change to " + path + " clashed with my edits, and was not written. Read the file as it is now, and make the change again on top of mine."
}
