// Package patch writes the difference between two versions of a file as a patch that git applies.
package patch

import (
	"bytes"
	"fmt"
	"io/fs"
	"strings"
)

const contextLines = 3

// File is one version of a file, or its absence.
type File struct {
	Content []byte
	// Mode is the permission bits, or fs.ModeSymlink for a link, whose content is its target.
	Mode   fs.FileMode
	Exists bool
}

// IsLink reports whether the file is a symbolic link.
func (f File) IsLink() bool { return f.Mode&fs.ModeSymlink != 0 }

// Unified returns a git-style patch from before, at one path, to after, at the same or another.
// It is empty if they are the same.
func Unified(oldPath, path string, before, after File) []byte {
	if before.Exists && after.Exists && before.IsLink() != after.IsLink() { // git has no one patch for that
		return append(Unified(oldPath, oldPath, before, File{}), Unified(path, path, File{}, after)...)
	}
	sameContent := before.Exists == after.Exists && bytes.Equal(before.Content, after.Content)
	if sameContent && oldPath == path && before.Mode == after.Mode {
		return nil
	}
	var out bytes.Buffer
	from, to := quote("a/"+oldPath), quote("b/"+path)
	fmt.Fprintf(&out, "diff --git %s %s\n", from, to)
	switch {
	case !before.Exists:
		from = "/dev/null"
		fmt.Fprintf(&out, "new file mode %s\n", gitMode(after.Mode))
	case !after.Exists:
		to = "/dev/null"
		fmt.Fprintf(&out, "deleted file mode %s\n", gitMode(before.Mode))
	case before.Mode != after.Mode:
		fmt.Fprintf(&out, "old mode %o\nnew mode %o\n", Mode(before.Mode), Mode(after.Mode))
	}
	if oldPath != path {
		fmt.Fprintf(&out, "rename from %s\nrename to %s\n", quote(oldPath), quote(path))
	}
	if !sameContent && Binary(before, after) {
		writeBinary(&out, before, after)
		return out.Bytes()
	}
	c := compare(before.Content, after.Content)
	if len(c.edits) > 0 {
		fmt.Fprintf(&out, "--- %s\n+++ %s\n", terminate(from), terminate(to))
	}
	for _, hunk := range hunks(c.edits) {
		c.writeHunk(&out, hunk)
	}
	return out.Bytes()
}

// OnlyNames reports whether a line above a patch's hunks says no more than the file's name.
func OnlyNames(header string) bool {
	return strings.HasPrefix(header, "diff ") || strings.HasPrefix(header, "--- ") || strings.HasPrefix(header, "+++ ")
}

// Count returns how many lines a patch adds and removes.
func Count(diff []byte) (added, removed int) {
	inHunk := false
	for line := range bytes.Lines(diff) {
		switch {
		case line[0] == '@' || line[0] == 'd':
			inHunk = line[0] == '@'
		case inHunk && line[0] == '+':
			added++
		case inHunk && line[0] == '-':
			removed++
		}
	}
	return added, removed
}

func (c comparison) writeHunk(out *bytes.Buffer, edits []Edit) {
	first, last := edits[0], edits[len(edits)-1]
	lead, trail := min(contextLines, first.Start), min(contextLines, len(c.before)-last.End)
	fmt.Fprintf(out, "@@ -%s +%s @@\n",
		span(c.skipped+first.Start-lead, c.skipped+last.End+trail),
		span(c.skipped+first.NewStart-lead, c.skipped+last.NewEnd+trail))
	at := first.Start - lead
	for _, edit := range edits {
		writeLines(out, ' ', c.before[at:edit.Start])
		writeLines(out, '-', c.before[edit.Start:edit.End])
		writeLines(out, '+', c.after[edit.NewStart:edit.NewEnd])
		at = edit.End
	}
	writeLines(out, ' ', c.before[at:at+trail])
}

func writeLines(out *bytes.Buffer, sign byte, lines []string) {
	for _, line := range lines {
		out.WriteByte(sign)
		out.WriteString(line)
		if !strings.HasSuffix(line, "\n") {
			out.WriteString("\n\\ No newline at end of file\n")
		}
	}
}

func span(start, end int) string {
	switch end - start {
	case 0:
		return fmt.Sprintf("%d,0", start)
	case 1:
		return fmt.Sprint(start + 1)
	}
	return fmt.Sprintf("%d,%d", start+1, end-start)
}

func gitMode(mode fs.FileMode) string {
	switch {
	case mode&fs.ModeSymlink != 0:
		return "120000"
	case mode&0o100 != 0:
		return "100755"
	}
	return "100644"
}

// quote writes a name as git does with core.quotePath off.
func quote(name string) string {
	var quoted strings.Builder
	for _, b := range []byte(name) {
		switch {
		case b == '"' || b == '\\':
			quoted.Write([]byte{'\\', b})
		case b < ' ' || b == 0x7f:
			fmt.Fprintf(&quoted, `\%03o`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	if quoted.Len() == len(name) {
		return name
	}
	return `"` + quoted.String() + `"`
}

// terminate marks the end of a name with spaces, which could be taken for a timestamp.
func terminate(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}
