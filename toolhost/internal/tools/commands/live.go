package commands

import (
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/text"
)

const (
	// liveEvery spares the bus a short command's output altogether.
	liveEvery = 200 * time.Millisecond
	liveBytes = 2000
	// maskedBytes of the output's end are masked, so that what is sent of it does not begin inside a secret.
	maskedBytes = 16 << 10
)

// live passes the end of a command's output to watchers.
type live struct {
	send   func(output string)
	masker *secret.Masker

	mu      sync.Mutex
	pending string
	flusher *time.Timer
}

func (l *live) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = text.Tail(l.pending+string(p[max(len(p)-maskedBytes, 0):]), maskedBytes)
	if l.flusher == nil {
		l.flusher = time.AfterFunc(liveEvery, l.flush)
	}
	return len(p), nil
}

func (l *live) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	// An unfinished line waits for its end, since it may stop in the middle of a secret.
	end := strings.LastIndexAny(l.pending, "\r\n") + 1
	if end > 0 {
		lines := strings.ReplaceAll(ansi.Strip(l.pending[:end]), "\r", "\n")
		l.send(text.Tail(l.masker.Mask(strings.ToValidUTF8(lines, "\uFFFD")), liveBytes))
	}
	l.pending, l.flusher = l.pending[end:], nil
}

// close drops what is unsent: the log has it by now.
func (l *live) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = ""
}
