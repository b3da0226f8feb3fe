package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// put makes files, and links where the content starts with an arrow.
func put(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, link := strings.CutPrefix(content, "-> "); link {
			must(t, os.Symlink(target, name))
		} else {
			must(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
}

func open(t testing.TB, dir string, closed ...string) *Workspace {
	t.Helper()
	w, err := Open(dir, closed...)
	must(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func TestResolve(t *testing.T) {
	outer := t.TempDir()
	put(t, outer, map[string]string{
		"alias": "-> ws", "ws-other/x": "", "ws/a.txt": "", "ws/sub/deep/b.txt": "", "ws/.env": "", "ws/py/.env/pyvenv.cfg": "",
		"ws/link": "-> sub/deep", "ws/absolute": "-> " + outer + "/ws/a.txt", "ws/dangling": "-> sub/new.txt", "ws/loop": "-> loop",
		"ws/out": "-> ../ws-other", "ws/innocent": "-> .env", "ws/hooks": "-> .git/hooks", "ws/settings": "-> state",
	})
	w := open(t, outer+"/alias", outer+"/alias/state").Denying([]string{"*.sql", "private/", "/top.txt", "docs/**/draft.md"})
	for name, want := range map[string]string{
		"": ".", "./a.txt": "a.txt", "sub//deep/../x": "sub/x", outer + "/alias/a.txt": "a.txt", "../ws/a.txt": "a.txt",
		"link/b.txt": "sub/deep/b.txt", "link/../c": "sub/c", "absolute": "a.txt", "dangling": "sub/new.txt",
		"missing/../link": "sub/deep", ".env.example": ".env.example", "id_rsa.pub": "id_rsa.pub", ".gitignore": ".gitignore",
		"statement": "statement", "sub/top.txt": "sub/top.txt", "py/.env/lib/x.py": "py/.env/lib/x.py",
	} {
		if got, err := w.Resolve(name); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", name, got, err, want)
		}
	}
	for want, names := range map[string][]string{
		"outside":    {"..", "../ws-other/x", outer + "/ws-other/x", "out/x", "out/new", "missing/../out/x"},
		".git":       {".git", "sub/.GIT/config", "hooks/pre-commit", ".g\u200cit/config"},
		"secrets":    {".env", "sub/.ENV.local", "sub/.env/production", "innocent", "x/id_ed25519", "tls.key"},
		"deny list":  {"sub/Dump.SQL", "sub/private/x", "top.txt", "docs/a/b/draft.md"},
		"own state":  {"state", "STATE/log", "settings/x"},
		"control":    {"a\nb", "a\x00", "\x1b[2J", "caf\xe9"},
		"links":      {"loop"},
		"too long":   {strings.Repeat("x", 256)},
		"4096 bytes": {strings.Repeat("x/", 3000)},
	} {
		for _, name := range names {
			if got, err := w.Resolve(name); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.40q: got %q, %v; want %q", name, got, err, want)
			}
		}
	}
	if _, err := fs.ReadFile(w.FS(), "innocent"); err == nil {
		t.Error("FS opened a secret")
	}
	if _, err := fs.ReadFile(w.FS(), "absolute"); err != nil {
		t.Error(err)
	}
	if _, err := fs.Stat(w.FS(), "missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}

func TestRead(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, map[string]string{"a.txt": "alpha", "empty": "", "sub/large": "", "sub/largest": ""})
	must(t, os.Truncate(dir+"/sub/large", MaxFileBytes+1))
	must(t, os.Truncate(dir+"/sub/largest", MaxFileBytes))
	must(t, syscall.Mkfifo(dir+"/fifo", 0o600))
	v := View{Workspace: open(t, dir)}
	reader := v.Reader()
	defer reader.Close()
	for _, read := range []func(string) (File, error){v.Read, reader.Read} {
		for name, size := range map[string]int{"a.txt": 5, "empty": 0, "sub/largest": MaxFileBytes, "none/x": -1, "a.txt/x": -1} {
			if file, err := read(name); err != nil || file.Exists != (size >= 0) || len(file.Content) != max(size, 0) {
				t.Errorf("%s: %d bytes, exists %v, %v", name, len(file.Content), file.Exists, err)
			}
		}
		for name, want := range map[string]string{"sub": "folder", "fifo": "not a regular file", "sub/large": "16 MiB"} {
			if _, err := read(name); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

var fresh = File{Content: []byte("new"), Mode: NewFileMode, Exists: true}

func TestWriteKeepsModesAndLeavesNothingElse(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	dir, long := t.TempDir(), strings.Repeat("n", 255)
	put(t, dir, map[string]string{"run.sh": "old", temporary("run.sh"): "left by a crash"})
	must(t, os.Chmod(dir+"/run.sh", 0o775))
	w := open(t, dir)
	for name, mode := range map[string]fs.FileMode{"run.sh": 0o775, "a/b/" + long: 0o640} {
		must(t, w.Write(name, fresh, true))
		if file, err := w.Read(name); err != nil || string(file.Content) != "new" || file.Mode != mode {
			t.Errorf("%s: %+v, %v", name, file, err)
		}
	}
	if w.Write("a", fresh, true) == nil || w.Write("run.sh/x", fresh, true) == nil || w.Remove("a") == nil {
		t.Error("a folder was taken for a file, or a file for a folder")
	}
	for range 2 {
		must(t, w.Remove("a/b/"+long))
	}
	w.RemoveEmptyParents("a/b/" + long)
	w.RemoveEmptyParents("run.sh/x")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || entries[0].Name() != "run.sh" {
		t.Errorf("got %v", entries)
	}
}

func TestALinkMadeAfterResolvingStopsAWrite(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, map[string]string{"src/a": "kept", "docs": "-> src", "b": "-> src/a"})
	w := open(t, dir)
	if w.Write("docs/a", fresh, true) == nil || w.Remove("docs/a") == nil {
		t.Error("docs/a was changed through a link")
	}
	must(t, w.Write("b", fresh, true))
	if file, err := w.Read("src/a"); err != nil || string(file.Content) != "kept" {
		t.Errorf("replacing a link changed its target: %q, %v", file.Content, err)
	}
}
