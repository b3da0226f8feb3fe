package web

import (
	"regexp"
	"strings"
	"unicode/utf16"

	"github.com/aymanbagabas/go-udiff"
)

// longestCompared is the longest line whose words are compared. Minified code would take long, and tell nothing.
const longestCompared = 1000

var word = regexp.MustCompile(`[\pL\pN_]+|\s+|.`)

// markWords compares each removed line with the added one in its place, where a change has as many of each.
func markWords(lines []diffLine) []diffLine {
	count := func(from int, kind string) (n int) {
		for from+n < len(lines) && lines[from+n].Kind == kind {
			n++
		}
		return n
	}
	for at := 0; at < len(lines); {
		removed := count(at, "removed")
		added := count(at+removed, "added")
		for i := 0; i < removed && added == removed; i++ {
			compareWords(&lines[at+i], &lines[at+removed+i])
		}
		at += max(1, removed+added)
	}
	return lines
}

// compareWords marks nothing if less than a third of the line is left, since then it is another line.
func compareWords(before, after *diffLine) {
	if max(len(before.Text), len(after.Text)) > longestCompared {
		return
	}
	oneALine := func(line string) string { return strings.Join(word.FindAllString(line, -1), "\n") + "\n" }
	units := func(words string) int { return len(utf16.Encode([]rune(strings.ReplaceAll(words, "\n", "")))) }
	old := oneALine(before.Text)
	var removed, added []int
	shift, kept := 0, units(old)
	for _, edit := range udiff.Lines(old, oneALine(after.Text)) {
		start, gone, come := units(old[:edit.Start]), units(old[edit.Start:edit.End]), units(edit.New)
		removed, added = append(removed, start, start+gone), append(added, start+shift, start+shift+come)
		shift, kept = shift+come-gone, kept-gone
	}
	if 3*kept >= units(old) {
		before.Changed, after.Changed = removed, added
	}
}
