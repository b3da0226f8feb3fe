// Package sandbox runs commands and checks, and so code that a model wrote, under
// bubblewrap on a view of the workspace. The workspace itself is never writable in it.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/sandbox/gitview"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const checkTimeout = 10 * time.Minute

// Options configure a Runner.
type Options struct {
	// Hidden files and folders are never visible in the sandbox.
	Hidden []string
	// Shown, if set, returns more folders that commands can read, less what would be closed in the workspace.
	Shown func() []string
	Shell config.Shell
	// UnsandboxedChecks is Shell.Unsandboxed for checks alone.
	UnsandboxedChecks bool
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
	// forCommit holds if the changes go into a commit, so that what a command does to git's index is one of them.
	forCommit bool
	*machine
}

// machine is what is found out, or done, once for all workspaces.
type machine struct {
	bwrap func() (string, error)
	// noOverlays is set once the sandbox has started without them and not with them.
	noOverlays atomic.Bool
	sweep      sync.Once
	programs   linkedPrograms
}

// New returns a Runner. It does no I/O.
func New(options Options) *Runner {
	if options.Getenv == nil {
		options.Getenv = os.Getenv
	}
	return newRunner(options, &machine{bwrap: sync.OnceValues(func() (string, error) { return probe(options.Getenv("PATH")) })})
}

// ForCheckout returns a Runner for another workspace, whose changes go into a commit.
func (r *Runner) ForCheckout() *Runner {
	other := newRunner(r.options, r.machine)
	other.forCommit = true
	return other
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

// ChecksAvailable returns nil if checks can run, in a sandbox or by the user's opt-out. The error says how to get a sandbox.
func (r *Runner) ChecksAvailable() error {
	if _, err := r.bwrap(); err != nil && !r.options.UnsandboxedChecks && !r.options.Shell.Unsandboxed {
		return fmt.Errorf("checks need a sandbox, and %w. To run them with your own rights instead, set unsandboxed_checks = true in your own configuration", err)
	}
	return nil
}

// ShellInstalled says why there can be no shell, as far as that can be known without starting a process.
func (r *Runner) ShellInstalled() error {
	_, err := findBwrap(r.options.Getenv("PATH"))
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
	session := r.Session()
	defer session.Close()
	outcome, err := session.Run(ctx, v, Command{Line: "true", Timeout: probeTimeout})
	switch _, missing := r.bwrap(); {
	case err != nil:
		return "", err
	case !outcome.Passed():
		return "", errors.New(outcome.Summary())
	case missing != nil:
		return "NONE: commands run with your own rights, on a copy of the workspace", nil
	case r.noOverlays.Load():
		return "bubblewrap, on a copy of the workspace: overlays need bubblewrap 0.11, Linux 5.11, and a temporary folder that is on no overlay itself", nil
	}
	return "bubblewrap, on an overlay", nil
}

// Check runs a check on a view, with no run's leftovers in it. A non-zero exit, a limit and
// a missing program are Outcomes; an error means that the check did not get to decide.
func (r *Runner) Check(ctx context.Context, v workspace.View, check config.Check, live io.Writer) (Outcome, error) {
	if err := r.ChecksAvailable(); err != nil {
		return Outcome{}, err
	}
	if len(check.Command) == 0 {
		return Outcome{}, errors.New("the check has no command")
	}
	release, err := acquire(ctx, r.checkSlots)
	if err != nil {
		return Outcome{}, err
	}
	defer release()
	session := &Session{runner: r, check: &check}
	defer session.Close()
	return session.execute(ctx, v, check.Command, Command{Timeout: cmp.Or(check.Timeout.Duration, checkTimeout), Live: live})
}

func acquire(ctx context.Context, slots chan struct{}) (release func(), err error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
