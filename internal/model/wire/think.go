package wire

import "strings"

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
)

// ThinkSplitter streams content whose start may be thinking in <think> tags.
type ThinkSplitter struct {
	Streamed StreamFunc
	all      strings.Builder
	// sent is how much of all has been streamed or skipped.
	sent  int
	state thinkState
}

type thinkState int

const (
	undecided thinkState = iota
	inThinking
	inText
)

// String is all the content so far, tags included.
func (s *ThinkSplitter) String() string { return s.all.String() }

// Add takes the next piece of the content.
func (s *ThinkSplitter) Add(piece string) {
	s.all.WriteString(piece)
	rest := s.all.String()[s.sent:]
	if s.state == undecided {
		rest = strings.TrimLeft(rest, " \t\r\n")
		if after, opened := strings.CutPrefix(rest, thinkOpen); opened {
			s.state, rest = inThinking, after
		} else if !strings.HasPrefix(thinkOpen, rest) {
			s.state = inText
		}
	}
	if s.state == inThinking {
		thinking, after, closed := strings.Cut(rest, thinkClose)
		if closed {
			s.state, rest = inText, after
		} else if i := strings.LastIndexByte(rest, '<'); i >= 0 && strings.HasPrefix(thinkClose, rest[i:]) {
			thinking, rest = rest[:i], rest[i:] // it may be the start of the closing tag
		} else {
			rest = ""
		}
		if thinking != "" {
			s.Streamed(thinking, "")
		}
	}
	if s.state == inText && rest != "" {
		s.Streamed("", rest)
		rest = ""
	}
	s.sent = s.all.Len() - len(rest)
}

// SplitThinking parts whole content into its thinking and its visible text.
func SplitThinking(content string) (thinking, text string, tagged bool) {
	rest, opened := strings.CutPrefix(strings.TrimSpace(content), thinkOpen)
	thinking, text, closed := strings.Cut(rest, thinkClose)
	// A chat template may have written the opening tag. The closing one then ends a
	// line, which an answer that speaks of the tags seldom has it do.
	implied := closed && (text == "" || text[0] == '\n') && !strings.Contains(thinking, thinkOpen) && !InCode(thinking)
	if !opened && !implied {
		return "", content, false
	}
	return strings.TrimSpace(thinking), strings.TrimSpace(text), true
}

// InCode reports whether Markdown that starts with before has a fence or a code span open.
func InCode(before string) bool {
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return strings.Count(before, "```")%2 == 1 || strings.Count(line, "`")%2 == 1
}
