// Package need skips a test that the machine cannot run. Where ERRAND_TEST_ALL is set, as in CI, the test fails instead.
package need

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// That ends the test if a requirement gave an error.
func That(t testing.TB, what string, err error) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("ERRAND_TEST_ALL") != "":
		t.Fatalf("this test needs %s, and may not be skipped: %v", what, err)
	default:
		t.Skipf("this test needs %s: %v", what, err)
	}
}

// Program returns the path of a program on the PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	That(t, name, err)
	return path
}

// Bubblewrap returns the path of one that works.
func Bubblewrap(t testing.TB) string {
	t.Helper()
	path := Program(t, "bwrap")
	That(t, "a working bubblewrap", exec.Command(path, "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true").Run())
	return path
}

// NodeProgram returns the command line of an npm package's program that works.
// It prefers the node beside the program, since the first on the PATH may be too old for it.
func NodeProgram(t testing.TB, name string) []string {
	t.Helper()
	path := Program(t, name)
	node, err := exec.LookPath(filepath.Join(filepath.Dir(path), "node"))
	if err != nil {
		node = Program(t, "node")
	}
	That(t, "a node that runs "+name, exec.Command(node, path, "--version").Run())
	return []string{node, path}
}
