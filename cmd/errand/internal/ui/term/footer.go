package term

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
)

const (
	barWidth = 20
	// footerEvery keeps a footer's cost the same however fast things change.
	footerEvery = 200 * time.Millisecond
	eraseLine   = "\r" + ansi.EraseLineRight
)

// footer keeps some lines at the bottom of Err, if that is a terminal. Its lock also guards what they are drawn from.
type footer struct {
	printer *Printer
	lines   func() []string

	mu sync.Mutex
	// redraw is set while it is on show, and height is the lines that it takes.
	redraw *time.Timer
	height int
}

func (f *footer) start(p *Printer, lines func() []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.printer, f.lines = p, lines
	if p.errScreen.styled() {
		f.redraw = time.AfterFunc(footerEvery, f.tick)
		f.draw()
	}
}

// above calls write, which may write whole lines, with the footer and other writers out of the way.
func (f *footer) above(sameScreen bool, write func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.redraw != nil && sameScreen {
		f.send(f.erasure())
		defer f.draw()
	}
	write()
}

func (f *footer) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.redraw != nil {
		f.redraw.Stop()
		f.redraw = nil
		f.send(f.erasure())
	}
}

func (f *footer) tick() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.redraw != nil {
		f.draw()
		f.redraw.Reset(footerEvery)
	}
}

// erasure returns what takes the footer off the screen, which it then counts as gone.
func (f *footer) erasure() string {
	above := max(0, f.height-1)
	f.height = 0
	return strings.Repeat(eraseLine+ansi.CursorUp(1), above) + eraseLine
}

func (f *footer) draw() {
	erasure, lines := f.erasure(), f.lines()
	for i, line := range lines {
		lines[i] = draw.Clip(line, f.printer.errScreen.width()-1)
	}
	f.height = len(lines)
	f.send(erasure + strings.Join(lines, "\n"))
}

func (f *footer) send(styled string) { _ = f.printer.errScreen.send(f.printer.Err, styled) }

func bar(done, total int) string {
	filled := min(barWidth, barWidth*done/max(1, total))
	return fmt.Sprintf("%s%s %d/%d", draw.Cyan.On(strings.Repeat("█", filled)), draw.Faint.On(strings.Repeat("░", barWidth-filled)), done, total)
}
