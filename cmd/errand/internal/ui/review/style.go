package review

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"
	"github.com/aymanbagabas/go-udiff"
)

// Span is a stretch of a line that looks the same throughout.
type Span struct {
	Text string `json:"text"`
	// Syntax is "keyword", "string", "number", "comment" or empty.
	Syntax string `json:"syntax,omitempty"`
	// Changed is set where it differs from the line that it replaces.
	Changed bool `json:"changed,omitempty"`
}

// longestStyled is the longest line that is coloured and compared. Minified code would take long, and tell nothing.
const longestStyled = 1000

// Style sets the spans of some consecutive lines. It is the costly part of a diff, so give it only those in view.
func Style(path string, lines []Line) {
	syntax, changed := make([][]stretch, len(lines)), make([][]stretch, len(lines))
	if lexer := lexerFor(path); lexer != nil {
		for start := 0; start < len(lines); {
			end := start + 1
			for end < len(lines) && lines[end].Kind != Header {
				end++
			}
			colour(lexer, lines[start:end], Added, syntax[start:end])
			colour(lexer, lines[start:end], Removed, syntax[start:end])
			start = end
		}
	}
	markWords(lines, changed)
	for i := range lines {
		lines[i].Spans = spans(lines[i].Text, syntax[i], changed[i])
	}
}

// stretch is the bytes [start, end) of a line.
type stretch struct {
	start, end int
	syntax     string
}

// lexersByName spares a match against the patterns of every language, which takes milliseconds.
var lexersByName sync.Map

func lexerFor(name string) chroma.Lexer {
	key := path.Base(name)
	if extension := path.Ext(key); extension != "" && extension != ".txt" {
		key = "file" + extension
	}
	known, found := lexersByName.Load(key)
	if !found {
		known = lexers.Match(key)
		lexersByName.Store(key, known)
	}
	lexer, _ := known.(chroma.Lexer)
	return lexer
}

// colour lexes one side of a hunk as a whole, so that a comment or a string can span lines.
func colour(lexer chroma.Lexer, lines []Line, side LineKind, found [][]stretch) {
	var source strings.Builder
	var positions []int
	for i, line := range lines {
		if (line.Kind == side || line.Kind == Same) && len(line.Text) <= longestStyled && !line.Continued {
			positions, found[i] = append(positions, i), nil
			source.WriteString(line.Text + "\n")
		}
	}
	tokens, err := lexer.Tokenise(nil, source.String())
	if err != nil {
		return // the text is shown all the same
	}
	row, column := 0, 0
	for token := tokens(); token != chroma.EOF; token = tokens() {
		for part := range strings.Lines(token.Value) {
			if kind := syntaxOf(token.Type); kind != "" && row < len(positions) {
				found[positions[row]] = append(found[positions[row]], stretch{column, column + len(part), kind})
			}
			column += len(part)
			if strings.HasSuffix(part, "\n") {
				row, column = row+1, 0
			}
		}
	}
}

func syntaxOf(token chroma.TokenType) string {
	switch {
	case token.InCategory(chroma.Keyword), token == chroma.NameTag:
		return "keyword"
	case token.InSubCategory(chroma.LiteralString):
		return "string"
	case token.InSubCategory(chroma.LiteralNumber):
		return "number"
	case token.InCategory(chroma.Comment):
		return "comment"
	}
	return ""
}

// markWords compares each removed line with the added one in its place, where a change has as many of each.
func markWords(lines []Line, changed [][]stretch) {
	count := func(from int, kind LineKind) (n int) {
		for from+n < len(lines) && lines[from+n].Kind == kind {
			n++
		}
		return n
	}
	for at := 0; at < len(lines); {
		removed := count(at, Removed)
		added := count(at+removed, Added)
		for i := at; i < at+removed && added == removed; i++ {
			changed[i], changed[i+removed] = compareWords(lines[i].Text, lines[i+removed].Text)
		}
		at += max(1, removed+added)
	}
}

var word = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\pL\pN_]+|\s+|.`) })

// compareWords marks nothing if less than a third of the line is left, since then it is another line.
func compareWords(before, after string) (removed, added []stretch) {
	if max(len(before), len(after)) > longestStyled {
		return nil, nil
	}
	oneALine := func(line string) string { return strings.Join(word().FindAllString(line, -1), "\n") + "\n" }
	size := func(words string) int { return len(words) - strings.Count(words, "\n") }
	old := oneALine(before)
	shift, kept := 0, len(before)
	for _, edit := range udiff.Lines(old, oneALine(after)) {
		start, gone, come := size(old[:edit.Start]), size(old[edit.Start:edit.End]), size(edit.New)
		removed, added = append(removed, stretch{start: start, end: start + gone}), append(added, stretch{start: start + shift, end: start + shift + come})
		shift, kept = shift+come-gone, kept-gone
	}
	if 3*kept < len(before) {
		return nil, nil
	}
	return removed, added
}

// spans cuts a line wherever a colour or a changed word begins or ends. They hold the line's own text, whatever a lexer made of it.
func spans(line string, syntax, changed []stretch) (all []Span) {
	cuts := []int{0, len(line)}
	for _, each := range slices.Concat(syntax, changed) {
		cuts = append(cuts, each.start, each.end)
	}
	cuts = slices.DeleteFunc(cuts, func(at int) bool { return at > len(line) || at < len(line) && !utf8.RuneStart(line[at]) })
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	all = []Span{}
	for i, start := range cuts[:len(cuts)-1] {
		covers := func(each stretch) bool { return each.start <= start && start < each.end }
		span := Span{Text: line[start:cuts[i+1]], Changed: slices.ContainsFunc(changed, covers)}
		if at := slices.IndexFunc(syntax, covers); at >= 0 {
			span.Syntax = syntax[at].syntax
		}
		all = append(all, span)
	}
	return all
}
