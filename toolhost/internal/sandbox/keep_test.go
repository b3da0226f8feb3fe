package sandbox_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand/toolhost/internal/sandbox"
)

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

func TestWhatWasDoneToAnIgnoredPathIsNotProposedOnceItIsNoLongerIgnored(t *testing.T) {
	for name, unignore := range map[string]func(shell){
		"by a command": func(s shell) { s.expect("echo other > .gitignore", "changed [.gitignore]", "git ignored it until now") },
		"by an edit": func(s shell) {
			s.draft(".gitignore", "other\n")
			s.expect("true", "changed []", "git ignored it until now")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutOverlays(t, func(r *rig) {
				r.put("project/.gitignore", "gone/\nswapped/\ndata/\n*.log\n")
				for _, name := range []string{"gone/f", "swapped/f", "data/f", "data/g", "x.log"} {
					r.put("project/"+name, "mine\n")
				}
				r.git("project", commit)
				s := r.shell()
				s.expect("rm -r gone swapped data/g; mkdir swapped; echo junk | tee data/f data/new x.log", "changed [] dropped []")
				s.expect("ls gone", "No such file")
				unignore(s)
				s.expect("cat gone/* swapped/* data/* x.log", strings.Repeat("mine\n", 5)+"changed [] dropped []", "!junk")
				s.expect("rm gone/f; echo meant > data/f", "changed [data/f gone/f] dropped []")
			})
		})
	}
}

// meanwhile has a person act after a command line has done its work, and before it ends.
func (r *rig) meanwhile(line string, act func()) string {
	r.put("go.signal", "")
	r.options.Shell.Caches = []string{"~/go.signal"}
	return describe(r.shell().try(sandbox.Command{
		Line: line + "; echo now; until [ -s ~/go.signal ]; do :; done",
		Live: saver(sync.OnceFunc(func() {
			act()
			r.put("go.signal", "go")
		})),
	}))
}

func TestAPersonsDeletionSurvives(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("project/d/b.txt", "beta\n")
		got := r.meanwhile("echo more >> a.txt; sed -i s/b/B/ d/b.txt; echo new > new", func() { r.git("project", "rm -r a.txt d") })
		if !strings.Contains(got, "changed [new] dropped [{a.txt somebody else") || !strings.Contains(got, "{d/b.txt somebody else") {
			r.Error(got)
		}
	})
}

func TestAMoveThatCannotBeKeptDeletesNothing(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("project/.gitignore", "build/\n*.log\n")
		r.put("project/d/e/f", "deep\n")
		r.put("project/build/copy", "alpha\n")
		r.draft("new/typed", "typed\n")
		s := r.shell()
		for _, line := range []string{
			"mv a.txt .env; echo more >> .env", "mv d .env.d", "mv a.txt build/b.txt", "mv d build/d", "mv new build/new", "mv a.txt a.log",
			"mv a.txt .env; mkdir a.txt; echo x > a.txt/x", "mv d .env.d; echo x > d",
		} {
			s.expect(line, "changed []", "half of a move")
			s.expect("cat a.txt d/e/f new/typed", "alpha\ndeep\ntyped\nchanged [] dropped []")
		}
		got := describe(s.try(sandbox.Command{Line: "mv a.txt out.txt", Refuse: func(path string) error {
			return map[string]error{"out.txt": errors.New("out of scope")}[path]
		}}))
		got += r.meanwhile("mv a.txt saved.txt", func() { r.put("project/saved.txt", "saved\n") })
		if strings.Count(got, "changed []") != 2 || strings.Count(got, "{a.txt it may be half of a move") != 2 {
			r.Error(got)
		}
		s.expect("mv d/e/f f; echo x > .env", "changed [d/e/f f]")
		r.shell().expect("rm a.txt; echo built > build/out", "changed [a.txt] dropped []")
	})
}

func TestAFolderThatIsMovedInMeanwhileIsNotProposedForDeletion(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("project/src/old.txt", "old\n")
		r.put("elsewhere/mine.txt", "mine\n")
		r.git("project", commit)
		got := r.meanwhile("rm -r src; mkdir src", func() { r.git("project", "mv ../elsewhere src/moved") })
		if !strings.Contains(got, "changed [src/old.txt]") {
			r.Error(got)
		}
	})
}
