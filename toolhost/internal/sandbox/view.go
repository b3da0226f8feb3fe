package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox/gitview"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/sandbox/proxy"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Command is one line for the shell, with what it may reach.
type Command struct {
	Line string
	// Dir is where it starts, relative to the workspace.
	Dir     string
	Timeout time.Duration
	// Live, if set, is given the output as it comes.
	Live io.Writer
	// Refuse, if set, says why a change to a path is not to be kept.
	Refuse func(path string) error
	// Hosts may be reached, and Paths outside the workspace read, beside those of the user's settings.
	Hosts, Paths []string
	// Ask, if set, is asked about any other host, while the command's clock stands still.
	Ask proxy.Ask
	// Git has the state of each repository in the draft, by the path of its entry.
	Git map[string]*pb.GitState
}

// shown is what one command gets to see, and what it does not.
type shown struct {
	// repositories are the workspace's own, which has an empty Top if there is none, and then its submodules.
	repositories []*gitview.Repository
	closed       []string
	// around is the rest of the repository, if that is shown.
	around *workspace.Workspace
	mounts []mount
	// overlays are those that were mounted for this command.
	overlays []string
	// rebuilt are the repositories whose git folders still need the draft's commits.
	rebuilt []*gitview.Repository
}

// checkLayerInPlace guards against a command that has put a link in place of a copy's folder, or of one above it.
func (s *Session) checkLayerInPlace() error {
	if resolved, _ := filepath.EvalSymlinks(s.layer.Dir); resolved != s.layer.Dir {
		s.discard()
		return errors.New("a command moved the workspace's own folder, so nothing that it did is kept")
	}
	return nil
}

// visible returns the repositories that commands can use.
func (shown *shown) visible() []*gitview.Repository {
	if main := shown.repositories[0]; main.Top == "" || main.Hidden != "" || main.Prefix != "" && shown.around == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(shown.repositories), func(repo *gitview.Repository) bool { return repo.Hidden != "" })
}

// show lays a view out, and mounts it. The caller calls hide, also after an error.
func (s *Session) show(ctx context.Context, v workspace.View, states map[string]*pb.GitState) (_ *shown, err error) {
	r, shown := s.runner, new(shown)
	if err := s.checkLayerInPlace(); err != nil {
		return shown, err
	}
	if shown.repositories, err = r.git.Read(ctx, v.Workspace, gitview.Options{Show: r.options.Shell.Git, Branch: r.branch, HooksFrom: r.hooksFrom}); err != nil {
		return shown, err
	}
	if s.bare {
		shown.repositories = []*gitview.Repository{{}}
	}
	main := shown.repositories[0]
	if shown.closed, err = s.closedPaths(ctx, v, main); err != nil {
		return shown, err
	}
	// A repository above the workspace may be the home folder, with all sorts in it.
	if main.Prefix != "" && !contains(main.Top, r.home()) {
		if shown.around, err = v.Around(main.Top); err != nil {
			return shown, err
		}
	}
	pointers, err := s.showGit(v, shown, states)
	if err == nil && shown.around != nil {
		err = s.showSurroundings(ctx, shown, pointers)
	}
	if err == nil {
		err = s.layer.Show(ctx, v, shown.closed, within(v.Dir(), pointers))
	}
	if err == nil {
		err = s.mountLayer(shown, s.layer, v.Dir())
	}
	if err != nil {
		return shown, fmt.Errorf("lay out the workspace: %w", err)
	}
	return shown, s.shareLargeFolders(v, shown)
}

func (s *Session) closedPaths(ctx context.Context, v workspace.View, main *gitview.Repository) (closed []string, err error) {
	closed, s.layer.Listed, err = s.runner.closed.Closed(ctx, v.Workspace, main.Tracked)
	for _, name := range s.runner.options.Hidden {
		resolved, err := workspace.RealPath(name)
		if path, inside := workspace.Within(v.Dir(), resolved); err == nil && inside && path != "." && exists(resolved) {
			closed = append(closed, path)
		}
	}
	return closed, err
}

// within returns the files that lie in a folder, by their paths from there.
func within(dir string, files map[string]workspace.File) map[string]workspace.File {
	found := map[string]workspace.File{}
	for name, file := range files {
		if path, inside := workspace.Within(dir, name); inside {
			found[path] = file
		}
	}
	return found
}

// showSurroundings shows the repository's tracked files outside the workspace.
func (s *Session) showSurroundings(ctx context.Context, shown *shown, pointers map[string]workspace.File) error {
	main, around := shown.repositories[0], workspace.View{Workspace: shown.around}
	hidden := s.untracked.Find(shown.around, main.Outside, main.Prefix)
	own := within(main.Top, pointers)
	maps.DeleteFunc(own, func(name string, _ workspace.File) bool { return strings.HasPrefix(name, main.Prefix+"/") })
	s.surroundings.Skip = main.Prefix
	if err := os.MkdirAll(s.surroundings.Dir, 0o755); err != nil {
		return err
	}
	if s.copies {
		return cmp.Or(s.surroundings.Show(ctx, around, hidden, own), s.mountLayer(shown, s.surroundings, main.Top))
	}
	// The whiteouts have a layer of their own, so that a command can make its own node_modules where the person's is hidden.
	mask := s.env.path("surroundings-mask")
	if err := cmp.Or(layer.Mask(mask, hidden), s.surroundings.Show(ctx, around, nil, own)); err != nil {
		return err
	}
	return s.mountLayer(shown, s.surroundings, main.Top, mask)
}

