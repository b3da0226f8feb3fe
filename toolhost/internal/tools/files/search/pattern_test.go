package search

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestThePrefilterNeverChangesTheResult(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	letters := []string{"a", "A", "b", "k", "K", "\u212a", "s", "S", "\u017f", "é", "É", "σ", "ς", "一", "\ufffd", "1", "@", "`", " "}
	atoms := slices.Concat(letters, letters, []string{".", "^", "$", `\b`, `\d`, `\s`, `\n`, `\r`, "[ab]", "[Kk]", "[^a]", `[a\x{fffd}]`, `\x{d800}`, "(?i)", "(?:)"})
	var expression func(depth int) string
	expression = func(depth int) string {
		switch kind := random.IntN(6); {
		case depth == 0:
			return pick(atoms)
		case kind == 0:
			return expression(depth-1) + "|" + expression(depth-1)
		case kind == 1:
			return pick([]string{"(", "(?i:", "(?-i:"}) + expression(depth-1) + pick([]string{")", ")*", ")+", ")?", "){0,2}", "){2}"})
		}
		return expression(depth-1) + expression(random.IntN(depth))
	}
	var text strings.Builder
	pieces := slices.Concat(letters, []string{"\n", "\r\n", "\xe9", "\xc5"})
	for range 800 {
		text.WriteString(pick(pieces))
	}
	content, filtered := []byte(text.String()), 0
	for range 4000 {
		source := pick([]string{"", "(?i)"}) + expression(random.IntN(4))
		pattern, err := Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		part := content[random.IntN(len(content)):]
		got, want := pattern.match(t.Context(), part, len(part)), (&Pattern{re: pattern.re}).match(t.Context(), part, len(part))
		if !slices.EqualFunc(got, want, func(a, b Hit) bool { return a.Line == b.Line && string(a.Text) == string(b.Text) }) {
			t.Fatalf("%q: %d hits, want %d", source, len(got), len(want))
		}
		if len(pattern.prefilter) > 0 && len(want) > 0 {
			filtered++
		}
	}
	if filtered < 1000 {
		t.Errorf("only %d patterns had both a prefilter and a hit", filtered)
	}
}

func TestThePrefilterPicksTheTellingLiteral(t *testing.T) {
	for source, want := range map[string]string{`func \w+Handler\(`: "Handler(", `(?i)\bMutex`: "mutex", `\s+(TODO|FIXME):`: "TODO"} {
		if pattern, err := Compile(source); err != nil || string(pattern.prefilter[0].text) != want {
			t.Errorf("%s: got %q, %v", source, pattern.prefilter[0].text, err)
		}
	}
}
