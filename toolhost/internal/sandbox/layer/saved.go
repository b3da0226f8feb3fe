package layer

import "io/fs"

// Saved is what a layer must remember of its folder from one session to the next, by path.
type Saved map[string]savedEntry

type savedEntry struct {
	Hash           string
	Mode           fs.FileMode
	OnDisk, Stamp  savedStamp
	Hides, Ignored bool
}

type savedStamp struct {
	Inode         uint64
	Size, Changed int64
	Mode          uint32
}

func (s Stamp) save() savedStamp    { return savedStamp{s.inode, s.size, s.changed, s.mode} }
func (s savedStamp) restore() Stamp { return Stamp{s.Inode, s.Size, s.Changed, s.Mode} }

// Save returns what Restore takes.
func (l *Layer) Save() Saved {
	saved := make(Saved, len(l.placed))
	for name, p := range l.placed {
		saved[name] = savedEntry{p.hash, p.mode, p.onDisk.save(), p.stamp.save(), p.hides, p.ignored}
	}
	return saved
}

// Restore returns the layer in a folder. If the folder may have changed since it was saved, call Touched before Show.
func Restore(dir string, isCopy bool, saved Saved) *Layer {
	l := &Layer{Dir: dir, Copy: isCopy, placed: make(map[string]placed, len(saved)), origins: map[string]Stamp{}}
	for name, s := range saved {
		l.placed[name] = placed{source{s.Hash, s.Mode, s.OnDisk.restore(), s.Hides}, s.Stamp.restore(), s.Ignored}
	}
	return l
}
