package workspace

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// Overlay maps a resolved path to its drafted state.
type Overlay map[string]Drafted

// Drafted is a file of a draft. All but its content is known without loading it.
type Drafted struct {
	// Hash is the hex SHA-256 of the content, and empty for a deletion.
	Hash string
	// Mode is as in File. Zero keeps that of the file on disk, or is NewFileMode.
	Mode fs.FileMode
	// Load returns the content. It may be called from several goroutines.
	Load func() ([]byte, error)
}

// Draft returns the entry of a file whose content is at hand.
func Draft(file File) Drafted {
	if !file.Exists {
		return Drafted{}
	}
	return Drafted{fmt.Sprintf("%x", sha256.Sum256(file.Content)), file.Mode, func() ([]byte, error) { return file.Content, nil }}
}

// View is the workspace as one run sees it: the disk with a draft laid over it.
type View struct {
	*Workspace
	Overlay Overlay
}

// Read returns the file at a resolved path. An absent file is not an error.
func (v View) Read(path string) (File, error) {
	drafted, overlaid := v.Overlay[path]
	switch {
	case !overlaid && v.storedName(path) != path:
		return File{}, nil
	case !overlaid:
		return v.Workspace.Read(path)
	case drafted.Hash == "":
		return File{}, nil
	}
	content, err := drafted.Load()
	return File{Content: content, Mode: v.Mode(path), Exists: true}, err
}

// Entry is Read for a path from Locate: a link is a file, and a folder is none.
func (v View) Entry(path string) (File, error) {
	if v.Drafts(path) {
		return v.Read(path)
	}
	info, err := v.root.Lstat(path)
	switch {
	case err != nil:
		return failedOpen(path, err)
	case info.IsDir(), v.storedName(path) != path:
		return File{}, nil
	case info.Mode()&fs.ModeSymlink == 0:
		return v.Read(path)
	}
	target, err := v.root.Readlink(path)
	return File{Content: []byte(target), Mode: fs.ModeSymlink, Exists: true}, err
}

// Mode returns the mode that the regular file at a path has, or that a new one would get, unless the draft says otherwise.
func (v View) Mode(path string) fs.FileMode {
	if mode := v.Overlay[path].Mode; mode != 0 {
		return mode
	}
	if info, err := v.root.Lstat(path); err == nil && info.Mode().IsRegular() {
		return info.Mode().Perm()
	}
	return NewFileMode
}

// Drafts reports whether the draft changes a resolved path.
func (v View) Drafts(path string) bool {
	_, overlaid := v.Overlay[path]
	return overlaid
}

// IsFolder reports whether a resolved path is a folder, on disk or above a drafted file.
func (v View) IsFolder(name string) bool {
	if info, err := v.root.Lstat(name); err == nil && info.IsDir() && v.Overlay[name].Hash == "" {
		return true
	}
	for path, drafted := range v.Overlay {
		if drafted.Hash != "" && strings.HasPrefix(path, name+"/") {
			return true
		}
	}
	return false
}

// CanCreate says why no file can be created at a resolved path that has none.
func (v View) CanCreate(name string) error {
	if v.IsFolder(name) {
		return fmt.Errorf("%s is a folder; name a file in it", name)
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		info, err := v.root.Lstat(dir)
		if (err == nil && !info.IsDir() && !v.Drafts(dir)) || v.Overlay[dir].Hash != "" {
			return fmt.Errorf("%s cannot be created, because %s is a file and not a folder", name, dir)
		}
	}
	return nil
}
