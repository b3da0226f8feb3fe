package upload

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// keepFor is how long a copy outlasts its latest upload. The next one makes it again.
const keepFor = 30 * 24 * time.Hour

// Copy is the folder in which a toolhost keeps one upload.
type Copy string

// Files is the workspace.
func (c Copy) Files() string { return filepath.Join(string(c), "files") }

// incoming holds contents by hash, until they are in place.
func (c Copy) incoming() string { return filepath.Join(string(c), "incoming") }

// Sweep removes the copies in a folder that have not been used for long, and returns the names of the others.
func Sweep(dir string) (kept []string) {
	entries, _ := os.ReadDir(dir) // there is none before the first upload
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keepFor {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name())) // the next start tries again
		} else if bus.IsUpload(entry.Name()) {
			kept = append(kept, entry.Name())
		}
	}
	return kept
}

// Receive stores parts. With a manifest, it returns what is missing or, if nothing is, makes the files match it. It can be repeated.
func (c Copy) Receive(sent *pb.Upload) (missing []int32, err error) {
	if err := os.MkdirAll(c.incoming(), 0o700); err != nil {
		return nil, err
	}
	incoming, err := os.OpenRoot(c.incoming())
	if err != nil {
		return nil, err
	}
	defer incoming.Close()
	for _, part := range sent.GetParts() {
		if err := store(incoming, part); err != nil {
			return nil, err
		}
	}
	if sent.GetManifest() == "" {
		return nil, nil
	}
	manifest := new(pb.Manifest)
	encoded, err := incoming.ReadFile(sent.GetManifest())
	if err = cmp.Or(err, proto.Unmarshal(encoded, manifest), validate(manifest)); err != nil {
		return nil, fmt.Errorf("the list of files: %w", err)
	}
	files, err := os.OpenRoot(c.Files())
	if err != nil {
		return nil, err
	}
	defer files.Close()
	stale, missing := compare(files, incoming, manifest)
	if len(missing) > 0 {
		return missing, nil
	}
	return nil, cmp.Or(match(files, incoming, manifest, stale), empty(incoming, sent.GetManifest()), os.Chtimes(string(c), time.Time{}, time.Now()))
}

func store(incoming *os.Root, part *pb.Part) error {
	if part.GetOffset() > 2*workspace.MaxFileBytes {
		return errTooLarge
	}
	file, err := incoming.OpenFile(part.GetHash(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(part.GetData(), part.GetOffset())
	return errors.Join(err, file.Close())
}

func validate(manifest *pb.Manifest) error {
	if len(manifest.GetFiles()) > maxFiles {
		return errTooLarge
	}
	for _, entry := range manifest.GetFiles() {
		// Git would obey a repository's configuration, outside the sandbox.
		if !fs.ValidPath(entry.GetPath()) || slices.Contains(strings.Split(strings.ToLower(entry.GetPath()), "/"), ".git") {
			return fmt.Errorf("%.200q cannot be uploaded", entry.GetPath())
		}
	}
	return nil
}

// compare returns the entries that differ from the files, and those of them whose content has not come, once for each content.
func compare(files, incoming *os.Root, manifest *pb.Manifest) (stale []*pb.ManifestEntry, missing []int32) {
	// A file that is reached through a link does not count: the link is about to give way to a folder.
	present := map[string]bool{}
	_ = fs.WalkDir(files.FS(), ".", func(name string, _ fs.DirEntry, _ error) error { // what cannot be listed is stale
		present[name] = true
		return nil
	})
	seen := map[string]bool{}
	for at, entry := range manifest.GetFiles() {
		if content, mode, err := read(files, entry.GetPath()); err == nil && present[entry.GetPath()] && bus.Hash(content) == entry.GetHash() && mode == modeOf(entry) {
			continue
		}
		stale = append(stale, entry)
		if seen[entry.GetHash()] {
			continue
		}
		seen[entry.GetHash()] = true
		if content, err := incoming.ReadFile(entry.GetHash()); err != nil || bus.Hash(content) != entry.GetHash() {
			missing = append(missing, int32(at))
		}
	}
	return stale, missing
}

func modeOf(entry *pb.ManifestEntry) fs.FileMode {
	if mode := fs.FileMode(entry.GetMode()); mode&fs.ModeSymlink == 0 {
		return mode.Perm() | 0o400
	}
	return fs.ModeSymlink
}

func read(files *os.Root, name string) ([]byte, fs.FileMode, error) {
	info, err := files.Lstat(name)
	if err != nil {
		return nil, 0, err
	}
	if info.Mode().Type() == fs.ModeSymlink {
		target, err := files.Readlink(name)
		return []byte(target), fs.ModeSymlink, err
	}
	content, err := files.ReadFile(name)
	return content, info.Mode(), err
}

// match removes what the manifest lacks, and then writes what is stale.
func match(files, incoming *os.Root, manifest *pb.Manifest, stale []*pb.ManifestEntry) error {
	isFolder := map[string]bool{".": true}
	for _, entry := range manifest.GetFiles() {
		isFolder[entry.GetPath()] = false
	}
	for _, entry := range manifest.GetFiles() {
		for dir := path.Dir(entry.GetPath()); dir != "."; dir = path.Dir(dir) {
			if folder, listed := isFolder[dir]; listed && !folder { // as a link, it could lead to a path that validate refuses
				return fmt.Errorf("%.200q is listed as a file and as a folder", dir)
			}
			isFolder[dir] = true
		}
	}
	err := fs.WalkDir(files.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if folder, listed := isFolder[name]; err != nil || listed && folder == entry.IsDir() {
			return err
		}
		if err := files.RemoveAll(name); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
	for _, entry := range stale {
		if err == nil {
			err = write(files, incoming, entry)
		}
	}
	return err
}

func write(files, incoming *os.Root, entry *pb.ManifestEntry) error {
	name := entry.GetPath()
	content, err := incoming.ReadFile(entry.GetHash())
	if err = cmp.Or(err, files.MkdirAll(path.Dir(name), 0o755), files.RemoveAll(name)); err != nil {
		return err
	}
	if modeOf(entry) == fs.ModeSymlink {
		return files.Symlink(string(content), name)
	}
	return cmp.Or(files.WriteFile(name, content, 0o600), files.Chmod(name, modeOf(entry)))
}

// empty keeps the manifest, for a repeat of the request.
func empty(incoming *os.Root, manifest string) error {
	entries, err := fs.ReadDir(incoming.FS(), ".")
	for _, entry := range entries {
		if entry.Name() != manifest {
			err = errors.Join(err, incoming.Remove(entry.Name()))
		}
	}
	return err
}
