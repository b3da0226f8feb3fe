package search

import (
	"bytes"
	"context"
	"iter"
	"regexp"
	"regexp/syntax"
)

// Pattern is a regular expression that is matched against one line at a time.
type Pattern struct {
	re        *regexp.Regexp
	prefilter prefilter
}

// Compile parses an RE2 expression.
func Compile(expression string) (*Pattern, error) {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	re, err := regexp.Compile(expression)
	return &Pattern{re: re, prefilter: derive(parsed)}, err
}

// Hit is a line that matches.
type Hit struct {
	Path string
	Line int
	// Text is the line without its end, and Column the offset of the match in it.
	Text   []byte
	Column int
}

// match returns the first hits in content, up to limit.
func (p *Pattern) match(ctx context.Context, content []byte, limit int) []Hit {
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	var hits []Hit
	number, counted := 1, 0
	for start, line := range p.prefilter.candidates(content) {
		if len(hits) == limit || ctx.Err() != nil {
			break
		}
		line = bytes.TrimSuffix(line, []byte("\r"))
		if p.re.Match(line) {
			number, counted = number+bytes.Count(content[counted:start], []byte("\n")), start
			hits = append(hits, Hit{Line: number, Text: bytes.Clone(line), Column: p.re.FindIndex(line)[0]})
		}
	}
	return hits
}

// candidates yields the lines that might match, each with its offset.
func (p prefilter) candidates(content []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		var next [maxNeedles]int // one past each needle's next place; 0 before its first search
		for from := 0; from < len(content); {
			at := p.first(content, from, next[:len(p)])
			if at == len(content) {
				return
			}
			start := from + bytes.LastIndexByte(content[from:at], '\n') + 1
			line, _, _ := bytes.Cut(content[start:], []byte("\n"))
			if !yield(start, line) {
				return
			}
			from = start + len(line) + 1
		}
	}
}

// first returns the earliest place of any needle at or after from, or the length of content.
func (p prefilter) first(content []byte, from int, next []int) int {
	if len(p) == 0 {
		return from
	}
	earliest := len(content)
	for i, n := range p {
		if next[i] <= from {
			next[i] = n.index(content, from) + 1
			if next[i] == 0 {
				next[i] = len(content) + 1
			}
		}
		earliest = min(earliest, next[i]-1)
	}
	return earliest
}
