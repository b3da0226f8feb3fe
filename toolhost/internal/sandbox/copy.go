package sandbox

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/errand/errand/toolhost/internal/workspace"
)

const (
	// An ignored folder with more entries than this, such as node_modules, is mounted and not copied.
	maxCopiedEntries = 256
	// maxKeyFileBytes bounds the files of a mounted folder that are read in search of private keys.
	maxKeyFileBytes = 64 << 10
)

// fill copies the entries of a walk, and notes those that are to be mounted instead.
func (s *scratch) fill(ctx context.Context, v workspace.View, entries []workspace.Entry) error {
	copied, err := os.OpenRoot(s.work())
	if err != nil {
		return err
	}
	defer copied.Close()
	reader := v.Reader()
	defer reader.Close()
	for len(entries) > 0 && err == nil && ctx.Err() == nil {
		entry := entries[0]
		entries = entries[1:]
		switch {
		case entry.Closed:
			if path.Base(entry.Path) != ".git" {
				s.withheld = append(s.withheld, entry.Path)
			}
		case entry.Ignored && len(entries) > maxCopiedEntries && under(entry.Path, entries[maxCopiedEntries].Path) && !holdsDraft(v, entry.Path):
			s.sharedFolders = append(s.sharedFolders, entry.Path)
			for ; len(entries) > 0 && under(entry.Path, entries[0].Path) && ctx.Err() == nil; entries = entries[1:] {
				if s.secret(reader, entries[0]) {
					s.masked = append(s.masked, entries[0])
				}
			}
		case entry.Type.IsDir():
			err = copied.Mkdir(entry.Path, 0o755)
		case entry.Type == fs.ModeSymlink:
			if target, gone := os.Readlink(filepath.Join(s.source, entry.Path)); gone == nil {
				err = copied.Symlink(target, entry.Path)
			}
		case entry.Type.IsRegular():
			err = s.copyFile(copied, reader, entry.Path, v.Drafts(entry.Path))
		}
	}
	if err != nil {
		return err
	}
	return ctx.Err()
}

func (s *scratch) copyFile(copied *os.Root, reader *workspace.Reader, name string, drafted bool) error {
	file, err := reader.Read(name)
	info, gone := os.Lstat(filepath.Join(s.source, name))
	switch {
	case err != nil && drafted:
		return err
	case err != nil && gone == nil && info.Size() > workspace.MaxFileBytes:
		s.sharedFiles = append(s.sharedFiles, name)
		return nil
	case !file.Exists: // or cannot be read, by a check either
		return nil
	case workspace.HoldsPrivateKey(file.Content):
		s.withheld = append(s.withheld, name)
		return nil
	}
	// The gate keeps an existing file's mode, whatever the draft says.
	mode := file.Mode | 0o600
	if gone == nil {
		mode = info.Mode().Perm()
	}
	if err := copied.WriteFile(name, file.Content, mode); err != nil || drafted || gone != nil {
		return err
	}
	// Build tools go by this time to tell what is up to date.
	return copied.Chtimes(name, info.ModTime(), info.ModTime())
}

// secret reports whether an entry of a mounted folder must be covered. A socket would lead out of the sandbox.
func (s *scratch) secret(reader *workspace.Reader, entry workspace.Entry) bool {
	switch {
	case entry.Type == fs.ModeSymlink:
		return false // it shows nothing that is not visible anyway
	case entry.Closed || entry.Type.IsDir():
		return entry.Closed
	case !entry.Type.IsRegular():
		return true
	}
	if info, err := os.Lstat(filepath.Join(s.source, entry.Path)); err != nil || info.Size() > maxKeyFileBytes {
		return false
	}
	file, _ := reader.Read(entry.Path)
	return workspace.HoldsPrivateKey(file.Content)
}

func holdsDraft(v workspace.View, dir string) bool {
	for name := range v.Overlay {
		if under(dir, name) {
			return true
		}
	}
	return false
}

func under(dir, name string) bool { return strings.HasPrefix(name, dir+"/") }
