package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxLinks     = 40 // as in Linux
	maxNameBytes = 255
	maxPathBytes = 4096
)

// Resolve returns the canonical path of the file that name really means,
// whether or not it exists, or "." for the workspace itself. Links are resolved
// before any rule is applied. Errors are worded for the model.
func (w *Workspace) Resolve(name string) (string, error) { return View{Workspace: w}.Resolve(name) }

// ResolveWithLinks is Resolve, and also returns the workspace's links that it followed.
func (w *Workspace) ResolveWithLinks(name string) (links []string, path string, err error) {
	path, err = w.resolve(name, func(next string) (string, error) {
		target, err := linkTarget(next)
		if link, inside := Within(w.dir, next); inside && target != "" {
			links = append(links, link)
		}
		return target, err
	})
	return links, path, err
}

// Locate is Resolve for a link itself: it follows only the folders above the last element.
func (v View) Locate(name string) (string, error) {
	dir, base := filepath.Split(name)
	if base == "" || base == "." || base == ".." {
		return v.Resolve(name)
	}
	parent, err := follow(v.dir, dir, v.linkTarget)
	if err != nil {
		return v.Resolve(name) // it words the failure
	}
	own := filepath.Join(parent, base)
	return v.resolve(name, func(next string) (string, error) {
		if next == own {
			return "", nil
		}
		return v.linkTarget(next)
	})
}

// Resolve is Workspace.Resolve with the draft's links in place of the disk's.
func (v View) Resolve(name string) (string, error) { return v.resolve(name, v.linkTarget) }

func (v View) linkTarget(name string) (string, error) {
	path, _ := Within(v.dir, name)
	drafted, overlaid := v.Overlay[path]
	switch {
	case !overlaid:
		return linkTarget(name)
	case drafted.Hash == "" || drafted.Mode != fs.ModeSymlink:
		return "", nil
	}
	target, err := drafted.Load()
	return string(target), err
}

func (w *Workspace) resolve(name string, linkTarget func(string) (string, error)) (string, error) {
	if len(name) > maxPathBytes {
		return "", fmt.Errorf("the path is longer than %d bytes", maxPathBytes)
	}
	if !printable(name) {
		return "", fmt.Errorf("the path %q %s", name, unprintable)
	}
	target, err := follow(w.dir, name, linkTarget)
	path, inside := Within(w.dir, target)
	if !inside {
		// Before err, which would tell what exists out there.
		return "", OutsideError{Name: name, Target: target}
	}
	if err != nil {
		return "", describe(name, err)
	}
	if reason := w.Refusal(path); reason == mayHoldSecrets {
		return "", SecretError{name, path}
	} else if reason != "" {
		return "", fmt.Errorf("%s %s", name, reason)
	}
	return path, nil
}

// OutsideError is a path that leads out of the workspace, to Target.
type OutsideError struct {
	Name, Target string
	// likely is a file of the workspace that the path ends in, if there is one.
	likely string
}

func (e OutsideError) Error() string {
	if e.likely != "" {
		return e.Name + " is outside the workspace; use a path relative to it, such as " + e.likely
	}
	return e.Name + " is outside the workspace; use a path relative to it"
}

// SecretError is a path that is closed only because of its name, so that a person may open it. Path is the canonical one.
type SecretError struct{ Name, Path string }

func (e SecretError) Error() string { return e.Name + " " + mayHoldSecrets }

// RealPath returns name as an absolute path without links. It need not exist.
func RealPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return follow("/", name, linkTarget)
}

// Within returns target relative to dir, if it is dir or lies under it. Both are clean and absolute.
func Within(dir, target string) (path string, inside bool) {
	if target == dir {
		return ".", true
	}
	rest, ok := strings.CutPrefix(target, strings.TrimSuffix(dir, "/"))
	if !ok {
		return "", false
	}
	return strings.CutPrefix(rest, "/")
}

// follow walks name from the folder at as the kernel would, except that it
// carries on past what does not exist. With an error it returns how far it got.
func follow(at, name string, linkTarget func(string) (string, error)) (string, error) {
	if filepath.IsAbs(name) {
		at = "/"
	}
	for links := 0; name != ""; {
		var part string
		part, name, _ = strings.Cut(name, "/")
		switch {
		case part == "" || part == ".":
			continue
		case part == "..":
			at = filepath.Dir(at)
			continue
		case len(part) > maxNameBytes:
			return at, unix.ENAMETOOLONG
		}
		next := strings.TrimSuffix(at, "/") + "/" + part
		target, err := linkTarget(next)
		if err != nil {
			return at, err
		}
		if target == "" {
			at = next
			continue
		}
		links++
		if links > maxLinks {
			return at, unix.ELOOP
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		name = target + "/" + name
	}
	return at, nil
}

// linkTarget returns "" for anything but a link.
func linkTarget(name string) (string, error) {
	var stat unix.Stat_t
	err := uninterrupted(func() error { return unix.Lstat(name, &stat) })
	switch {
	case absent(err):
		return "", nil
	case err != nil || stat.Mode&unix.S_IFMT != unix.S_IFLNK:
		return "", err
	}
	return os.Readlink(name)
}

// uninterrupted repeats a system call that a signal cut short, as package os does.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
}

// describe names the path as the model knows it, without the system call.
func describe(path string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
