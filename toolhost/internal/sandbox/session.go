package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/sandbox/gitview"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/sandbox/proxy"
	"github.com/errand/errand/toolhost/internal/tempdir"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Command is one line for the shell.
type Command struct {
	Line string
	// Dir is where it starts, relative to the workspace.
	Dir     string
	Timeout time.Duration
	// Live, if set, is given the output as it comes.
	Live io.Writer
	// Refuse, if set, says why a change to a path is not to be kept.
	Refuse func(path string) error
}

// Session is where one run's commands are carried out, one at a time. What git ignores, the home
// folder and /tmp last from one to the next, until Close.
type Session struct {
	runner *Runner
	// check is set if the session is for that check alone.
	check *config.Check

	mu      sync.Mutex
	closed  bool
	scratch *scratch
	layout  *layout
	// repository is as the latest command was shown it.
	repository *gitview.Repository
}

// Session returns a new one. It does no I/O.
func (r *Runner) Session() *Session { return &Session{runner: r} }

// Close removes all that the session has kept, once its command has ended.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.reset()
}

// Reset has the next command start afresh.
func (s *Session) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reset()
}

func (s *Session) reset() {
	if s.scratch != nil {
		s.scratch.remove()
	}
	s.scratch, s.layout = nil, nil
}

// execute runs a program on a view, with overlays if they work. Trying is the only sure test.
func (s *Session) execute(ctx context.Context, v workspace.View, program []string, command Command) (Outcome, error) {
	r := s.runner
	_, unsandboxed := r.bwrap()
	if unsandboxed != nil || r.noOverlays.Load() && (s.scratch == nil || s.scratch.layer.Copy) {
		return s.attempt(ctx, v, program, command, false)
	}
	fresh := s.scratch == nil
	outcome, err := s.attempt(ctx, v, program, command, true)
	if fresh && errors.Is(err, errNotStarted) {
		s.reset()
		outcome, err = s.attempt(ctx, v, program, command, false)
		if err == nil {
			r.noOverlays.Store(true)
		}
	}
	return outcome, err
}

func (s *Session) attempt(ctx context.Context, v workspace.View, program []string, command Command, overlays bool) (_ Outcome, err error) {
	r := s.runner
	if s.scratch == nil {
		r.sweep.Do(func() { tempdir.Sweep(os.TempDir(), layer.ScratchPrefix) })
		if s.scratch, err = newScratch(v.Dir()); err != nil {
			return Outcome{}, fmt.Errorf("make a temporary folder: %w", err)
		}
		s.scratch.layer.Copy, s.scratch.layer.Share = !overlays, s.check != nil
	}
	bwrap, unsandboxed := r.bwrap()
	shown, err := s.show(ctx, v, unsandboxed == nil)
	if err != nil {
		if overlays && errors.Is(err, os.ErrPermission) { // to make whiteouts
			err = fmt.Errorf("%w: %w", errNotStarted, err)
		}
		return Outcome{}, err
	}
	p := process{command: program, timeout: command.Timeout, live: command.Live, masker: v.Secrets(), limits: limitsOf(r.options.Shell, s.scratch.dir)}
	if unsandboxed != nil {
		p.dir, p.env = filepath.Join(s.scratch.layer.Dir, command.Dir), s.environment(r.options.Getenv("HOME"), s.scratch.tmp())
		err = s.scratch.linkShared()
	} else {
		err = s.confine(ctx, v, &p, bwrap, shown, command.Dir)
	}
	if err != nil {
		return Outcome{}, err
	}
	outcome, err := p.run(ctx)
	if err == nil && unsandboxed == nil {
		outcome.Notes = explain(outcome, shown, p.proxy)
	}
	return outcome, err
}

// shown is what one command gets to see, and what it does not.
type shown struct {
	repository *gitview.Repository
	hasGit     bool
	closed     []string
}

func (s *Session) show(ctx context.Context, v workspace.View, sandboxed bool) (shown shown, err error) {
	r := s.runner
	if shown.repository, err = r.git.Read(ctx, v.Workspace, r.options.Shell.Git); err != nil {
		return shown, err
	}
	s.repository = shown.repository
	repo := shown.repository
	if shown.closed, s.scratch.layer.Listed, err = r.closed.Closed(ctx, v.Workspace, repo.Tracked); err != nil {
		return shown, err
	}
	for _, name := range r.options.Hidden {
		resolved, err := workspace.RealPath(name)
		if path, inside := workspace.Within(v.Dir(), resolved); err == nil && inside && path != "." && layer.StampOf(resolved) != (layer.Stamp{}) {
			shown.closed = append(shown.closed, path)
		}
	}
	// A repository above the workspace may be that of the home folder, with all sorts in it.
	shown.hasGit = repo.Top != "" && repo.Hidden == "" && (repo.Top == v.Dir() || sandboxed && !contains(repo.Top, r.home()))
	files := map[string]string{}
	tempdir.RemoveTree(s.scratch.git())
	if shown.hasGit {
		root, dir, objects := s.scratch.layer.Dir, s.scratch.git(), repo.Objects
		if sandboxed {
			root, dir, objects = v.Dir(), gitMount, slices.Concat([]string{objectsMount}, objects[1:])
		}
		if pointer := "gitdir: " + dir + "\n"; repo.Top == v.Dir() {
			files[".git"] = pointer
		} else {
			err = os.WriteFile(s.scratch.gitPointer(), []byte(pointer), 0o644)
		}
		err = errors.Join(err, repo.Write(s.scratch.git(), objects), repo.ListDraft(s.scratch.git(), root, v))
	}
	if err = errors.Join(err, s.scratch.layer.Show(ctx, v, shown.closed, files)); err != nil {
		return shown, fmt.Errorf("lay out the workspace: %w", err)
	}
	return shown, nil
}

// confine puts a process into bubblewrap.
func (s *Session) confine(ctx context.Context, v workspace.View, p *process, bwrap string, shown shown, dir string) (err error) {
	r := s.runner
	env := s.environment(r.home(), "/tmp")
	if s.layout == nil {
		if s.layout, err = s.newLayout(ctx, v, env, p.command[0]); err != nil {
			return err
		}
	}
	mounts := s.layout.workspaceMounts(shown)
	if hosts := r.options.Shell.AllowHosts; len(hosts) > 0 {
		self, err := os.Executable()
		if err == nil {
			p.proxy, err = proxy.New(hosts)
		}
		if err != nil {
			return err
		}
		env, mounts = withProxy(env), append(mounts, mount{readOnly, self, proxy.Helper})
	}
	p.wrapper = slices.Concat([]string{bwrap}, isolation(), s.layout.arguments(mounts), []string{"--chdir", filepath.Join(s.scratch.source, dir)}, setenv(env))
	return nil
}

func (s *Session) newLayout(ctx context.Context, v workspace.View, env variables, program string) (*layout, error) {
	r := s.runner
	l, err := newLayout(s.scratch, r.home(), r.options.Hidden)
	if err != nil {
		return nil, err
	}
	l.addToolchains(env, program, &r.programs)
	if r.options.Shown != nil && s.check == nil {
		for _, dir := range r.options.Shown() {
			if err := l.addLessClosed(ctx, v, dir); err != nil {
				return nil, err
			}
		}
	}
	named := r.options.Shell.Caches
	if s.check != nil {
		named = slices.Concat(named, s.check.Caches)
	}
	return l, l.addCaches(named, env)
}
