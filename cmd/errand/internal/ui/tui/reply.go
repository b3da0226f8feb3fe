package tui

import (
	"strings"
	"unicode"

	pb "github.com/errand/errand/proto/errand/v1"
)

// reply is a model's text as it streams. Each Markdown block is printed once the next has begun, since it cannot change after that.
type reply struct {
	text string
	// printed is how much of the text is in the scrollback.
	printed int
	// partial holds if some of it was missed. Nothing more is printed then, until the log has all of it.
	partial bool
}

// grow takes in the end of the text so far, and returns the blocks that are newly whole.
func (r *reply) grow(delta *pb.Delta) string {
	skipped := int(delta.GetSkipped())
	r.partial = r.partial || skipped > len(r.text) || skipped+len(delta.GetText()) < len(r.text)
	if r.partial {
		return ""
	}
	r.text = r.text[:skipped] + delta.GetText()
	from := r.printed
	r.printed += wholeBlocks(r.text[from:])
	return r.text[from:r.printed]
}

// tail returns what is not printed yet.
func (r *reply) tail(delta *pb.Delta) string {
	if r.partial {
		return delta.GetText()
	}
	return r.text[r.printed:]
}

// rest returns what had come of a reply that will not be finished.
func (r *reply) rest() string {
	defer func() { *r = reply{} }()
	return r.text[r.printed:]
}

// finish takes the whole reply, and returns what is left to print. If what was printed is not its start, that is all of it again.
func (r *reply) finish(whole string) (rest string, again bool) {
	rest, continues := strings.CutPrefix(whole, strings.TrimSpace(r.text[:r.printed]))
	*r = reply{}
	return rest, !continues
}

// wholeBlocks returns where the last block begins that follows a blank line, at the margin and outside a code fence.
func wholeBlocks(markdown string) (end int) {
	fence, blank, at := "", false, 0
	for line := range strings.Lines(markdown) {
		if blank && fence == "" && !unicode.IsSpace(rune(line[0])) {
			end = at
		}
		bare := strings.TrimSpace(line)
		switch mark := bare[:len(bare)-len(strings.TrimLeft(bare, "`~"))]; {
		case fence == "" && len(mark) >= 3:
			fence = mark
		case fence != "" && mark == bare && strings.HasPrefix(mark, fence):
			fence = ""
		}
		blank, at = bare == "", at+len(line)
	}
	return end
}
