package search

import (
	"bytes"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxNeedles bounds the passes over each file.
const maxNeedles = 64

// A prefilter is a set of needles of which every matching line holds at least one.
// An empty one rules nothing out.
type prefilter []needle

// needle is text that is found by its rarest byte, since bytes.IndexByte is many times faster than any other scan.
type needle struct {
	text   []byte
	fold   bool // text is in lower case, and matches either case of ASCII
	rare   byte
	offset int // of rare in text
}

// index returns the first place at or after from, or -1.
func (n needle) index(content []byte, from int) int {
	last := len(content) - len(n.text)
	for from <= last {
		skip := bytes.IndexByte(content[from+n.offset:last+n.offset+1], n.rare)
		if skip < 0 {
			break
		}
		from += skip
		if n.starts(content[from:]) {
			return from
		}
		from++
	}
	return -1
}

func (n needle) starts(content []byte) bool {
	for i, want := range n.text {
		if b := content[i]; b != want && (!n.fold || b|0x20 != want || want < 'a' || want > 'z') {
			return false
		}
	}
	return true
}

// derive returns the cheapest prefilter that it can prove for an expression.
func derive(re *syntax.Regexp) prefilter {
	switch re.Op {
	case syntax.OpLiteral:
		return literal(re.Rune, re.Flags&syntax.FoldCase != 0)
	case syntax.OpCharClass:
		return class(re.Rune)
	case syntax.OpCapture, syntax.OpPlus:
		return derive(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return derive(re.Sub[0])
		}
	case syntax.OpConcat:
		var best prefilter
		for _, sub := range re.Sub {
			best = cheaper(best, derive(sub))
		}
		return best
	case syntax.OpAlternate:
		var all prefilter
		for _, sub := range re.Sub {
			branch := derive(sub)
			all = append(all, branch...)
			if len(branch) == 0 || len(all) > maxNeedles {
				return nil
			}
		}
		return all
	}
	return nil
}

// literal cuts the runes where bytes cannot stand for them, and picks the best piece.
func literal(runes []rune, fold bool) prefilter {
	var best prefilter
	start := 0
	for i, r := range runes {
		switch {
		case r == utf8.RuneError || !utf8.ValidRune(r): // the first matches any byte that is not UTF-8
		case fold && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r:
			best = cheaper(best, cases(r))
		default:
			continue
		}
		best, start = cheaper(best, piece(string(runes[start:i]), fold)), i+1
	}
	return cheaper(best, piece(string(runes[start:]), fold))
}

func piece(text string, fold bool) prefilter {
	if text == "" {
		return nil
	}
	if !fold {
		return prefilter{newNeedle([]byte(text), false)}
	}
	lowered := []byte(text)
	for i, b := range lowered {
		if 'A' <= b && b <= 'Z' {
			lowered[i] = b | 0x20
		}
	}
	n := newNeedle(lowered, true)
	needles := prefilter{n}
	if 'a' <= n.rare && n.rare <= 'z' {
		n.rare &^= 0x20
		needles = append(needles, n)
	}
	// Two ASCII letters have a third case: the Kelvin sign and the long s.
	if slices.Contains(lowered, 'k') {
		needles = append(needles, piece("\u212a", false)...)
	}
	if slices.Contains(lowered, 's') {
		needles = append(needles, piece("\u017f", false)...)
	}
	return needles
}

func cases(r rune) prefilter {
	needles := piece(string(r), false)
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		needles = append(needles, piece(string(other), false)...)
	}
	return needles
}

func class(ranges []rune) prefilter {
	var needles prefilter
	for bounds := range slices.Chunk(ranges, 2) {
		for r := bounds[0]; r <= bounds[1]; r++ {
			if r == utf8.RuneError || len(needles) == maxNeedles {
				return nil
			}
			needles = append(needles, piece(string(r), false)...)
		}
	}
	return needles
}

func newNeedle(text []byte, fold bool) needle {
	n := needle{text: text, fold: fold, rare: text[0]}
	for i, b := range text {
		if frequency(b) < frequency(n.rare) {
			n.rare, n.offset = b, i
		}
	}
	return n
}

func cheaper(a, b prefilter) prefilter {
	if len(a) == 0 || len(b) > 0 && b.cost() < a.cost() {
		return b
	}
	return a
}

// cost guesses the nanoseconds that a byte of source code takes. Only speed depends on it.
func (p prefilter) cost() float64 {
	const pass, stop, lineMatch = 0.03, 10, 1000
	total := 0.0
	for _, n := range p {
		// Code is words, not random letters: each further byte tells less than its frequency suggests.
		found := frequency(n.rare)
		for range min(len(n.text), 12) - 1 {
			found /= 2
		}
		total += pass + stop*frequency(n.rare) + lineMatch*found
	}
	return total
}

// frequency guesses a byte's share of source code from its rank.
func frequency(b byte) float64 {
	const commonestFirst = " et\trnaiso0,lc.udfp)(x/m1g=h\"v_b2:yASTERC{}IP46OM3DLNwF8k5V-B[]*U7G9'&XW<H>!;+YKz\\%|qjZQ`#$J?@^~"
	rank := strings.IndexByte(commonestFirst, b)
	switch {
	case rank >= 0:
		return 0.3 / float64(3+rank+rank*rank/20)
	case b >= 0xc0: // starts a character, which says less than the bytes after it
		return 0.0004
	}
	return 0.0002
}
