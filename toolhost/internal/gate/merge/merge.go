// Package merge combines two changes to one file with git merge-file.
package merge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// Conflict means that the changes cannot be merged. Its text is for people and for the lead.
type Conflict struct {
	reason string
	// Marked has both changes, with conflict markers where they clash. It is nil unless git got that far.
	Marked []byte
}

func (c *Conflict) Error() string { return c.reason }

// Three returns current with the change from base to proposed made to it, or a *Conflict.
func Three(ctx context.Context, base, current, proposed []byte) ([]byte, error) {
	switch {
	case bytes.Equal(current, base):
		return proposed, nil
	case bytes.Equal(proposed, base), bytes.Equal(proposed, current):
		return current, nil
	case slices.ContainsFunc([][]byte{base, current, proposed}, binary):
		return nil, &Conflict{reason: "binary content cannot be merged"}
	}
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, &Conflict{reason: "merging needs git, which is not installed"}
	}
	size := markerSize(base, current, proposed)
	merged, err := mergeFile(ctx, git, size, map[string][]byte{"base": base, "current": current, "proposed": proposed})
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return merged, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !exited:
		return nil, fmt.Errorf("merge: %w", err)
	case exit.ExitCode() > 0 && exit.ExitCode() <= 127 && len(merged) > 0: // the number of clashes
		return nil, &Conflict{describe(clashes(merged, current, size)), merged}
	}
	// A git that does not work is like none, and must not fail the task.
	return nil, &Conflict{reason: fmt.Sprintf("git merge-file failed (%v): %.500s", err, bytes.TrimSpace(exit.Stderr))}
}

func binary(content []byte) bool { return bytes.IndexByte(content, 0) >= 0 }

func mergeFile(ctx context.Context, git string, markerSize int, versions map[string][]byte) ([]byte, error) {
	dir, err := os.MkdirTemp("", "errand-merge-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	for name, content := range versions {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(ctx, git, "merge-file", "--stdout", "--marker-size="+strconv.Itoa(markerSize),
		"-L", "yours", "-L", "before", "-L", "the agent's", "current", "base", "proposed")
	cmd.Dir = dir
	// No configuration applies: not the system's, the user's, or that of a repository above dir.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=" + filepath.Join(dir, "none")}
	return cmd.Output()
}
