// Package text is what errand does with text from people, models and files:
// it reads it, shortens it, makes it safe to show, and finds the word that was meant.
package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	ellipsis = "…"
	// emojiStyle is the one variation selector that ordinary text has, as in a warning sign.
	emojiStyle = '\ufe0f'
)

// Clip cuts s to at most limit bytes, between characters, and marks the cut.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	if limit < len(ellipsis) {
		return ""
	}
	end := limit - len(ellipsis)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}

// Tail returns at most the last limit bytes of s, cut between characters.
func Tail(s string, limit int) string {
	start := max(0, len(s)-limit)
	for start < len(s) && !utf8.RuneStart(s[start]) {
		start++
	}
	return s[start:]
}

// Brief folds s onto one line of at most limit bytes.
func Brief(s string, limit int) string {
	return Clip(strings.Join(strings.Fields(Clip(s, 8*limit)), " "), limit)
}

// Gist folds a failure onto one line: its first line, which says what failed, and the end of the rest, which says why.
func Gist(failure string) string {
	const limit = 300
	what, output, _ := strings.Cut(failure, "\n")
	output = strings.Join(strings.Fields(output), " ")
	if len(output) > limit {
		output = ellipsis + Tail(output, limit)
	}
	return strings.TrimSpace(Brief(what, limit) + " " + output)
}

// Visible spells out whatever a terminal or a page would obey or hide: control
// characters, direction overrides, invisible characters and bytes that are not
// UTF-8. Line feeds and tabs stay.
func Visible(s string) string {
	var out strings.Builder
	for r, previous := rune(0), rune(0); len(s) > 0; previous = r {
		var size int
		r, size = utf8.DecodeRuneInString(s)
		switch {
		case r == '\n' || r == '\t':
			out.WriteRune(r)
		case r == '\r':
			out.WriteString(`\r`)
		case size == 1 && (r == utf8.RuneError || unicode.IsControl(r)):
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case r == emojiStyle && previous >= utf8.RuneSelf && unicode.IsSymbol(previous):
			out.WriteRune(r)
		case r >= utf8.RuneSelf && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
			fmt.Fprintf(&out, `\u{%04x}`, r)
		default:
			out.WriteRune(r)
		}
		s = s[size:]
	}
	return out.String()
}

// Count returns a number with its noun, such as "1 step" or "3 steps".
func Count[N ~int | ~int32 | ~int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins at most limit items with commas, and counts the rest.
func List(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}

// Unfenced strips a code fence that is the whole of s.
func Unfenced(s string) string {
	if !strings.HasPrefix(s, "```") || !strings.HasSuffix(s, "```") || strings.Count(s, "\n```") != 1 {
		return s
	}
	_, code, _ := strings.Cut(strings.TrimSuffix(s, "```"), "\n")
	return strings.TrimSpace(code)
}

// Dollars writes an amount so that a small one never reads as zero.
func Dollars(usd float64) string {
	switch {
	case usd == 0 || usd >= 0.1:
		return fmt.Sprintf("$%.2f", usd)
	case usd < 0.0001:
		return "under $0.0001"
	}
	return fmt.Sprintf("$%.4f", usd)
}
