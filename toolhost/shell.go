package toolhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/workspace"
)

func (c Config) sandbox(user *config.File) *sandbox.Runner {
	return sandbox.New(sandbox.Options{Dir: environmentsIn(c.StateDir), Hidden: c.closed(), Shown: c.personalSkills, Shell: user.Shell, UnsandboxedChecks: user.UnsandboxedChecks, Getenv: c.Getenv})
}

func environmentsIn(stateDir string) string { return filepath.Join(stateDir, "environments") }

// ForgetEnvironments removes what the commands of pruned conversations have left in a state folder.
func ForgetEnvironments(stateDir string, conversations []string) {
	sandbox.Forget(environmentsIn(stateDir), conversations)
}

// noShell says why agents get no shell, or is nil.
func (c Config) noShell(user *config.File) error {
	switch enabled := user.Shell.Enabled; {
	case enabled == nil && c.Shared:
		return errors.New("a cluster's toolhost has a shell only with enabled = true under [shell]")
	case enabled != nil && !*enabled:
		return errors.New("the shell is turned off by enabled = false under [shell]")
	}
	return c.sandbox(user).ShellInstalled()
}

// CheckShellAvailable says why a campaign's script and check could not be run, or is nil.
func (c Config) CheckShellAvailable() error {
	user, err := c.User.Current()
	if err != nil {
		return err
	}
	if err := c.noShell(user); err != nil {
		return fmt.Errorf("a script and a check are commands, and %w", err)
	}
	return nil
}

// TrySandbox runs a command on the workspace as an agent would, and says what kind of sandbox it got, or how to get one.
func TrySandbox(ctx context.Context, c Config) (string, error) {
	user, err := c.User.Current()
	if err = cmp.Or(err, c.noShell(user)); err != nil {
		return "", err
	}
	files, err := workspace.Open(c.Dir, c.closed()...)
	if err != nil {
		return "", err
	}
	defer files.Close()
	return c.sandbox(user).Diagnose(ctx, workspace.View{Workspace: files})
}
