package sandbox

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/text"
)

const (
	// keptBytes of each end of the output can be paged afterwards. A command that prints maxOutputBytes is stopped.
	keptBytes      = 4 << 20
	maxOutputBytes = 256 << 20
	// A model is shown less of the start than of the end, where test runners put their verdict.
	headBytes, headLines = 8_000, 400
	tailBytes, tailLines = 16_000, 1_200
)

// output keeps both ends of what is written to it.
type output struct {
	live io.Writer
	// full is called once there has been too much.
	full func()

	head, tail []byte
	written    int64
	whole      func() string
}

// newOutput masks what it keeps before any of it is cut: half a secret could not be recognised.
func newOutput(live io.Writer, masker *secret.Masker, full func()) *output {
	o := &output{live: live, full: full}
	o.whole = sync.OnceValue(func() string {
		tail := o.tail[max(len(o.tail)-keptBytes, 0):]
		if lost := o.written - int64(len(o.head)+len(tail)); lost > 0 {
			return masker.Mask(Plain(string(o.head)) + fmt.Sprintf("\n[%d bytes were not kept.]\n", lost) + Plain(string(tail)))
		}
		return masker.Mask(Plain(string(o.head) + string(tail)))
	})
	return o
}

func (o *output) Write(p []byte) (int, error) {
	if o.live != nil {
		_, _ = o.live.Write(p) // only watchers would miss it
	}
	o.written += int64(len(p))
	if o.written > maxOutputBytes {
		o.full()
	}
	fits := min(len(p), keptBytes-len(o.head))
	o.head, o.tail = append(o.head, p[:fits]...), append(o.tail, p[fits:]...)
	if len(o.tail) > 2*keptBytes {
		o.tail = o.tail[:copy(o.tail, o.tail[len(o.tail)-keptBytes:])]
	}
	return len(p), nil
}

// Plain returns text as a terminal would leave it: without colours, and with only the last state of a progress bar.
func Plain(raw string) string {
	raw = strings.ToValidUTF8(raw, "\ufffd")
	if !strings.ContainsAny(raw, "\x1b\r\x00") {
		return raw
	}
	var out strings.Builder
	for line := range strings.Lines(raw) {
		line = strings.TrimRight(ansi.Strip(line), "\r\n")
		out.WriteString(strings.ReplaceAll(line[strings.LastIndexByte(line, '\r')+1:], "\x00", "\ufffd") + "\n")
	}
	return strings.ToValidUTF8(out.String(), "\ufffd")
}

func (o *output) long() bool {
	return len(o.whole()) > headBytes+tailBytes || strings.Count(o.whole(), "\n") > headLines+tailLines
}

// ends returns whole lines within the caps on a tool's output.
func (o *output) ends(keptAt string) string {
	whole := o.whole()
	if !o.long() {
		return strings.Join(shortLines(whole), "")
	}
	head := shortLines(text.Clip(whole, min(headBytes, len(whole)/3)))
	tail := shortLines(text.Tail(whole, min(tailBytes, 2*len(whole)/3)))
	head, tail = head[:max(1, min(len(head)-1, headLines))], tail[min(len(tail)-1, max(1, len(tail)-tailLines)):]
	cut := fmt.Sprintf("[The middle is cut: there are %d lines.", strings.Count(whole, "\n"))
	if keptAt != "" {
		cut += " Your next commands can read them in " + keptAt + "."
	}
	return strings.Join(slices.Concat(head, []string{cut + "]\n"}, tail), "")
}

func shortLines(whole string) (lines []string) {
	for line := range strings.Lines(whole) {
		line = strings.TrimSuffix(line, "\n")
		if runes, half := []rune(line), tool.MaxLineRunes/2-10; len(runes) > tool.MaxLineRunes {
			line = string(runes[:half]) + " [line cut] " + string(runes[len(runes)-half:])
		}
		lines = append(lines, line+"\n")
	}
	return lines
}
