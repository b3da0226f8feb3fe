package workspace

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAPathIsSpeltAsTheDraftHasItWhereCaseIsIgnored(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "Foo.go"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	w, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	w.ignoresCase = func() bool { return true }
	renamed := View{Workspace: w, Overlay: Overlay{"Foo.go": {}, "foo.go": {Hash: "moved"}}}
	for asked, want := range map[string]string{"foo.go": "foo.go", "FOO.GO": "foo.go", "Foo.go": "Foo.go", "bar.go": "bar.go"} {
		if got := renamed.inStoredCase(asked); got != want {
			t.Errorf("%s: got %s, want %s", asked, got, want)
		}
	}
}
