package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// system is what programs need of the host. /etc is not there whole, since it holds credentials too.
const system = `/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store /sys/devices/system/cpu
	/etc/alternatives /etc/ld.so.* /etc/ld-musl-* /etc/passwd /etc/group /etc/hosts /etc/nsswitch.conf
	/etc/localtime /etc/timezone /etc/os-release /etc/protocols /etc/services /etc/mime.types /etc/fonts
	/etc/ssl/certs /etc/ssl/openssl.cnf /etc/ca-certificates /etc/pki/ca-trust /etc/pki/tls/certs /etc/crypto-policies
	/etc/java* /etc/python3* /etc/perl /etc/php /etc/R /etc/maven/m2.conf /etc/maven/logging /etc/chromium.d/default-flags`

// mount puts something at a path of the sandbox.
type mount struct {
	kind           mountKind
	source, target string
}

type mountKind int

const (
	readOnly mountKind = iota
	// writable is a layer of the workspace, or git's folder.
	writable
	// private is one of the environment's own folders, which hides what the host has there.
	private
	// cache lies over the real folder at its target.
	cache
	symlink
	empty
)

// layout is the file system that a command sees. It starts empty, so what is not named here is not there.
type layout struct {
	env *environment
	// workspace and home are the real folders.
	workspace, home string
	hidden          []string
	// granted are the paths outside the workspace that a person has opened.
	granted []string
	mounts  []mount
}

func (s *Session) newLayout(ctx context.Context, v workspace.View, env variables, program string, granted []string) (*layout, error) {
	r := s.runner
	l := &layout{env: s.env, workspace: v.Dir(), home: r.home(), granted: granted}
	for _, name := range slices.DeleteFunc(slices.Clone(r.options.Hidden), func(name string) bool { return name == "" }) {
		name, err := workspace.RealPath(name)
		if err != nil {
			return nil, err
		}
		l.hidden = append(l.hidden, name)
	}
	for _, name := range systemPaths() {
		l.expose(name)
	}
	for target, dir := range map[string]string{"/tmp": s.env.tmp(), l.home: s.env.home(), "/dev/shm": s.env.shm()} {
		source, err := s.privateFolder(dir)
		if err != nil {
			return nil, err
		}
		l.mounts = append(l.mounts, mount{private, source, target})
	}
	if s.bare {
		return l, nil
	}
	l.addToolchains(env, program, &r.programs)
	l.addAuthorities(env)
	if err := l.addToolSettings(r.options.Getenv); err != nil {
		return nil, err
	}
	readable := granted
	if r.options.Shown != nil && s.check == nil {
		readable = slices.Concat(readable, r.options.Shown())
	}
	for _, name := range readable {
		if err := l.addLessClosed(ctx, v, name); err != nil {
			return nil, err
		}
	}
	named := r.options.Shell.Caches
	if s.check != nil {
		named = slices.Concat(named, s.check.Caches)
	}
	return l, cmp.Or(s.addCaches(l, named, env), s.makeLinks(l))
}

// makeLinks puts the layout's links into the private folders that they lie in. bubblewrap before 0.9 fails on one that exists.
func (s *Session) makeLinks(l *layout) error {
	mounts := l.with(nil)
	for i, link := range mounts {
		if link.kind != symlink {
			continue
		}
		above, _ := innermost(mounts[:i], link.target)
		if name, _ := workspace.Within(above.target, link.target); above.kind == private {
			folder, err := s.space.OpenRoot(above.source)
			if err != nil {
				return err
			}
			_ = errors.Join(folder.MkdirAll(filepath.Dir(name), 0o755), folder.Symlink(link.source, name), folder.Close()) // an earlier session may have made it
		}
	}
	return nil
}

var systemPaths = sync.OnceValue(func() (paths []string) {
	for glob := range strings.FieldsSeq(system) {
		names, _ := filepath.Glob(glob)
		paths = append(paths, names...)
	}
	return paths
})

// expose shows a file or folder of the host, read-only, under its name and its real path.
func (l *layout) expose(name string) {
	target, err := filepath.EvalSymlinks(name)
	if err != nil || l.private(target) {
		return
	}
	if !l.shows(target) {
		l.mounts = append(l.mounts, mount{readOnly, target, target})
	}
	l.alias(name, target)
}

func (l *layout) alias(name, target string) {
	if name != target {
		l.mounts = append(l.mounts, mount{symlink, target, name})
	}
}

// shows reports whether a real path is exposed already, and not covered by the sandbox's own home.
func (l *layout) shows(name string) bool {
	return slices.ContainsFunc(l.mounts, func(m mount) bool {
		return m.kind == readOnly && contains(m.target, name) && (!contains(m.target, l.home) || !contains(l.home, name))
	})
}

// private reports whether a real path is hidden, or part of the workspace, which a command sees only through its layer.
func (l *layout) private(name string) bool {
	return contains(l.workspace, name) || slices.ContainsFunc(l.hidden, func(dir string) bool { return contains(dir, name) })
}

// tooWide reports whether showing a folder would show the user's files or the host's sockets.
func (l *layout) tooWide(dir string) bool {
	places := []string{l.home, l.env.dir, "/tmp", "/var/tmp", "/run/user", "/etc", "/proc", "/dev"}
	return filepath.Dir(dir) == "/run/user" || slices.ContainsFunc(places, func(place string) bool { return contains(dir, place) })
}

// with returns the layout's mounts and those of one command. A folder comes before what lies in it.
func (l *layout) with(own []mount) []mount {
	mounts := slices.Concat(l.mounts, own)
	mounts = append(mounts, l.covers(mounts)...)
	slices.SortStableFunc(mounts, func(a, b mount) int { return len(a.target) - len(b.target) })
	return mounts
}

// covers hides the hidden files that the mounts would show. Those in the workspace are closed, and its layer hides them.
func (l *layout) covers(mounts []mount) (covers []mount) {
	for _, name := range l.hidden {
		if !contains(l.workspace, name) && !contains(name, l.workspace) && slices.ContainsFunc(mounts, func(m mount) bool {
			return (m.source == m.target || m.kind == cache) && contains(m.target, name)
		}) {
			covers = append(covers, cover(name)...)
		}
	}
	return covers
}

func cover(name string) []mount {
	switch info, err := os.Lstat(name); {
	case err != nil, info.Mode()&fs.ModeSymlink != 0: // a link shows nothing that is not visible anyway
		return nil
	case info.IsDir():
		return []mount{{kind: empty, target: name}}
	}
	return []mount{{readOnly, os.DevNull, name}}
}

// innermost returns the last of the mounts that a path lies in.
func innermost(mounts []mount, name string) (above mount, found bool) {
	for _, m := range slices.Backward(mounts) {
		if contains(m.target, name) {
			return m, true
		}
	}
	return mount{}, false
}

func contains(dir, name string) bool {
	_, inside := workspace.Within(dir, name)
	return inside
}
