package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// system is what programs need of the host. /etc is not there whole, since it holds credentials too.
const system = `/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store /sys/devices/system/cpu
	/etc/alternatives /etc/ld.so.* /etc/ld-musl-* /etc/passwd /etc/group /etc/hosts /etc/nsswitch.conf
	/etc/localtime /etc/timezone /etc/os-release /etc/protocols /etc/services /etc/mime.types /etc/fonts
	/etc/ssl/certs /etc/ssl/openssl.cnf /etc/ca-certificates /etc/pki/ca-trust /etc/pki/tls/certs /etc/crypto-policies
	/etc/java* /etc/python3* /etc/perl /etc/php /etc/R /etc/maven/m2.conf /etc/maven/logging /etc/chromium.d/default-flags`

// mount is one argument to bubblewrap that puts something at target.
type mount struct {
	option, source, target string
}

// The options of a mount.
const (
	readOnly = "--ro-bind-try"
	writable = "--bind"
	symlink  = "--symlink"
	empty    = "--tmpfs"
	// overlay has the upper layer as its source. The lower is what the host has at the target.
	overlay = "--overlay"
)

// Where the sandbox has its git folder, and the repository's real objects.
const gitMount, objectsMount = "/.errand/git", "/.errand/objects"

// layout is the file system that a command sees. It starts empty, so what is not named here is not there.
type layout struct {
	scratch *scratch
	home    string
	hidden  []string
	mounts  []mount
}

func newLayout(s *scratch, home string, hidden []string) (*layout, error) {
	l := &layout{scratch: s, home: home}
	for _, name := range slices.DeleteFunc(slices.Clone(hidden), func(name string) bool { return name == "" }) {
		name, err := workspace.RealPath(name)
		if err != nil {
			return nil, err
		}
		l.hidden = append(l.hidden, name)
	}
	for glob := range strings.FieldsSeq(system) {
		names, _ := filepath.Glob(glob)
		for _, name := range names {
			l.expose(name)
		}
	}
	return l, nil
}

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
		return m.option == readOnly && contains(m.target, name) && (!contains(m.target, l.home) || !contains(l.home, name))
	})
}

// private reports whether a real path is hidden, or part of the workspace, which a command sees only through its layer.
func (l *layout) private(name string) bool {
	return contains(l.scratch.source, name) || slices.ContainsFunc(l.hidden, func(dir string) bool { return contains(dir, name) })
}

// tooWide reports whether showing a folder would show the user's files or the host's sockets.
func (l *layout) tooWide(dir string) bool {
	places := []string{l.home, l.scratch.dir, "/tmp", "/var/tmp", "/run/user", "/etc", "/proc", "/dev"}
	return filepath.Dir(dir) == "/run/user" || slices.ContainsFunc(places, func(place string) bool { return contains(dir, place) })
}

// arguments returns the layout for bubblewrap, with the mounts of one command.
func (l *layout) arguments(own []mount) []string {
	s := l.scratch
	mounts := slices.Concat(l.mounts, []mount{{writable, s.tmp(), "/tmp"}, {writable, s.home(), l.home}, {writable, s.shm(), "/dev/shm"}}, own)
	mounts = append(mounts, l.covers(mounts)...)
	// A folder is mounted before what lies in it.
	slices.SortStableFunc(mounts, func(a, b mount) int { return len(a.target) - len(b.target) })

	arguments := []string{"--proc", "/proc", "--dev", "/dev"}
	for i, m := range mounts {
		switch {
		case m.option == symlink && !linkable(mounts[:i], m, s):
		case m.option == overlay:
			arguments = append(arguments, "--overlay-src", m.target, overlay, m.source, workDir(m.source), m.target)
		case m.option == empty:
			arguments = append(arguments, empty, m.target)
		default:
			arguments = append(arguments, m.option, m.source, m.target)
		}
	}
	// These two are in memory, where no limit would count what is written.
	return append(arguments, "--remount-ro", "/", "--remount-ro", "/dev")
}

// linkable reports whether a link has to be made. Inside something of the host's, it is there already.
func linkable(earlier []mount, link mount, s *scratch) bool {
	for _, m := range slices.Backward(earlier) {
		if contains(m.target, link.target) {
			return m.target != link.target && (m.source == s.home() || m.source == s.tmp())
		}
	}
	return true
}

func (l *layout) workspaceMounts(shown shown) []mount {
	s := l.scratch
	mounts := []mount{{overlay, s.layer.Dir, s.source}}
	if s.layer.Copy {
		mounts[0].option = writable
	}
	for _, shared := range s.layer.Shared {
		dir := filepath.Join(s.source, shared)
		mounts = append(mounts, mount{readOnly, dir, dir})
		for _, closed := range shown.closed {
			if name := filepath.Join(s.source, closed); contains(dir, name) {
				mounts = append(mounts, cover(name)...)
			}
		}
	}
	if repo := shown.repository; shown.hasGit {
		mounts = append(mounts, mount{writable, s.git(), gitMount}, mount{readOnly, repo.Objects[0], objectsMount})
		for _, dir := range repo.Objects[1:] {
			mounts = append(mounts, mount{readOnly, dir, dir})
		}
		if repo.Top != s.source {
			mounts = append(mounts, mount{readOnly, s.gitPointer(), filepath.Join(repo.Top, ".git")})
		}
	}
	return mounts
}

// covers hides the hidden files that the mounts would show. Those in the workspace are closed, and its layer hides them.
func (l *layout) covers(mounts []mount) (covers []mount) {
	for _, name := range l.hidden {
		if !contains(l.scratch.source, name) && !contains(name, l.scratch.source) && slices.ContainsFunc(mounts, func(m mount) bool {
			return (m.source == m.target || m.option == overlay) && contains(m.target, name)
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
		return []mount{{option: empty, target: name}}
	}
	return []mount{{readOnly, os.DevNull, name}}
}

func contains(dir, name string) bool {
	_, inside := workspace.Within(dir, name)
	return inside
}
