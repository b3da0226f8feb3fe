package repolist

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func load(t *testing.T, content string) (repositories, notes []string, err error) {
	dir := t.TempDir()
	t.Chdir(dir)
	if err := os.WriteFile(filepath.Join(dir, "repos.txt"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load("repos.txt")
}

func TestAListAsPeopleMakeIt(t *testing.T) {
	got, notes, err := load(t, "\ufeff# services\r\n\r\n  https://forge.test/acme/a.git  # the first\r\ngit@forge.test:acme/b\r\nHTTPS://forge.test/Acme/B.git/\r\n.")
	here, _ := os.Getwd()
	if want := []string{"https://forge.test/acme/a.git", "git@forge.test:acme/b", here}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if !slices.Equal(notes, []string{"Line 5 repeats line 4, and is left out."}) {
		t.Errorf("notes: %q", notes)
	}
}

func TestABadLineIsNamedAndNotRepeated(t *testing.T) {
	for content, want := range map[string]string{"/a\nhttps://me:hunter2@forge.test/a": "line 2: it has a user", "acme/hunter2": "line 1: it is no git URL", "# nothing": "lists no repository"} {
		if _, _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", content, err)
		}
	}
}
