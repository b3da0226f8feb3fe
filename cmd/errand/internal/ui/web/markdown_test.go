package web

import (
	"strings"
	"testing"
)

// sketch writes a tree as tag(children), with a link's destination in square brackets.
func sketch(n node) string {
	if n.Tag == "" {
		return n.Text
	}
	var out strings.Builder
	out.WriteString(n.Tag)
	if n.Href != "" {
		out.WriteString("[" + n.Href + "]")
	}
	out.WriteString("(")
	for _, child := range n.Children {
		out.WriteString(sketch(child))
	}
	return out.String() + ")"
}

func TestMarkdown(t *testing.T) {
	for source, want := range map[string]string{
		"# Title\r\n\r\n*a* **b** `<c>&amp;`":  "h3(Title)p(em(a) strong(b) code(<c>&amp;))",
		"- a\n- ~~b~~":                         "ul(li(span(a))li(span(del(b))))",
		"|a|\n|-|\n|b|":                        "table(tr(th(a))tr(td(b)))",
		"```go\nif a < b {}\n```":              "pre(if a < b {}\n)",
		`1 \* 2 &lt; 3 &amp;lt; &#x202e;`:      `p(1 * 2 < 3 &lt; \u{202e})`,
		"[a](https://example.com/?b=1&amp;c)":  "p(a[https://example.com/?b=1&c](a))",
		"<script>alert(1)</script>":            "pre(<script>alert(1)</script>)",
		"a <img src=x onerror=alert(1)>":       "p(a <img src=x onerror=alert(1)>)",
		"![cat](https://example.com/cat.png)":  "p(a[https://example.com/cat.png](image: cat))",
		"[a](javascript:alert(1))":             "p(span(a (javascript:alert(1))))",
		"[a](JaVa&#115;cript://x/%0Aalert(1))": "p(span(a (JaVascript://x/%0Aalert(1))))",
		"<javascript:alert(1)>":                "p(span(javascript:alert(1) (javascript:alert(1))))",
		"[a](data:text/html,b) [c](#token=d)":  "p(span(a (data:text/html,b)) span(c (#token=d)))",
	} {
		if got := sketch(markdown(source)); got != "div("+want+")" {
			t.Errorf("%q\ngives %s\nwant  div(%s)", source, got, want)
		}
	}
}

func TestMarkdownPastItsLimitsIsPlainText(t *testing.T) {
	for _, source := range []string{strings.Repeat(">", maxMarkdownDepth) + " deep", strings.Repeat("*a* ", maxMarkdownBytes)} {
		if got := sketch(markdown(source)); got != "pre("+source+")" {
			t.Errorf("%.50q gives %.50q", source, got)
		}
	}
}
