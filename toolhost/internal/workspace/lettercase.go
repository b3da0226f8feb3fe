package workspace

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// On macOS, and on some other file systems, Foo.go and foo.go are one file. A path here always means the name as it
// is stored, so that a draft has one entry for each file, and a rename that changes only letter case is an ordinary move.

// probeCase looks an entry of the workspace up in another letter case. It writes nothing.
func (w *Workspace) probeCase() bool {
	names := []string{w.dir}
	if folder, err := w.openFolder("."); err == nil {
		defer folder.Close()
		entries, _ := folder.Readdirnames(8) // with none, the folder's own name is tried
		for _, entry := range entries {
			names = append(names, w.absolute(entry))
		}
	}
	for _, name := range slices.Backward(names) {
		dir, base := filepath.Split(name)
		other := strings.ToUpper(base)
		if other == base {
			other = strings.ToLower(base)
		}
		if other != base {
			_, err := os.Lstat(dir + other)
			return err == nil
		}
	}
	return false
}

// storedName returns a path with its last element in the letter case that the disk has it in.
func (w *Workspace) storedName(name string) string {
	if !w.ignoresCase() {
		return name
	}
	if _, err := w.root.Lstat(name); err != nil {
		return name
	}
	dir, base := path.Split(name)
	folder, err := w.openFolder(cmp.Or(dir, "."))
	if err != nil {
		return name
	}
	defer folder.Close()
	entries, _ := folder.Readdirnames(-1) // what was read is enough to go by
	found := base
	for _, entry := range entries {
		switch {
		case norm.NFC.String(entry) == norm.NFC.String(base):
			return name
		case fold(entry) == fold(base):
			found = entry
		}
	}
	return dir + found
}

// inStoredCase respells a path that a model wrote. A name that the draft has, or whose namesake it deletes, stays as it is.
func (v View) inStoredCase(name string) string {
	if !v.ignoresCase() || name == "." || v.Drafts(name) {
		return name
	}
	dir, base := path.Split(name)
	if dir != "" {
		name = path.Join(v.inStoredCase(path.Clean(dir)), base)
	}
	for drafted, file := range v.Overlay {
		if file.Hash != "" && !v.Drafts(name) && fold(drafted) == fold(name) {
			return drafted
		}
	}
	if stored := v.storedName(name); !v.Drafts(stored) {
		return stored
	}
	return name
}
