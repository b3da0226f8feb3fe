package workspace

import (
	"bytes"

	"github.com/errand/errand/internal/patch"

	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// Without O_NONBLOCK, opening a FIFO waits for a writer.
const readFlags = os.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY

// File is a file's content, or its absence.
type File = patch.File

// Read returns the file on disk at a resolved path. An absent file is not an error.
func (w *Workspace) Read(path string) (File, error) {
	file, err := w.root.OpenFile(path, readFlags, 0)
	if err != nil {
		return failedOpen(path, err)
	}
	defer file.Close()
	return readOpen(int(file.Fd()), path, nil)
}

func failedOpen(path string, err error) (File, error) {
	if absent(err) {
		return File{}, nil
	}
	return File{}, describe(path, err)
}

// readOpen reads a regular file into buffer, or into a new one if that is too small.
func readOpen(fd int, path string, buffer []byte) (File, error) {
	var stat unix.Stat_t
	if err := uninterrupted(func() error { return unix.Fstat(fd, &stat) }); err != nil {
		return File{}, describe(path, err)
	}
	switch kind := stat.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR:
		return File{}, fmt.Errorf("%s is a folder; list its files with glob", path)
	case kind != unix.S_IFREG:
		return File{}, fmt.Errorf("%s is not a regular file", path)
	}
	buffer = buffer[:0]
	for size := int(stat.Size); max(size, len(buffer)) <= MaxFileBytes; {
		// The spare byte shows, without another call, whether the file has grown.
		buffer = slices.Grow(buffer, max(size-len(buffer), 0)+1)
		var n int
		err := uninterrupted(func() (err error) {
			n, err = unix.Read(fd, buffer[len(buffer):cap(buffer)])
			return err
		})
		if err != nil {
			return File{}, describe(path, err)
		}
		buffer = buffer[:len(buffer)+n]
		if n == 0 || len(buffer) == size {
			return File{Content: buffer, Mode: fs.FileMode(stat.Mode).Perm(), Exists: true}, nil
		}
	}
	return File{}, fmt.Errorf("%s is larger than %d MiB, the most that tools handle", path, MaxFileBytes>>20)
}

// readAt reads one entry of an open folder. It follows no link, so it cannot leave that folder.
func readAt(folder *os.File, name string, buffer []byte) (File, error) {
	fd, err := openAt(folder, path.Base(name), readFlags)
	if err != nil {
		return failedOpen(name, err)
	}
	defer func() { _ = unix.Close(fd) }()
	return readOpen(fd, name, buffer)
}

func openAt(folder *os.File, base string, flags int) (fd int, err error) {
	err = uninterrupted(func() (err error) {
		fd, err = unix.Openat(int(folder.Fd()), base, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	})
	return fd, err
}

func (w *Workspace) openFolder(path string) (*os.File, error) {
	return w.root.OpenFile(path, readFlags|unix.O_DIRECTORY, 0)
}

// Reader reads the files of a walk, keeping one buffer and the latest folder
// from one to the next. It is for one goroutine.
type Reader struct {
	view   View
	dir    string
	folder *os.File
	buffer []byte
}

// Reader returns a Reader, which the caller closes.
func (v View) Reader() *Reader { return &Reader{view: v} }

// Read is View.Read, except that the content is valid only until the next call.
func (r *Reader) Read(name string) (File, error) {
	if r.view.Drafts(name) {
		return r.view.Read(name)
	}
	if dir := path.Dir(name); dir != r.dir {
		r.Close()
		folder, err := r.view.openFolder(dir)
		if err != nil {
			return failedOpen(name, err)
		}
		r.dir, r.folder = dir, folder
	}
	file, err := readAt(r.folder, name, r.buffer)
	if file.Exists {
		r.buffer = file.Content
	}
	return file, err
}

// Close releases the open folder.
func (r *Reader) Close() {
	if r.folder != nil {
		_ = r.folder.Close()
		r.dir, r.folder = "", nil
	}
}

// IsUTF16 reports whether content starts with the byte order mark of UTF-16.
func IsUTF16(content []byte) bool {
	return bytes.HasPrefix(content, []byte("\xff\xfe")) || bytes.HasPrefix(content, []byte("\xfe\xff"))
}
