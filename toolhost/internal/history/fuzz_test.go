package history

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/gitcmd"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// The real git prints what is parsed, for a commit with any message and a file of any name.
func FuzzACommitIsReadBackFromGit(f *testing.F) {
	f.Add("a.txt", "Fix it\n\nBecause.")
	f.Add("a \"quote\" é", "")
	f.Add("0123 commit", "commit 0123\ndiff --git")
	f.Add(" :100644 -x ", "\n\n%x00")
	dir := f.TempDir()
	g := gitcmd.Sealed(dir, "GIT_AUTHOR_NAME=A", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=A", "GIT_COMMITTER_EMAIL=a@example.com")
	if _, err := g.Run(f.Context(), "init", "-q"); err != nil {
		f.Fatal(err)
	}
	files, err := workspace.Open(dir)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { files.Close() })
	f.Fuzz(func(t *testing.T, name, message string) {
		if !filepath.IsLocal(name) || name == "." || strings.ContainsAny(name, "/\x00") || files.Refusal(name) != "" {
			t.Skip("an agent could not commit that file")
		}
		feed := func(input string, args ...string) string {
			printed, err := g.Feed(t.Context(), input, args...)
			if err != nil {
				t.Skipf("git refuses it: %v", err)
			}
			return printed
		}
		blob := feed("content\n", "hash-object", "-w", "--stdin")
		want := entries{name: "100644 " + blob}
		commit := feed(message, "commit-tree", feed("100644 blob "+blob+"\t"+name+"\x00", "mktree", "-z"))
		change, r := &pb.GitChange{HeadAfter: &pb.Head{Commit: commit}}, Repository{files, dir}

		if got, err := treeDiff(t.Context(), g, change); err != nil || !maps.Equal(got, want) {
			t.Errorf("its tree differs by %q, %v", got, err)
		}
		if got := parseIndexInfo(want.indexInfo(change)); !maps.Equal(got, want) {
			t.Errorf("its index entries come back as %q", got)
		}
		commits, err := r.newCommits(t.Context(), g, []string{commit, "--"})
		if err != nil || len(commits) != 1 || commits[0].GetHash() != commit || !slices.Equal(commits[0].GetPaths(), []string{name}) {
			t.Errorf("it is listed as %v, %v", commits, err)
		}
	})
}
