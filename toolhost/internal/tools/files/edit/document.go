package edit

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/internal/patch"
)

const (
	bom = "\ufeff"
	// unknown is what a model is shown for each byte that is not UTF-8.
	unknown = "\ufffd"
)

// document is a file both as it is stored and as a model is shown it.
type document struct {
	bom string
	raw string // the rest of the file
	// text is raw with LF for CRLF, and unknown for each byte that is not UTF-8.
	text        string
	lastLineEnd string
}

func parse(content []byte) document {
	var doc document
	var marked bool
	doc.raw, marked = strings.CutPrefix(string(content), bom)
	if marked {
		doc.bom = bom
	}
	doc.lastLineEnd = lineEnd(doc.raw[:strings.LastIndexByte(doc.raw, '\n')+1], "\n")
	doc.text = asShown(doc.raw)
	return doc
}

func asShown(s string) string {
	if !utf8.ValidString(s) {
		s = string([]rune(s))
	}
	return strings.ReplaceAll(s, "\r\n", "\n")
}

// normalize brings a model's string into the form of text.
func (d document) normalize(s string) string {
	return asShown(strings.TrimPrefix(s, d.bom))
}

// advance returns the offset in raw that lies n bytes of text after the offset at.
func (d document) advance(at, n int) int {
	for n > 0 {
		r, size := utf8.DecodeRuneInString(d.raw[at:])
		n -= utf8.RuneLen(r)
		if r == '\r' && strings.HasPrefix(d.raw[at:], "\r\n") {
			size++
		}
		at += size
	}
	return at
}

// splice replaces old at each of its places in text, and returns the file's new bytes.
func (d document) splice(places []int, old, replacement string) ([]byte, error) {
	out := append(make([]byte, 0, len(d.bom)+len(d.raw)+len(replacement)), d.bom...)
	if d.text == d.raw {
		from := 0
		for _, at := range places {
			out = append(append(out, d.raw[from:at]...), replacement...)
			from = at + len(old)
		}
		return append(out, d.raw[from:]...), nil
	}
	change := change{edits: patch.Edits([]byte(old), []byte(replacement)), lines: slices.Collect(strings.Lines(replacement))}
	textFrom, from, newline := 0, 0, -1
	for _, at := range places {
		start := d.advance(from, at-textFrom)
		end := d.advance(start, len(old))
		if newline < start {
			newline = d.newlineFrom(start)
		}
		out = append(out, d.raw[from:start]...)
		var err error
		if out, err = change.apply(out, d.raw[start:end], d.lineEndAt(newline)); err != nil {
			return nil, err
		}
		textFrom, from = at+len(old), end
	}
	return append(out, d.raw[from:]...), nil
}

func (d document) newlineFrom(at int) int {
	if n := strings.IndexByte(d.raw[at:], '\n'); n >= 0 {
		return at + n
	}
	return len(d.raw)
}

// lineEndAt returns the line end at an offset from newlineFrom. A last line without one takes the one before.
func (d document) lineEndAt(newline int) string {
	if newline == len(d.raw) {
		return d.lastLineEnd
	}
	return lineEnd(d.raw[:newline+1], "\n")
}

func lineEnd(line, otherwise string) string {
	switch {
	case strings.HasSuffix(line, "\r\n"):
		return "\r\n"
	case strings.HasSuffix(line, "\n"):
		return "\n"
	}
	return otherwise
}

// change is a replacement, line by line, so that the lines it repeats keep their bytes.
type change struct {
	edits []patch.Edit
	lines []string
}

// apply appends the changed form of matched, which is raw. A new line ends as the one it replaces or follows.
func (c change) apply(out []byte, matched, ending string) ([]byte, error) {
	old := slices.Collect(strings.Lines(matched))
	lossy := !utf8.ValidString(matched)
	kept := 0
	for _, edit := range c.edits {
		for _, line := range old[kept:edit.Start] {
			out, ending = append(out, line...), lineEnd(line, ending)
		}
		lines := c.lines[edit.NewStart:edit.NewEnd]
		if lossy {
			var err error
			if lines, err = restoreBytes(old[edit.Start:edit.End], lines); err != nil {
				return nil, err
			}
		}
		for i, line := range lines {
			if replaced := edit.Start + i; replaced < edit.End {
				ending = lineEnd(old[replaced], ending)
			}
			body, ended := strings.CutSuffix(line, "\n")
			out = append(out, body...)
			if ended {
				out = append(out, ending...)
			}
		}
		kept = edit.End
	}
	return append(out, strings.Join(old[kept:], "")...), nil
}

// restoreBytes puts back, in order, the bytes of old that lines shows as unknown.
func restoreBytes(old, lines []string) ([]string, error) {
	parts := strings.Split(strings.Join(lines, ""), unknown)
	if len(parts) == 1 {
		return lines, nil
	}
	var originals []string
	for rest := strings.Join(old, ""); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == utf8.RuneError {
			originals = append(originals, rest[:size])
		}
		rest = rest[size:]
	}
	if len(originals) != len(parts)-1 {
		return nil, errors.New(unknown + " stands for bytes that are not UTF-8, and this change would lose some; " +
			"use edit_file on the text around them")
	}
	for i, original := range originals {
		parts[i] += original
	}
	return slices.Collect(strings.Lines(strings.Join(parts, ""))), nil
}
