package text

import "testing"

func TestNearest(t *testing.T) {
	choices := []string{"tools", "pool", "context_window"}
	for word, want := range map[string]string{
		"TOOLS": "tools", "tolos": "tools", "tool": "tools", "pol": "pool",
		"contxt-window": "context_window", "roles": "", "": "",
	} {
		if got := Nearest(word, choices); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
