// Package gitcmd runs the git program outside the sandbox.
package gitcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// gitTimeout ends a clone or a push that hangs.
const gitTimeout = 30 * time.Minute

// Git runs the program in one folder, with hooks off.
type Git struct {
	Dir string
	Env []string
	// Settings are given with -c, so that they win over every file.
	Settings []string
	// Tethered has git, and all that it starts, killed if this process dies. A clone could otherwise hang on for ever.
	Tethered bool
}

// FilesBackend keeps a new repository's refs in plain files, which errand writes itself, whatever git's default is.
const FilesBackend = "GIT_DEFAULT_REF_FORMAT=files"

// tether kills its process group once the pipe at descriptor 3 closes.
const tether = `{ read -r _ <&3; kill -9 0; } >/dev/null 2>&1 & exec "$@" 3<&-`

// Sealed returns a git that knows no configuration but the checkout's own, which errand wrote. So a
// repository's attributes run no filter, and the same files make the same commit on every machine.
func Sealed(dir string, env ...string) Git {
	return Git{
		Dir: dir, Settings: []string{"core.attributesFile=" + os.DevNull},
		Env: append([]string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_CONFIG_COUNT=0", "GIT_CONFIG_PARAMETERS=", FilesBackend}, env...),
	}
}

// Run is Feed with no input.
func (g Git) Run(ctx context.Context, args ...string) (string, error) {
	return g.Feed(ctx, "", args...)
}

// Feed returns what git prints for an input, less the last line end. Its error has git's own reason.
func (g Git) Feed(ctx context.Context, input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	var line []string
	for _, setting := range g.Settings {
		line = append(line, "-c", setting)
	}
	cmd := workspace.Git(ctx, g.Dir, append(line, args...)...)
	cmd.Env = slices.Concat(cmd.Env, g.Env)
	if input != "" {
		cmd.Stdin = strings.NewReader(input)
	}
	if g.Tethered && cmd.Err == nil {
		watched, held, err := os.Pipe()
		if err != nil {
			return "", err
		}
		defer held.Close()
		defer watched.Close()
		cmd.Path, cmd.Args, cmd.ExtraFiles = "/bin/sh", slices.Concat([]string{"sh", "-c", tether, "sh", cmd.Path}, cmd.Args[1:]), []*os.File{watched}
	}
	// A session of its own has no terminal, on which ssh would ask for a password.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, time.Second
	printed, err := cmd.Output()
	if failed, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil && err != nil {
		err = fmt.Errorf("git %s: %w", args[0], ctx.Err())
	} else if exited {
		err = fmt.Errorf("git %s: %s", args[0], reason(failed))
	} else if errors.Is(err, exec.ErrWaitDelay) { // ssh may leave a shared connection open
		err = nil
	}
	return string(bytes.TrimSuffix(printed, []byte("\n"))), err
}

func reason(failed *exec.ExitError) string {
	var said []string
	for line := range strings.Lines(strings.ToValidUTF8(string(failed.Stderr), "\uFFFD")) {
		if strings.HasPrefix(line, "Please make sure you have the correct access") {
			break
		} else if !strings.HasPrefix(line, "hint:") {
			said = append(said, strings.TrimPrefix(line, "fatal: "))
		}
	}
	if len(said) == 0 {
		return failed.Error()
	}
	return text.Brief(strings.Join(said, " "), 600)
}
