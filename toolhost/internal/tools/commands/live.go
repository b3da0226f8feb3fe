package commands

import (
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/internal/text"
)

const (
	// liveEvery spares the bus a short command's output altogether.
	liveEvery = 200 * time.Millisecond
	liveBytes = 2000
)

// live passes the end of a command's output to watchers.
type live struct {
	send func(output string)

	mu      sync.Mutex
	pending string
	flusher *time.Timer
}

func (l *live) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = text.Tail(l.pending+string(p[max(len(p)-liveBytes, 0):]), liveBytes)
	if l.flusher == nil {
		l.flusher = time.AfterFunc(liveEvery, l.flush)
	}
	return len(p), nil
}

func (l *live) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending != "" {
		l.send(strings.ToValidUTF8(strings.ReplaceAll(ansi.Strip(l.pending), "\r", "\n"), "\uFFFD"))
	}
	l.pending, l.flusher = "", nil
}

// close drops what is unsent: the log has it by now.
func (l *live) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = ""
}
