package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/ids"
)

const (
	// realCaches is where a mirror's links lead.
	realCaches = "/.errand/caches"
	// maxCopiedBytes covers the lock and stamp files at the top of a cache, which tools rewrite.
	maxCopiedBytes = 1 << 20
	// maxMirrored bounds the entries of a mirror below its top two levels.
	maxMirrored = 3000
)

// usualCaches returns where toolchains keep what they have downloaded, and what they have built. It names
// the folders below ~/.cargo, ~/.m2 and their kin, since those keep credentials at their top.
func usualCaches(env variables) (downloaded, built []string) {
	goPath, _, _ := strings.Cut(cmp.Or(env["GOPATH"], "~/go"), ":")
	cargo, gradle := cmp.Or(env["CARGO_HOME"], "~/.cargo"), cmp.Or(env["GRADLE_USER_HOME"], "~/.gradle")
	return []string{
		cmp.Or(env["GOMODCACHE"], goPath+"/pkg/mod"), goPath + "/pkg/sumdb",
		"~/.npm/_cacache", "~/.cache/yarn", "~/.yarn/berry/cache", "~/.local/share/pnpm/store", "~/.cache/pnpm", "~/.cache/node", "~/.bun/install/cache",
		"~/.cache/pip", "~/.cache/uv", "~/.cache/pypoetry", "~/.cache/pre-commit",
		cargo + "/registry", cargo + "/git/checkouts", cargo + "/git/db",
		"~/.m2/repository", "~/.m2/wrapper", gradle + "/caches", gradle + "/wrapper", gradle + "/jdks",
	}, []string{cmp.Or(env["GOCACHE"], "~/.cache/go-build")}
}

// addCaches takes the usual caches and those that the user names. One that does not exist is left out.
func (s *Session) addCaches(l *layout, named []string, env variables) error {
	usual, built := usualCaches(env)
	if !s.copies { // a mirror of one would take longer than it saves
		usual = append(usual, built...)
	} else if dir := env["GOCACHE"]; dir != "" && !slices.Contains(named, dir) {
		l.mounts = append(l.mounts, mount{cache, s.env.tmp(), dir})
	}
	var added []string
	for i, given := range slices.Concat(named, usual) {
		name := l.expand(given)
		dir, err := filepath.EvalSymlinks(name)
		holds := func(name string) bool { return contains(dir, name) }
		switch refused := i < len(named); {
		case !filepath.IsAbs(name):
			if refused {
				return fmt.Errorf("cache %q must start with / or ~/; what is in the workspace is there already", given)
			}
		case err != nil || contains(l.workspace, dir) || slices.ContainsFunc(added, func(other string) bool { return contains(other, dir) }):
		case l.tooWide(dir) || l.private(dir) || holds(l.workspace) || slices.ContainsFunc(l.hidden, holds):
			if refused {
				return fmt.Errorf("cache %q would show more than a cache, such as your home folder or errand's state; name a narrower folder", given)
			}
		default:
			if err := s.addCache(l, name, dir); err != nil {
				return fmt.Errorf("cache %q: %w", given, err)
			}
			added = append(added, dir)
		}
	}
	return nil
}

func (l *layout) expand(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = l.home + name[1:]
	}
	return filepath.Clean(name)
}

// addCache gives a cache a private layer for what commands add, so that they cannot poison the real one.
func (s *Session) addCache(l *layout, name, dir string) error {
	if info, err := os.Stat(dir); err == nil && info.Mode().IsRegular() {
		l.expose(name)
		return nil
	}
	l.alias(name, dir)
	own := s.env.cache(ids.Digest(dir))
	if !s.copies {
		source, err := s.privateFolder(own, dir)
		if err == nil { // otherwise commands do without it: a cache may have other file systems mounted in it
			l.mounts = append(l.mounts, mount{cache, source, dir})
		}
		return nil
	}
	original := dir
	if s.backend.remaps() {
		original = filepath.Join(realCaches, ids.Digest(dir), filepath.Base(dir))
	}
	own, _ = s.privateFolder(own) // it mounts nothing here
	l.mounts = append(l.mounts, mount{cache, own, dir}, mount{readOnly, dir, original})
	if exists(own) {
		return nil
	}
	return mirror(dir, own, original)
}

// mirror stands in for an overlay. Its folders take new entries, and the old ones are links into shown.
// A folder that is read-only, as Go's modules are, or that lies past the bound, is one link.
func mirror(dir, private, shown string) error {
	err, count := os.Mkdir(private, 0o755), 0
	for queue := []string{"."}; len(queue) > 0 && err == nil; queue = queue[1:] {
		entries, _ := os.ReadDir(filepath.Join(dir, queue[0])) // what cannot be read is of no use to a command
		for _, entry := range entries {
			name, top := filepath.Join(queue[0], entry.Name()), queue[0] == "."
			from, to := filepath.Join(dir, name), filepath.Join(private, name)
			count++
			switch {
			case entry.IsDir() && (top || count < maxMirrored && writableFolder(entry)):
				queue, err = append(queue, name), errors.Join(err, os.Mkdir(to, 0o755))
			case !top || !copySmall(from, to):
				err = errors.Join(err, os.Symlink(filepath.Join(shown, name), to))
			}
		}
	}
	return err
}

func writableFolder(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && info.Mode()&0o200 != 0
}

func copySmall(from, to string) bool {
	info, err := os.Lstat(from)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxCopiedBytes {
		return false
	}
	content, err := os.ReadFile(from)
	return err == nil && os.WriteFile(to, content, info.Mode().Perm()) == nil
}
