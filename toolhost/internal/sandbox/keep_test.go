package sandbox_test

import (
	"testing"
)

func TestAStashThatIsLeftRevertsNothing(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("project/b.txt", "beta\n")
		r.git("project", commit)
		r.put("project/a.txt", "uncommitted\n")
		r.put("project/notes", "untracked\n")
		r.draft("b.txt", "drafted\n")
		r.draft("new.txt", "fresh\n")
		s := r.shell()
		for _, line := range []string{"git stash && false && git stash pop", "git stash -u; git pack-refs --all"} {
			s.expect(line, "left a stash", "changed []")
			s.expect("cat a.txt notes b.txt new.txt", "uncommitted\nuntracked\ndrafted\nfresh\nchanged []")
		}
		s.expect("git stash -u; git stash pop; echo more >> b.txt", "!left a stash", "changed [b.txt]")
	})
}

func TestGitDiffShowsTheDraftsNewFilesAndLeavesTheIndexAlone(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("project/module/x", "x\n")
		r.git("project/module", commit)
		r.git("project", commit)
		r.put("project/notes", "untracked\n")
		r.draft("sub/[new] file", "fresh\n")
		r.draft("module/new", "in a submodule\n")
		r.draft("brief", "brief\n")
		s := r.shell()
		s.expect("mkdir .venv; echo home > .venv/pyvenv.cfg; rm brief; git diff", "new file", "+fresh", "!.venv", "!notes", "changed [brief]")
		s.expect("git diff --stat; git checkout -- .; git reset --hard; cat notes sub/*", "untracked\nfresh\n", "changed [] dropped []")
		s.expect("set -eu; cd /; git -C ~/project/sub -c a.b=c --no-pager diff --exit-code", "+fresh", "exit status 1")
		s.expect("git stash -uq; git diff; git stash pop -q; git diff --name-only", "!+fresh", "sub/[new] file", "changed []")
		s.expect("git init -q /tmp/other; cd /tmp/other; echo x > x; git add x; git diff --cached --name-only", "x\nchanged")
	})
}
