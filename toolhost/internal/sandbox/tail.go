package sandbox

import (
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/tool"
)

const (
	// keptBytes stays within the cap on a tool's output even if every other byte becomes U+FFFD.
	keptBytes = 20_000
	// keptLines leaves room for the notes around the output.
	keptLines = tool.MaxLines - 10
)

// tail keeps the end of what is written to it, where test runners put their verdict.
type tail struct {
	end     []byte
	written int64
}

func (t *tail) Write(p []byte) (int, error) {
	t.written += int64(len(p))
	if t.end = append(t.end, p...); len(t.end) > 2*keptBytes {
		t.end = t.end[:copy(t.end, t.end[len(t.end)-keptBytes:])]
	}
	return len(p), nil
}

// String returns whole lines within the caps on a tool's output.
func (t *tail) String() string {
	text := strings.ToValidUTF8(string(t.end[max(len(t.end)-keptBytes, 0):]), "\ufffd")
	lines := slices.Collect(strings.Lines(text))
	var out strings.Builder
	if t.written > keptBytes || len(lines) > keptLines {
		out.WriteString("[Earlier output was cut. This is the end.]\n")
	}
	for _, line := range lines[max(len(lines)-keptLines, 0):] {
		line = strings.TrimSuffix(line, "\n")
		if runes, half := []rune(line), tool.MaxLineRunes/2-10; len(runes) > tool.MaxLineRunes {
			line = string(runes[:half]) + " [line cut] " + string(runes[len(runes)-half:])
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}
