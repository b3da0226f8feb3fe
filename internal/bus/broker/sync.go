package broker

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/errand/errand/internal/bus"
)

// syncedBySystem is the age after which the kernel has written a file out by itself, with a wide margin.
const syncedBySystem = 5 * time.Minute

// Syncer returns a function that makes all that a state folder's broker has acknowledged survive a power cut.
//
// The server writes each message before it acknowledges it, but syncs only every two minutes, or else after every
// message, which would halve the rate of steps. So a command syncs the files itself, when something depends on that.
func Syncer(stateDir string) func() error {
	s := &syncer{stateDir: stateDir, synced: map[string]fileVersion{}, flush: (*os.File).Sync}
	return s.sync
}

type syncer struct {
	stateDir string
	flush    func(*os.File) error
	// begun counts the passes over the files, and completed is the number of the latest that succeeded.
	begun     atomic.Uint64
	mu        sync.Mutex
	completed uint64
	synced    map[string]fileVersion
}

type fileVersion struct{ size, modified int64 }

// sync lets all callers that wait for one pass share the next.
func (s *syncer) sync() error {
	before := s.begun.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.completed > before {
		return nil
	}
	pass := s.begun.Add(1)
	if err := s.syncFiles(); err != nil {
		return err
	}
	s.completed = pass
	return nil
}

func (s *syncer) syncFiles() error {
	streams := streamFolder(s.stateDir, "")
	var settings []string
	for _, stream := range bus.Streams() {
		dir := filepath.Join(streams, stream)
		settings = append(settings, filepath.Join(dir, server.JetStreamMetaFile), filepath.Join(dir, server.JetStreamMetaFileSum), dir)
	}
	for dir := streams; dir != filepath.Dir(s.stateDir); dir = filepath.Dir(dir) {
		settings = append(settings, dir)
	}
	// The settings go first: a store that a power cut leaves with messages and without them counts as damaged.
	for _, name := range settings {
		if err := s.syncIfChanged(name); err != nil {
			return bus.Unwritable(err.Error())
		}
	}
	for _, stream := range bus.Streams() {
		dir := filepath.Join(streams, stream, blocksFolder)
		err := s.syncBlocks(dir)
		if err == nil {
			err = s.syncIfChanged(dir)
		}
		if err != nil {
			return bus.Unwritable(err.Error())
		}
	}
	return nil
}

// syncBlocks looks from the latest block back, as far as any has changed: messages are only appended to the last.
func (s *syncer) syncBlocks(dir string) error {
	entries, err := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), ".blk")); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	var changed []string
	for _, number := range slices.Backward(numbers) {
		name := filepath.Join(dir, strconv.Itoa(number)+".blk")
		if info, err := os.Stat(name); err == nil && s.isSynced(name, info) {
			break
		}
		changed = append(changed, name)
	}
	for _, name := range slices.Backward(changed) { // the oldest first, so that a power cut leaves no gap
		if err := s.syncIfChanged(name); err != nil {
			return err
		}
	}
	return err
}

func versionOf(info fs.FileInfo) fileVersion {
	return fileVersion{info.Size(), info.ModTime().UnixNano()}
}

func (s *syncer) isSynced(name string, info fs.FileInfo) bool {
	return s.synced[name] == versionOf(info) || time.Since(info.ModTime()) > syncedBySystem
}

func (s *syncer) syncIfChanged(name string) error {
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) { // the server has just removed a block that it no longer needs
		return nil
	} else if err != nil || s.isSynced(name, info) {
		return err
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if err := s.flush(file); err != nil {
		return err
	}
	s.synced[name] = versionOf(info)
	return nil
}
