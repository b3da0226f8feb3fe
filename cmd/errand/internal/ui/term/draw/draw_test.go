package draw

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

func plain(lines []string) string { return ansi.Strip(strings.Join(lines, "\n")) }

// jumble returns up to most pieces, picked at random.
func jumble(random *rand.Rand, most int, pieces ...string) string {
	var out strings.Builder
	for range random.IntN(most) {
		out.WriteString(pieces[random.IntN(len(pieces))])
	}
	return out.String()
}

func TestWrapFitsAndLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
	for range 2000 {
		s, width := jumble(random, 40, "a", "word", " ", "   ", "-", "--", "日本語", "🙂", "\n", "\t", "é", Bold.On("bold words")), 2+random.IntN(30)
		lines := Wrap(s, width)
		for _, line := range lines {
			if Width(line) > width {
				t.Fatalf("Wrap(%q, %d) has the line %q", s, width, line)
			}
		}
		if squeeze(plain(lines)) != squeeze(ansi.Strip(s)) {
			t.Fatalf("Wrap(%q, %d) = %q", s, width, lines)
		}
	}
}

func TestWrapKeepsAFlagWhole(t *testing.T) {
	if got, want := plain(Wrap("run it with --max-steps 9", 18)), "run it with\n--max-steps 9"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func diff(unified string, width int) []string {
	return Diff(&pb.Patch{Proposal: &pb.Proposal{Path: "f.go"}, Diff: []byte(unified)}, width)
}

func TestDiffHidesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 1000 {
		added := "+" + jumble(random, 60, "a", "+", "     ", "日本", "👍🏽", "❤️", "\x1b[2K", "\r", "\u202e", "\xff") + "x"
		width := 5 + random.IntN(40)
		lines := diff("--- a/f\n+++ b/f\n@@ -0,0 +1 @@\n"+added+"\n", width)
		lines = lines[slices.IndexFunc(lines, func(line string) bool { return regexp.MustCompile(`^(  1 )?\+`).MatchString(ansi.Strip(line)) }):]
		for _, line := range lines {
			if max(Width(line), ansi.StringWidthWc(line)) > width {
				t.Fatalf("%q is wider than %d", line, width)
			}
		}
		if got := regexp.MustCompile(`^  1 |\n *`+continued).ReplaceAllString(plain(lines), ""); got != text.Visible(added) {
			t.Fatalf("%q is shown as %q", added, got)
		}
	}
}

func TestDiffShowsChangesOfWhitespaceAndLinesLikeHeaders(t *testing.T) {
	got := plain(diff("diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n-\tcc\n--- a/x\n+    cc \n+++ b/x\n", 80))
	if want := "     @@ -1,2 +1,2 @@\n1   -→   cc\n2   --- a/x\n  1 +    cc·\n  2 +++ b/x"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestMarkdown(t *testing.T) {
	for source, want := range map[string]string{
		"# Title\r\n\r\nSome **bold** and `a &amp; b`.":     "Title\n\nSome bold and a &amp; b.",
		"1. one two three four five six seven\n   - nested": "1. one two three four five six\n   seven\n   • nested",
		"> quoted\n\n```go\nif a {\n}\n```":                 "│ quoted\n\n  if a {\n  }",
		"[docs](http://a.test/x) ![](b.png)":                "docs (http://a.test/x)  (b.png)",
		"a <b>c</b>\n\n<!-- hidden\n-->":                    "a <b>c</b>\n\n<!-- hidden\n-->",
		`\*a\* &lt; \&amp;`:                                 "*a* < &amp;",
		"&#27;[2J &#x202e; &rlm;":                           `\x1b[2J \u{202e} \u{200f}`,
		"| a | b |\n|---|---|\n| 日本 | 2 |":                  "╭──────┬───╮\n│ a    │ b │\n│ 日本 │ 2 │\n╰──────┴───╯",
	} {
		if got := plain(Markdown(source, 32)); got != want {
			t.Errorf("%q: got\n%s\nwant\n%s", source, got, want)
		}
	}
}

func TestMarkdownWrapsAWideTable(t *testing.T) {
	lines := Markdown("| name | "+strings.Repeat("head ", 12)+"|\n|---|---|\n| a | "+strings.Repeat("word ", 30)+"|", 40)
	if got := plain(lines); Width(lines[0]) > 40 || strings.Count(got, "word") != 30 || strings.Count(got, "head") != 12 {
		t.Errorf("got\n%s", got)
	}
}

func TestMarkdownEmitsOnlyItsOwnStyles(t *testing.T) {
	random, styles := rand.New(rand.NewPCG(3, 3)), regexp.MustCompile("\x1b\\[[0-9;]*m")
	for range 3000 {
		source := jumble(random, 25, "&#27;", "&#x9b;", "&#7;", "&#13;", "&amp;#27;", "&rlm;", "\x1b", "\r", "[8m", "]8;;", "[", "](", ")", "<", ">", "http://a",
			"`", "```", "\n", "\n\n", "|", "|-|\n", "- ", "> ", "# ", "*", "\\", "    ", "a")
		shown := strings.Join(Markdown(source, 30), "\n")
		if strings.Contains(shown, "\x1b[8m") || strings.ContainsFunc(styles.ReplaceAllString(shown, ""), func(r rune) bool {
			return r != '\n' && unicode.In(r, unicode.Cc, unicode.Cf)
		}) {
			t.Fatalf("%q is shown as %q", source, shown)
		}
	}
}

func TestFigures(t *testing.T) {
	got := strings.Join([]string{
		Amount(999), Amount(1000), Amount(99_960), Amount(999_600), Duration(-time.Second), Duration(185 * time.Second), Duration(50 * time.Hour),
		Cost(nil), Cost(new(0.0)), Cost(new(0.00002)), Cost(new(0.004)),
	}, "|")
	if want := "999|1.0k|100k|1.0M|0s|3m05s|2d02h|unknown|$0.00|under $0.0001|$0.0040"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
