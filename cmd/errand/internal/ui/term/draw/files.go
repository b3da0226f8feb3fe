package draw

import (
	"fmt"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/review"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
)

// outputLines is how much of a failed check is shown beside a diff. The verdict is at the end.
const outputLines = 12

// FileList draws a change's list. Of many files it gives the folders, and names those that deserve a look.
func FileList(files []review.File, width int) []string {
	lines := Overview(files, width)
	for _, file := range files {
		if len(files) <= report.MaxListed {
			lines = append(lines, Hang("  ", FileRow(file), width)...)
		}
	}
	return lines
}

// Overview counts a change's files and, if they are too many to list, warns of the flagged ones.
func Overview(files []review.File, width int) []string {
	var added, removed int32
	var paths []string
	for _, file := range files {
		added, removed, paths = added+file.GetAddedLines(), removed+file.GetRemovedLines(), append(paths, file.GetPath())
	}
	lines := Wrap(Bold.On(review.Summary(files))+"  "+lineCounts(added, removed), width)
	if len(files) > report.MaxListed {
		lines = append(lines, Hang("  ", "in "+Line(report.Folders(paths)), width)...)
		for _, warning := range review.Warnings(files) {
			lines = append(lines, Hang(Yellow.With(Bold).On("! "), Yellow.On(Line(warning)), width)...)
		}
	}
	return lines
}

func lineCounts(added, removed int32) string {
	return Green.On(fmt.Sprint("+", added)) + " " + Red.On(fmt.Sprint("-", removed))
}

// FileRow draws a file's kind, path, size and flags.
func FileRow(file review.File) string {
	kind := map[review.Kind]Ink{review.New: Green, review.Deleted: Red.With(Bold), review.Action: Yellow}[file.Kind].On(Pad(string(file.Kind), len(review.Changed)))
	parts := []string{kind, Name(file.GetPath())}
	if detail := file.Detail(); detail != "" {
		parts = append(parts, Yellow.On(Name(detail)))
	}
	if file.GetAddedLines()+file.GetRemovedLines() > 0 {
		parts = append(parts, lineCounts(file.GetAddedLines(), file.GetRemovedLines()))
	}
	if len(file.Flags) > 0 {
		parts = append(parts, Yellow.With(Bold).On("! "+strings.Join(file.Flags, ", ")))
	}
	if file.GetAmendment() != nil {
		parts = append(parts, Cyan.On("as you changed it"))
	}
	if file.Folded {
		parts = append(parts, Faint.On("generated"))
	}
	return strings.Join(parts, " ")
}

// Patch lays out a proposal for review: its path and state, its checks and its whole diff.
func Patch(shown *pb.Patch, width int) []string {
	proposal := shown.GetProposal()
	lines := Wrap(Bold.On(Name(proposal.GetPath()))+" "+Size(proposal), width)
	lines = append(lines, Wrap(Faint.On(Line(proposal.GetId()))+" "+State(proposal.GetState()), width)...)
	if reason := proposal.GetReason(); reason != "" {
		lines = append(lines, Wrap(Prose(reason), width)...)
	}
	for _, check := range proposal.GetChecks() {
		lines = append(lines, Verdict(check, width)...)
	}
	return append(append(lines, ""), Diff(shown, width)...)
}

// Verdict sums up a check and, unless it passed, quotes the end of its output.
func Verdict(check *pb.Check, width int) []string {
	lines := Wrap(Check(check), width)
	output := strings.TrimSpace(Prose(check.GetOutput()))
	if check.GetState() == pb.CheckState_CHECK_STATE_PASSED || output == "" {
		return lines
	}
	quoted := Wrap(output, width-2)
	if len(quoted) > outputLines {
		quoted = append([]string{"…"}, quoted[len(quoted)-outputLines:]...)
	}
	for _, line := range quoted {
		lines = append(lines, Faint.On("│ ")+line)
	}
	return lines
}
