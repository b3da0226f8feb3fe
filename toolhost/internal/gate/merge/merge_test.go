package merge_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/toolhost/internal/gate/merge"
)

const base = "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk\nl\n"

func with(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(base) }

func three(ctx context.Context, base, current, proposed string) (string, error) {
	merged, err := merge.Three(ctx, []byte(base), []byte(current), []byte(proposed))
	return string(merged), err
}

func expectConflict(t *testing.T, base, current, proposed, want string) {
	t.Helper()
	_, err := three(t.Context(), base, current, proposed)
	if _, ok := errors.AsType[*merge.Conflict](err); !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a conflict with %q", err, want)
	}
}

func TestSeparateChangesMergeAndKeepTheirBytes(t *testing.T) {
	got, err := three(t.Context(), "\ufeffa\r\nb\r\n\xe9\nd\r\ne", "\ufeffA\r\nb\r\n\xe9\nd\r\ne", "\ufeffa\r\nb\r\n\xe9\nd\r\nE")
	if err != nil || got != "\ufeffA\r\nb\r\n\xe9\nd\r\nE" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAClashNamesTheLinesOfTheCurrentFile(t *testing.T) {
	expectConflict(t, base, with("f", "user"), with("f", "agent"), "at line 6 of")
	expectConflict(t, base, with("k", "user\nuser"), with("a", "1\n2\n3", "k", "agent"), "at lines 11-12 of")
	expectConflict(t, base, with("b", "user", "k", "user"), with("b", "1\n2", "k", "3"), "at line 2, line 11 of")
	expectConflict(t, base, with("f\n", ""), with("f", "agent"), "the gap after line 5")
	expectConflict(t, "", "user", "agent", "at line 1 of")
	marked := "=======\n<<<<<<< x\n>>>>>>>>>\n"
	expectConflict(t, marked+base, marked+with("f", "user"), marked+with("f", "agent"), "at line 9 of")
}

func TestWhatCannotBeMergedIsAConflictThatSaysWhy(t *testing.T) {
	expectConflict(t, base, with("a", "\x00"), with("l", "L"), "binary")
	t.Setenv("PATH", t.TempDir())
	expectConflict(t, base, with("a", "A"), with("l", "L"), "needs git")
	if got, err := three(t.Context(), base, base, "new"); got != "new" || err != nil {
		t.Errorf("an unchanged file needs no git, yet got %q, %v", got, err)
	}
}

// Without its developer tools, macOS has a git that only says so.
func TestAGitThatFailsIsAConflictThatQuotesIt(t *testing.T) {
	for _, code := range []string{"1", "255"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "git"), []byte("#!/bin/sh\necho no developer tools >&2\nexit "+code), 0o700); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", dir)
		expectConflict(t, base, with("a", "A"), with("l", "L"), "no developer tools")
	}
}

func TestGitConfigurationHasNoEffect(t *testing.T) {
	dir := t.TempDir()
	if err := exec.Command("git", "init", "-q", dir).Run(); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{".gitconfig", ".git/config"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("[merge]\nconflictStyle = broken\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("HOME", dir)
	t.Setenv("TMPDIR", dir)
	expectConflict(t, base, with("f", "user"), with("f", "agent"), "at line 6 of")
	if left, _ := filepath.Glob(dir + "/errand-*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestCancellingIsNoConflict(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := three(ctx, base, with("a", "A"), with("l", "L")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
