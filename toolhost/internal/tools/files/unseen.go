package files

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/errand/errand/internal/agent/tool"
)

// This file is about what a model cannot see in a file that it has read.

// cutEndBytes of a line, before the place where read_file cuts it, are enough to know it again.
const cutEndBytes = 80

var readNotes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(regexp.QuoteMeta(lineCut) + `|(?m)^\[Lines \d+-\d+ of \d+\. For the rest, use offset \d+\.\]`)
})

// checkWhole refuses new content that repeats the old as read_file cut it.
func checkWhole(path string, before, after []byte) error {
	if len(before) > 0 && readNotes().Match(after) && !readNotes().Match(before) || endsAtACut(before, after) {
		return fmt.Errorf("read_file showed only a part of %s, and this would lose the rest of it. Use edit_file on the text that you want to change", path)
	}
	return nil
}

// endsAtACut reports whether a new line ends where an old one was cut.
func endsAtACut(before, after []byte) bool {
	end := func(line []byte) string { return string(line[max(len(line)-cutEndBytes, 0):]) }
	old, cuts := map[string]bool{}, map[string]bool{}
	for line := range bytes.Lines(withoutBOM(before)) {
		line = bytes.TrimRight(line, " \r\n")
		if len(line) > tool.MaxLineRunes/2 {
			old[string(line)] = true
			if start, cut := bytes.CutSuffix(shown(line), []byte(lineCut)); cut {
				cuts[end(bytes.TrimRight(start, " "))] = true
			}
		}
	}
	for line := range bytes.Lines(withoutBOM(after)) {
		line = bytes.TrimRight(line, " \r\n")
		if len(line) > tool.MaxLineRunes/2 && !old[string(line)] && cuts[end(line)] {
			return true
		}
	}
	return false
}

// lookAlike explains a miss if the file has the text but for characters that look the same.
func lookAlike(content []byte, old string) string {
	plain := func(text string) string {
		return strings.Map(func(r rune) rune {
			switch {
			case unicode.Is(unicode.Zs, r):
				return ' '
			case unicode.Is(unicode.Cf, r), r == '\r':
				return -1
			}
			return r
		}, norm.NFC.String(text))
	}
	whole := plain(string(content))
	at := strings.Index(whole, plain(old))
	if at < 0 {
		return ""
	}
	lines := strings.Split(string(withoutBOM(content)), "\n")[strings.Count(whole[:at], "\n"):]
	for _, r := range strings.Join(lines[:strings.Count(old, "\n")+1], "") {
		if r > unicode.MaxASCII && unicode.In(r, unicode.Zs, unicode.Cf, unicode.Mn) && !strings.ContainsRune(old, r) {
			return fmt.Sprintf("The file has that text with %U in it, a no-break space, invisible character or separate accent: copy it, or edit the text around it. ", r)
		}
	}
	return ""
}
