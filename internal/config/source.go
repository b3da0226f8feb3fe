package config

import (
	"io/fs"
	"os"
	"sync"
)

// Source is the user's configuration file, read again whenever it has changed. It is safe for concurrent use.
type Source struct {
	path      string
	mustExist bool

	mu     sync.Mutex
	read   fs.FileInfo
	file   *File
	broken error
	// choice outlasts a change to the file, since a person may have made it for this command alone.
	choice *Choice
}

// Fixed returns a Source that never changes.
func Fixed(file *File) *Source { return &Source{file: file} }

// Watch reads and validates the user's file. Unless it must exist, a missing file is an empty one.
func Watch(path string, mustExist bool) (*Source, error) {
	s := &Source{path: path, mustExist: mustExist}
	s.read, _ = os.Stat(path) // Load tells of any failure
	s.file, s.broken = Load(path, mustExist)
	return s, s.broken
}

// Current returns the configuration as it is now, which is the same value for as long as the file is unchanged.
// While the file has an error, it returns that with the last good configuration.
func (s *Source) Current() (*File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.path == "" {
		return s.file, nil
	}
	now, _ := os.Stat(s.path) // Load tells of any failure
	if sameVersion(now, s.read) {
		return s.file, s.broken
	}
	file, err := Load(s.path, s.mustExist)
	s.read, s.broken = now, err
	if err != nil {
		return s.file, err
	}
	if s.choice != nil {
		file.Adopt(*s.choice)
	}
	s.file = file
	return file, nil
}

// Adopt makes a choice the default model, whatever the file says later.
func (s *Source) Adopt(c Choice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choice = &c
	s.file.Adopt(c)
}

func sameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
