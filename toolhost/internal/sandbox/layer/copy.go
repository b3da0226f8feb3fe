package layer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// An ignored folder with more entries than this, such as node_modules, is large.
const maxCopiedEntries = 256

// wantCopies adds all that the workspace has and the draft leaves alone.
func (l *Layer) wantCopies(ctx context.Context, v workspace.View, closed []string, wanted map[string]placed) error {
	absent, filled, ignorer := map[string]bool{}, draftedFolders(v), v.Ignorer()
	for _, name := range closed {
		absent[name] = true
	}
	absent[l.Skip] = true
	l.Shared = nil
	var visit func(dir string) (kept bool)
	visit = func(dir string) (kept bool) {
		entries, _ := os.ReadDir(v.Dir() + "/" + dir) // a command could not list it either
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if _, replaced := wanted[name]; replaced || absent[name] || v.Drafts(name) && !entry.IsDir() || ctx.Err() != nil {
				kept = kept || absent[name]
				continue
			}
			want := placed{source: source{onDisk: StampOf(v.Dir() + "/" + name)}, ignored: ignorer.Ignores(ctx, name, entry.IsDir())}
			if entry.IsDir() {
				want.onDisk = Stamp{mode: want.onDisk.mode} // its entries speak for themselves
				switch dir, bulk := v.Dir()+"/"+name, want.ignored && !filled[name]; {
				case bulk && buildCache(dir):
					continue
				case bulk && l.Share && large(dir):
					l.Shared = append(l.Shared, name)
				case !visit(name):
					continue
				}
			}
			wanted[name], kept = want, true
		}
		return kept || len(entries) == 0
	}
	visit(".")
	return ctx.Err()
}

// buildCache reports whether a folder says that its content can be made again, as Cargo's target does. It may hold gigabytes.
func buildCache(dir string) bool {
	return StampOf(dir+"/CACHEDIR.TAG").exists() && !StampOf(dir+"/pyvenv.cfg").exists()
}

func large(dir string) bool {
	count := 0
	_ = filepath.WalkDir(dir, func(string, fs.DirEntry, error) error {
		count++
		if count > maxCopiedEntries {
			return fs.SkipAll
		}
		return nil
	})
	return count > maxCopiedEntries
}

// copyEntry copies a link, or a file with its mode and the time that build tools go by. It leaves out one that cannot be read.
func copyEntry(from, to string) error {
	if target, err := os.Readlink(from); err == nil {
		return os.Symlink(target, to)
	}
	if clone(from, to) == nil {
		return nil
	}
	in, err := os.OpenFile(from, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Chmod(info.Mode().Perm()), out.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}
