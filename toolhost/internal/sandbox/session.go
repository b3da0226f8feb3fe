package sandbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Session carries commands out, one at a time, in one environment. What git ignores, the home folder,
// /tmp, caches and git's own state last from one command to the next.
type Session struct {
	// key names an environment that outlasts the session. Without one it is temporary.
	key string
	// parent, if set, is the session whose environment this one starts from. It never changes that.
	parent *Session
	// background is set if it runs one background command, beside its parent's commands.
	background bool
	// check is set if it is for that check alone, and bare if it shows no toolchain.
	check *config.Check
	bare  bool

	mu      sync.Mutex
	runner  *Runner
	backend backend
	closed  bool
	// serving counts its background commands.
	serving atomic.Int32
	// These are for Files, which takes no lock. Dir is that of the environment, while it is open.
	store *store
	home  string
	dir   atomic.Pointer[string]

	// The rest is set once it is open.
	env   *environment
	space space
	// copies is set if it works on a copy of the workspace, and no overlay.
	copies bool
	// fresh is set if the environment began empty, and ready if a setup has succeeded in it.
	fresh, ready        bool
	layer, surroundings *layer.Layer
	git                 map[string]*gitFolder
	// mounted has the target of each overlay that stays for the whole session, by its upper layer.
	mounted map[string]string
	layout  *layout
	// untracked remembers the listings of the rest of the repository.
	untracked layer.Untracked
}

// Session returns one whose environment lasts under a key, or is temporary if that is empty. It does no I/O.
func (r *Runner) Session(key string) *Session {
	return &Session{runner: r, key: key, store: &r.environments, home: r.home()}
}

// Fork returns a session that starts from what this one has by the time of its first command. This one must be closed last.
func (s *Session) Fork(r *Runner) *Session {
	return &Session{runner: r, parent: s, store: s.store, home: s.home}
}

// Use has later commands run under other settings.
func (s *Session) Use(r *Runner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runner != r {
		s.runner, s.layout = r, nil
	}
}

// Close ends the session, once its command has. An environment that lasts is saved, and any other removed.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.env != nil && s.key != "" {
		_ = s.save() // the next session then starts from an earlier record, or afresh
	}
	s.release()
}

func (s *Session) save() error {
	return s.env.save(record{Copy: s.copies, Workspace: s.layer.Save(), Surroundings: s.surroundings.Save(), Git: s.git, Ready: s.ready})
}

// discard has the next command start afresh.
func (s *Session) discard() {
	if s.env != nil {
		_ = s.env.empty() // without its record, what is left is emptied again when it is opened
	}
	s.release()
}

func (s *Session) release() {
	if s.space != nil {
		s.space.Close()
	}
	if s.env != nil {
		s.env.release()
	}
	s.env, s.space, s.layout = nil, nil, nil
	s.dir.Store(nil)
}

// open readies the session for its first command.
func (s *Session) open(ctx context.Context, v workspace.View) (err error) {
	if s.closed {
		return errors.New("the run has ended")
	}
	if s.env != nil {
		return nil
	}
	if s.backend == nil {
		if s.backend, err = s.runner.proven(); err != nil {
			s.backend = unconfined{} // the caller has checked that the user allows it
		}
	}
	var sharing space
	if parent := s.parent; parent != nil {
		parent.mu.Lock()
		defer parent.mu.Unlock()
		if err := parent.open(ctx, v); err != nil {
			return err
		}
		// A loopback of its own keeps one sub-agent's test servers from another's, but it must reach a server that is running.
		if s.background || parent.serving.Load() > 0 {
			sharing = parent.space
		}
	}
	if s.space, err = s.backend.open(sharing); err == nil {
		err = s.openEnvironment(ctx, v)
	}
	if err != nil {
		s.release()
	}
	return err
}

func (s *Session) openEnvironment(ctx context.Context, v workspace.View) (err error) {
	store := &s.runner.environments
	if s.key == "" {
		s.env, err = store.temporary()
	} else {
		s.env, err = store.lasting(s.key)
		go store.evictIfDue(s.runner.options.Shell.MaxEnvironmentsMiB)
	}
	if err != nil {
		return err
	}
	s.dir.Store(&s.env.dir)
	s.mounted, s.copies = map[string]string{}, s.runner.options.NoOverlays || !s.canMount(v)
	saved, found := s.env.load()
	s.fresh = !found || saved.Copy != s.copies
	if s.fresh && s.key != "" {
		saved, err = record{}, s.env.empty()
	}
	s.ready, s.git = saved.Ready, map[string]*gitFolder{}
	maps.Copy(s.git, saved.Git)
	s.layer = layer.Restore(workspaceFolder(s.env, v, s.copies), s.copies, saved.Workspace)
	s.layer.Share = s.check != nil && s.key == "" && s.parent == nil
	s.surroundings = layer.Restore(s.env.surroundings(), s.copies, saved.Surroundings)
	switch err = cmp.Or(err, os.MkdirAll(s.layer.Dir, 0o755)); {
	case err != nil:
		return err
	case s.parent != nil:
		return s.inherit()
	case s.fresh && s.key != "":
		return s.save() // so that the environment survives a crash
	case !s.fresh: // a crash may have left anything in the layer
		_, err = s.layer.Touched(ctx, v)
	}
	return err
}

// workspaceFolder is the workspace's layer. A copy lies within the copy of its repository, where its siblings are.
func workspaceFolder(e *environment, v workspace.View, copies bool) string {
	if prefix := v.RepositoryPrefix(); copies && prefix != "" {
		return filepath.Join(e.surroundings(), prefix)
	}
	return e.path("workspace")
}

// canMount tries an overlay on the workspace, which is the only sure test.
func (s *Session) canMount(v workspace.View) bool {
	if s.parent != nil {
		return !s.parent.copies
	}
	trial, err := s.env.overlay(workspaceFolder(s.env, v, false), v.Dir())
	return err == nil && s.space.Mount(trial) == nil && s.space.Unmount(trial.Target) == nil
}

// inherit gives a new session what its parent's commands have left. The parent's lock is held.
func (s *Session) inherit() error {
	parent := s.parent
	err := errors.Join(s.layer.Inherit(parent.layer, s.env.inherited()), s.surroundings.Inherit(parent.surroundings, s.env.inherited()+"-surroundings"))
	if err != nil || !s.copies || s.background {
		return err
	}
	private, _ := filepath.Glob(parent.env.cache("*"))
	for _, dir := range append(private, parent.env.home(), parent.env.tmp()) {
		err = errors.Join(err, layer.CopyTree(dir, s.env.path(filepath.Base(dir))))
	}
	return err
}

// Fresh reports whether the session's environment began empty. It is known once a command has run.
func (s *Session) Fresh() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fresh
}

// privateFolder returns where commands get one of the environment's folders, which lies over these real ones.
func (s *Session) privateFolder(upper string, lower ...string) (string, error) {
	if s.parent != nil {
		inherited := s.parent.env.path(filepath.Base(upper))
		if s.background && len(lower) == 0 { // it shares the home folder and /tmp, where its logs and sockets are
			return inherited, nil
		}
		if exists(inherited) && !s.copies {
			lower = append([]string{inherited}, lower...)
		}
	}
	if len(lower) == 0 || s.mounted[upper] != "" {
		return cmp.Or(s.mounted[upper], upper), nil
	}
	overlay, err := s.env.overlay(upper, lower...)
	if err = cmp.Or(err, s.space.Mount(overlay)); err != nil {
		return "", err
	}
	s.mounted[upper] = overlay.Target
	return overlay.Target, nil
}
