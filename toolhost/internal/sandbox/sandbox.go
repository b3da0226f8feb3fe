// Package sandbox runs commands and checks, and so code that a model wrote, on a view of the workspace.
// The workspace itself is never writable in it. What commands leave outside the draft stays in an environment.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/sandbox/gitview"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Options configure a Runner.
type Options struct {
	// Dir is where environments are kept. It must be hidden.
	Dir string
	// Hidden files and folders are never visible in the sandbox.
	Hidden []string
	// Shown, if set, returns more folders that commands can read, less what would be closed in the workspace.
	Shown func() []string
	Shell config.Shell
	// UnsandboxedChecks is Shell.Unsandboxed for checks alone.
	UnsandboxedChecks bool
	// NoOverlays has commands work on a copy of the workspace, as they do where overlays cannot be mounted.
	NoOverlays bool
	// Parallel bounds the checks that run at once. Zero means a quarter of the processors and at
	// least 2, since a test run uses several by itself. Commands are mostly short, and get four times as many.
	Parallel int
	// Getenv supplies PATH, HOME, and where toolchains are. Nil means os.Getenv.
	Getenv func(string) string
}

// Runner runs the commands and checks of one workspace. It is safe for concurrent use.
type Runner struct {
	options                  Options
	checkSlots, commandSlots chan struct{}
	closed                   *layer.Finder
	git                      *gitview.Reader
	// branch is set if the workspace is a checkout, whose changes go into a commit on that branch.
	branch string
	// hooksFrom is the person's own folder, whose hooks a checkout of it has.
	hooksFrom string
	*machine
}

// machine is what is found out, or done, once for all workspaces.
type machine struct {
	// proven returns this system's backend, once it has passed its probe.
	proven       func() (backend, error)
	environments store
	programs     linkedPrograms
	// setups has a lock for each check's setup, by its key.
	setups sync.Map
}

// New returns a Runner. It does no I/O.
func New(options Options) *Runner {
	if options.Getenv == nil {
		options.Getenv = os.Getenv
	}
	r := newRunner(options, &machine{environments: store{dir: options.Dir}})
	r.proven = sync.OnceValues(func() (backend, error) {
		found, err := findBackend(options.Getenv("PATH"))
		if err != nil {
			return nil, err
		}
		return found, r.prove(found)
	})
	return r
}

// ForCheckout returns a Runner for another workspace, whose changes go into a commit on a branch.
// Folder is the person's own, if it is a checkout of that.
func (r *Runner) ForCheckout(branch, folder string) *Runner {
	other := newRunner(r.options, r.machine)
	other.branch, other.hooksFrom = branch, folder
	return other
}

func (r *Runner) forProbe() *Runner {
	return newRunner(Options{Hidden: r.options.Hidden, NoOverlays: r.options.NoOverlays, Getenv: r.options.Getenv}, r.machine)
}

// With returns a Runner for the same workspace under other settings.
func (r *Runner) With(shell config.Shell, unsandboxedChecks bool) *Runner {
	other := *r
	other.options.Shell, other.options.UnsandboxedChecks = shell, unsandboxedChecks
	return &other
}

func newRunner(options Options, known *machine) *Runner {
	parallel := cmp.Or(options.Parallel, max(runtime.GOMAXPROCS(0)/4, 2))
	return &Runner{
		options: options, checkSlots: make(chan struct{}, parallel), commandSlots: make(chan struct{}, 4*parallel),
		closed: new(layer.Finder), git: new(gitview.Reader), machine: known,
	}
}

// Settings returns the user's settings for the shell.
func (r *Runner) Settings() config.Shell { return r.options.Shell }

// ChecksAvailable returns nil if checks can run, in a sandbox or by the user's opt-out. The error says how to get a sandbox.
func (r *Runner) ChecksAvailable() error {
	if _, err := r.proven(); err != nil && !r.options.UnsandboxedChecks && !r.options.Shell.Unsandboxed {
		return fmt.Errorf("checks need a sandbox, and %w. To run them with your own rights instead, set unsandboxed_checks = true in your own configuration", err)
	}
	return nil
}

// ShellInstalled says why there can be no shell, as far as that can be known without starting a process.
func (r *Runner) ShellInstalled() error {
	_, err := findBackend(r.options.Getenv("PATH"))
	return r.noShell(err)
}

func (r *Runner) noShell(cause error) error {
	if cause == nil || r.options.Shell.Unsandboxed {
		return nil
	}
	return fmt.Errorf("a shell needs a sandbox, and %w. To run commands with your own rights instead, set unsandboxed = true under [shell] in your own configuration", cause)
}

// Diagnose runs a command on a workspace, and says what kind of sandbox it got.
func (r *Runner) Diagnose(ctx context.Context, v workspace.View) (string, error) {
	session := r.Session("")
	defer session.Close()
	outcome, err := session.Run(ctx, v, Command{Line: "true", Timeout: probeTimeout})
	switch {
	case err != nil:
		return "", err
	case !outcome.Passed():
		return "", errors.New(outcome.Summary())
	case !session.copies:
		return session.backend.describe() + ", on an overlay", nil
	case session.backend.remaps():
		return session.backend.describe() + ", on a copy of the workspace: overlays need Linux 5.11, and a state folder that is on no overlay itself and not in the workspace", nil
	}
	return session.backend.describe() + ", on a copy of the workspace", nil
}

func acquire(ctx context.Context, slots chan struct{}) (release func(), err error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
