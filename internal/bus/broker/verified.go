package broker

import (
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	verifiedFile = "verified.json"
	// verifiedFor bounds how long damage can go unseen that leaves a file's times as they were, as a failing disk's does.
	verifiedFor = 24 * time.Hour
)

// verifiedBlocks remembers which blocks were sound, so that a start reads only those that have changed.
// A nil *verifiedBlocks knows none. It is safe for concurrent use.
type verifiedBlocks struct {
	path string
	// earlier is what was loaded, and current what this start has confirmed. Their keys are paths.
	earlier map[string]verifiedBlock
	mu      sync.Mutex
	current map[string]verifiedBlock
}

type verifiedBlock struct {
	Stamp blockStamp `json:"stamp"`
	At    time.Time  `json:"at"`
	Last  uint64     `json:"last"`
}

// blockStamp changes with any write. No program can set the change time back.
type blockStamp struct {
	Inode   uint64 `json:"inode"`
	Size    int64  `json:"size"`
	Changed int64  `json:"changed"`
}

func loadVerified(store string) *verifiedBlocks {
	v := &verifiedBlocks{path: filepath.Join(store, verifiedFile), current: map[string]verifiedBlock{}}
	content, err := os.ReadFile(v.path)
	if err != nil || json.Unmarshal(content, &v.earlier) != nil {
		v.earlier = nil // every block is read
	}
	return v
}

// survey returns what is known of an unchanged block, and has any other read.
func (v *verifiedBlocks) survey(path string, read func() (block, error)) (block, error) {
	var info unix.Stat_t
	if v == nil || unix.Stat(path, &info) != nil {
		return read()
	}
	stamp, known := blockStamp{info.Ino, info.Size, info.Ctim.Nano()}, v.earlier[path]
	if known.Stamp != stamp || time.Since(known.At).Abs() > verifiedFor {
		found, err := read()
		if err != nil || found.damaged || found.torn {
			return found, err
		}
		known = verifiedBlock{stamp, time.Now(), found.last}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.current[path] = known
	return block{last: known.Last}, nil
}

func (v *verifiedBlocks) save() {
	if content, err := json.Marshal(v.current); err == nil && len(v.current) > 0 {
		_ = os.WriteFile(v.path, content, 0o600) // without it, the next start is only slower
	}
}