// mountLayer puts a layer at a real folder's path. Masks lie between the two.
func (s *Session) mountLayer(shown *shown, l *layer.Layer, dir string, masks ...string) error {
	source := l.Dir
	if !s.copies {
		overlay, err := s.env.overlay(l.Dir, slices.Concat(l.Below(), masks, []string{dir})...)
		if err = cmp.Or(err, s.space.Mount(overlay)); err != nil {
			return err
		}
		source, shown.overlays = overlay.Target, append(shown.overlays, overlay.Target)
	}
	shown.mounts = append(shown.mounts, mount{writable, source, dir})
	return nil
}

// shareLargeFolders shows, read-only, the ignored folders that a check's copy leaves out.
func (s *Session) shareLargeFolders(v workspace.View, shown *shown) (err error) {
	for _, shared := range s.layer.Shared {
		dir := filepath.Join(v.Dir(), shared)
		shown.mounts = append(shown.mounts, mount{readOnly, dir, dir})
		for _, closed := range shown.closed {
			if name := filepath.Join(v.Dir(), closed); contains(dir, name) {
				shown.mounts = append(shown.mounts, cover(name)...)
			}
		}
		if link := filepath.Join(s.layer.Dir, shared); !s.backend.remaps() {
			err = errors.Join(err, os.Remove(link), os.Symlink(dir, link))
		}
	}
	return err
}

// hide unmounts a command's overlays: a layer may be changed directly only while it is not mounted.
func (s *Session) hide(shown *shown) {
	for _, target := range shown.overlays {
		if s.space == nil { // the environment was discarded, with its mounts
			break
		}
		_ = s.space.Unmount(target) // if the helper has died, so has the mount
	}
	shown.overlays = nil
}

func (shown *shown) close() {
	if shown.around != nil {
		_ = shown.around.Close() // it was only read
	}
}

// execute runs a program on a view, and keeps nothing of what it changes.
func (s *Session) execute(ctx context.Context, v workspace.View, program []string, command Command) (Outcome, error) {
	if err := s.open(ctx, v); err != nil {
		return Outcome{}, err
	}
	shown, err := s.show(ctx, v, nil)
	defer shown.close()
	defer s.hide(shown)
	if err != nil {
		return Outcome{}, err
	}
	return s.runIn(ctx, v, shown, program, command)
}

// runIn runs a program on a view that is mounted.
func (s *Session) runIn(ctx context.Context, v workspace.View, shown *shown, program []string, command Command) (Outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, err := s.newProcess(ctx, v, shown, program, command)
	if err != nil {
		return Outcome{}, err
	}
	outcome, err := p.run(ctx)
	if err == nil && p.proxy != nil {
		outcome.Refused, outcome.Notes = p.proxy.Refused(), explain(outcome, shown, p.proxy)
	}
	return outcome, err
}

// newProcess returns a confined process, whose proxy serves until ctx ends.
func (s *Session) newProcess(ctx context.Context, v workspace.View, shown *shown, program []string, command Command) (p *process, err error) {
	r := s.runner
	p = &process{
		space: s.space, command: program, clock: newClock(command.Timeout), live: command.Live, masker: v.Secrets(), limits: limitsOf(r.options.Shell, s.env.dir),
		dir: filepath.Join(v.Dir(), command.Dir), env: s.variables(r.home(), "/tmp"),
	}
	if !s.backend.remaps() {
		p.dir, p.env = filepath.Join(s.layer.Dir, command.Dir), s.variables(r.options.Getenv("HOME"), s.env.tmp())
	}
	if s.backend == (unconfined{}) {
		return p, nil
	}
	if s.layout == nil || !slices.Equal(s.layout.granted, command.Paths) {
		if s.layout, err = s.newLayout(ctx, v, p.env, program[0], command.Paths); err != nil {
			return nil, err
		}
	}
	if err := s.serveProxy(ctx, p, command); err != nil {
		return nil, err
	}
	return p, s.backend.confine(p, s.layout, shown.mounts)
}

// serveProxy gives a process its only way out.
func (s *Session) serveProxy(ctx context.Context, p *process, command Command) (err error) {
	options := proxy.Options{Hosts: slices.Concat(s.runner.options.Shell.AllowHosts, command.Hosts), Getenv: s.runner.options.Getenv}
	if command.Ask != nil {
		options.Ask = func(ctx context.Context, target string) ([]string, error) {
			defer p.clock.pause()()
			return command.Ask(ctx, target)
		}
	}
	if p.proxy, err = proxy.New(options); err != nil {
		return err
	}
	if p.proxyPort, err = p.proxy.Serve(ctx, s.space.Listen, !s.background); err != nil {
		return fmt.Errorf("start the sandbox's proxy: %w", err)
	}
	p.env.useProxy(p.proxyPort)
	return nil
}
