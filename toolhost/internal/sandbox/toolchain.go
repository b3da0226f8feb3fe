package sandbox

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/toolhost/internal/sandbox/layer"
)

// managed is where version managers keep their installs and their choice, beyond what a PATH leads to.
const managed = `~/sdk ~/.nvm/versions ~/.nvm/alias ~/.volta/tools ~/.volta/bin ~/.local/share/fnm ~/.cache/ms-playwright ~/.local/share/uv/python
	~/.local/share/uv/tools ~/.local/share/virtualenvs ~/.sdkman/candidates ~/.local/share/mise ~/.tool-versions`

// parts are what programs need of the folder above their own. The rest of it may well be a project.
const parts = `bin sbin lib lib32 lib64 libexec include share shims node_modules package.json pyvenv.cfg VERSION`

// whole matches what only a toolchain has, and one that needs more than the parts: Go, a JDK, Maven, conda, Homebrew, CUDA and version managers.
const whole = `pkg/tool/*/compile lib/jvm.cfg jre/lib boot/plexus-classworlds* conda-meta Cellar nvvm versions/*/bin installs/*/*/bin`

// addToolchains shows the programs on the PATH, and a check's own, with what they need to run.
func (l *layout) addToolchains(env variables, program string, known *linkedPrograms) {
	system := &layout{home: l.home, mounts: slices.Clip(l.mounts)}
	places := append(strings.Fields(managed), cmp.Or(env["RUSTUP_HOME"], "~/.rustup"), env["GOROOT"], env["JAVA_HOME"], env["VIRTUAL_ENV"], env["MISE_DATA_DIR"])
	l.addFolders(places)
	// A virtual environment's Python is a link to one that need not be on the PATH.
	for _, venv := range []string{env["VIRTUAL_ENV"], l.workspace + "/.venv", l.workspace + "/venv"} {
		if python, err := os.Readlink(venv + "/bin/python"); err == nil && venv != "" {
			if !filepath.IsAbs(python) {
				python, _ = os.Readlink(venv + "/bin/" + python)
			}
			if strings.HasPrefix(filepath.Base(python), "python") {
				l.addProgram(python)
			}
		}
	}
	if filepath.IsAbs(program) {
		l.addProgram(program)
	}
	for _, dir := range filepath.SplitList(env["PATH"]) {
		if !filepath.IsAbs(dir) || !l.addPrograms(filepath.Clean(dir)) {
			continue
		}
		for _, link := range known.beyond(system, dir) {
			l.addProgram(link)
		}
	}
}

// linkedPrograms remembers the links in folders of the PATH. Following all of /usr/bin's takes longer than the rest of a sandbox's start.
type linkedPrograms struct {
	mu    sync.Mutex
	byDir map[string]links
}

type links struct {
	stamp layer.Stamp
	at    time.Time
	names []string
}

// relinkAfter bounds how long a change further along a chain of links goes unseen.
const relinkAfter = time.Minute

// beyond returns the links in a folder that lead to something which the system's folders do not show.
func (p *linkedPrograms) beyond(system *layout, dir string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	stamp := layer.StampOf(dir + "/.")
	if known := p.byDir[dir]; known.stamp == stamp && time.Since(known.at) < relinkAfter {
		return known.names
	}
	found := links{stamp: stamp, at: time.Now()}
	entries, _ := os.ReadDir(dir) // what cannot be read has no programs
	for _, entry := range entries {
		if name := filepath.Join(dir, entry.Name()); entry.Type() == fs.ModeSymlink {
			if target, err := filepath.EvalSymlinks(name); err == nil && !system.shows(target) {
				found.names = append(found.names, name)
			}
		}
	}
	if p.byDir == nil {
		p.byDir = map[string]links{}
	}
	p.byDir[dir] = found
	return found.names
}

// addFolders shows those that exist, read-only.
func (l *layout) addFolders(places []string) {
	for _, place := range places {
		if dir, err := filepath.EvalSymlinks(l.expand(place)); err == nil && filepath.IsAbs(dir) && !l.tooWide(dir) && !contains(dir, l.workspace) {
			l.expose(l.expand(place))
			l.hideSecrets(dir)
		}
	}
}

// addProgram shows one program. Installers such as pipx and npm put only a link to it on the PATH.
func (l *layout) addProgram(name string) {
	target, err := filepath.EvalSymlinks(name)
	if err != nil {
		return
	}
	if info, err := os.Stat(target); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return
	}
	if dir := filepath.Dir(target); filepath.Base(dir) == "bin" && !l.shows(dir) {
		l.addPrograms(dir)
	}
	if !l.shows(target) || !l.shows(name) {
		l.expose(name)
	}
}

// addPrograms shows a folder of programs, and what they need of the installation that it is part of.
func (l *layout) addPrograms(name string) (shown bool) {
	dir, err := filepath.EvalSymlinks(name)
	if err != nil || l.tooWide(dir) || l.private(dir) || contains(dir, l.workspace) {
		return false
	}
	if !l.shows(dir) {
		l.addFolders(append(l.needed(filepath.Dir(dir)), dir))
	}
	l.expose(name)
	return true
}

// needed returns what to show of the folder above a folder of programs.
func (l *layout) needed(prefix string) (places []string) {
	switch {
	case prefix == filepath.Join(l.home, ".local"): // its other folders hold keyrings and histories
		return []string{filepath.Join(prefix, "lib")}
	case !installation(prefix) || l.tooWide(prefix) || contains(prefix, l.workspace):
		return nil
	}
	for glob := range strings.FieldsSeq(whole) {
		if found, _ := fs.Glob(os.DirFS(prefix), glob); len(found) > 0 {
			return []string{prefix}
		}
	}
	for part := range strings.FieldsSeq(parts) {
		places = append(places, filepath.Join(prefix, part))
	}
	return places
}

// hideSecrets is for an installation that is a checkout, as pyenv is, or that has a login beside it, as conda may.
func (l *layout) hideSecrets(dir string) {
	for _, glob := range []string{".env*", ".git", ".condarc", "etc/npmrc", "pip.conf"} {
		secrets, _ := filepath.Glob(filepath.Join(dir, glob))
		l.hidden = append(l.hidden, secrets...)
	}
}

// installation tells a toolchain or a version manager from a folder such as
// ~/.cargo or ~/.docker, which keeps credentials beside its programs.
func installation(dir string) bool {
	return slices.ContainsFunc([]string{"lib", "libexec", "versions", "installs"}, func(part string) bool {
		info, err := os.Stat(filepath.Join(dir, part))
		return err == nil && info.IsDir()
	})
}
