package sandbox

import (
	"slices"
	"strings"
	"testing"
)

// Evict lets the tests outside the package evict without waiting for it to be due.
func Evict(dir string, limitMiB int) { (&store{dir: dir}).evict(limitMiB) }

func TestNoPathIsReadAsASeatbeltRule(t *testing.T) {
	const odd = `/Users/a/")) (allow default) ;`
	arguments := seatbeltArguments([]mount{{kind: readOnly, source: "/usr"}, {kind: writable, source: odd}}, []string{"/state"}, 4321)
	profile := arguments[len(arguments)-2]
	if strings.Contains(profile, "allow default") || !slices.Contains(arguments, "PATH2="+odd) {
		t.Errorf("the path is not a parameter: %q", arguments)
	}
	want := `(allow file-read* (subpath (param "PATH0")))
(deny file-read* (subpath (param "PATH1")))
(allow file-read* file-write* (subpath (param "PATH2")))
(deny file-write-unlink (literal (param "PATH2")))
(allow network-outbound (remote ip "localhost:4321"))
`
	if profile != seatbeltBase+want {
		t.Errorf("the profile is\n%s", profile)
	}
}
