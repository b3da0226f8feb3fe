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
