package workspace

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// Glob is a pattern as people and models mean it. Brackets are a class or else part of a name,
// as in app/[id]/page.tsx, and an accent matches however it is composed.
type Glob struct{ asClass, asName string }

var bracketsAsName = strings.NewReplacer(`\[`, `\[`, `\]`, `\]`, "[", `\[`, "]", `\]`)

// NewGlob reads a pattern in the syntax of doublestar.
func NewGlob(pattern string) Glob {
	pattern = norm.NFC.String(pattern)
	return Glob{pattern, bracketsAsName.Replace(pattern)}
}

// Match reports whether the glob matches a whole path.
func (g Glob) Match(name string) bool {
	name = norm.NFC.String(name)
	return doublestar.MatchUnvalidated(g.asClass, name) || g.asName != g.asClass && doublestar.MatchUnvalidated(g.asName, name)
}
