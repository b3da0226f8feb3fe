package tui

// cursor is a position in a list of rows, and the window that keeps it in view.
type cursor struct{ at, top int }

// window returns the range of rows in view.
func (c *cursor) window(total, height int) (from, to int) {
	c.at = min(max(0, c.at), max(0, total-1))
	c.top = min(max(c.top, c.at-height+1), c.at, max(0, total-height))
	return c.top, min(total, c.top+max(0, height))
}

// move reports whether the key was one for moving.
func (c *cursor) move(key string, total, height int) bool {
	page := max(1, height-1)
	switch key {
	case "up", "k":
		c.at--
	case "down", "j":
		c.at++
	case "pgup", "b":
		c.at, c.top = c.at-page, max(0, c.top-page)
	case "pgdown", "space":
		c.at, c.top = c.at+page, c.top+page
	case "home", "g":
		c.at = 0
	case "end", "G":
		c.at = total
	default:
		return false
	}
	c.window(total, height)
	return true
}
