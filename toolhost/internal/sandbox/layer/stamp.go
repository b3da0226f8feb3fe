package layer

import (
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// Stamp tells one state of a file from another without reading it: no program can set a ctime. An absent file has the zero Stamp.
type Stamp struct {
	inode         uint64
	size, changed int64
	mode          uint32
}

// StampOf follows no link.
func StampOf(name string) Stamp {
	var stat unix.Stat_t
	if unix.Lstat(name, &stat) != nil {
		return Stamp{}
	}
	return Stamp{stat.Ino, stat.Size, stat.Ctim.Nano(), uint32(stat.Mode)} //nolint:unconvert // Mode is narrower on macOS
}

func (s Stamp) exists() bool        { return s.mode != 0 }
func (s Stamp) is(kind uint32) bool { return s.mode&unix.S_IFMT == kind }
func (s Stamp) folder() bool        { return s.is(unix.S_IFDIR) }
func (s Stamp) perm() fs.FileMode   { return fs.FileMode(s.mode).Perm() }

// whiteout is how an overlay marks a deletion. A sandbox can make no other device.
func (s Stamp) whiteout() bool { return s.is(unix.S_IFCHR) }

// clockTick is the most by which the kernel's file times lag.
const clockTick = 10 * time.Millisecond

// isStable reports whether any further change is sure to give another Stamp.
func (s Stamp) isStable() bool {
	margin := 2 * clockTick
	if s.changed%int64(time.Second) == 0 { // a file system that counts in seconds
		margin = 2 * time.Second
	}
	return time.Since(time.Unix(0, s.changed)) > margin
}
