package tui

import "fmt"

// pager is a window on lines that may grow, and be wrapped anew, while it is open.
type pager struct {
	top int
	// following keeps the end in view.
	following bool
}

// bounds returns the range of lines in view.
func (p *pager) bounds(total, height int) (from, to int) {
	from = max(0, total-height)
	if !p.following {
		from = min(from, p.top)
	}
	return from, min(total, from+height)
}

// scroll reports whether the key was one for scrolling.
func (p *pager) scroll(key string, total, height int) bool {
	top, _ := p.bounds(total, height)
	page := max(1, height-1)
	switch key {
	case "up", "k":
		top--
	case "down", "j":
		top++
	case "pgup", "b":
		top -= page
	case "pgdown", "space":
		top += page
	case "home", "g":
		top = 0
	case "end", "G":
		top = total
	default:
		return false
	}
	p.top = max(0, top)
	p.following = p.top >= total-height
	return true
}

// position says which lines are in view, unless all are.
func (p *pager) position(total, height int) string {
	from, to := p.bounds(total, height)
	if to-from == total {
		return ""
	}
	return fmt.Sprintf(" lines %d-%d of %d ", from+1, to, total)
}
