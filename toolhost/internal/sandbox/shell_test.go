package sandbox_test

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// shell is a run's session. What its commands change enters the rig's draft.
type shell struct {
	*rig
	session      *sandbox.Session
	repositories map[string]*pb.GitState
}

func (r *rig) shell() shell { return r.lastingShell("") }

func (r *rig) lastingShell(key string) shell {
	session := sandbox.New(r.options).Session(key)
	r.Cleanup(session.Close)
	return shell{r, session, map[string]*pb.GitState{}}
}

func (s shell) try(command sandbox.Command) sandbox.Outcome {
	s.Helper()
	if command.Timeout == 0 {
		command.Timeout = time.Minute
	}
	command.Git = maps.Clone(s.repositories)
	outcome, err := s.session.Run(s.Context(), s.view, command)
	must(s, err)
	for _, change := range outcome.Changes {
		s.view.Overlay[change.Path] = workspace.Draft(change.After)
	}
	maps.Copy(s.repositories, outcome.Git)
	return outcome
}

// expect compares all that a command is told, and the paths that it changed and dropped, with parts that must be in it.
func (s shell) expect(line string, parts ...string) {
	s.Helper()
	got := describe(s.try(sandbox.Command{Line: line}))
	for _, part := range parts {
		if wanted, absent := strings.CutPrefix(part, "!"); strings.Contains(got, wanted) == absent {
			s.Errorf("%s\nwant %q, got:\n%.2000s", line, part, got)
		}
	}
}

func describe(outcome sandbox.Outcome) string {
	var changed []string
	for _, change := range outcome.Changes {
		changed = append(changed, change.Path)
	}
	return fmt.Sprintf("%schanged %v dropped %v", outcome.Summary(), changed, outcome.Dropped)
}

func (r *rig) git(dir, line string) {
	r.Helper()
	cmd := exec.Command("sh", "-ec", line)
	cmd.Dir = filepath.Join(r.home, dir)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.home, "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.com"}
	if output, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("%s: %v\n%s", line, err, output)
	}
}

const commit = "git init -q -b main; git add -A; git commit -qm first; "

func files(t testing.TB, v workspace.View) map[string]string {
	found := map[string]string{}
	must(t, v.Walk(t.Context(), ".", func(entry workspace.Entry) error {
		if entry.Type.IsDir() {
			return nil
		}
		file, err := v.Entry(entry.Path)
		found[entry.Path] = fmt.Sprintf("%v %s", file.Mode&(0o100|fs.ModeSymlink), file.Content)
		return err
	}))
	return found
}

func randomCommand(random *rand.Rand) string {
	name := func() string { return []string{"a", "b", "d", "d/a", "d/e", "d/e/a", "f", "f/a"}[random.IntN(8)] }
	var line strings.Builder
	for range 1 + random.IntN(3) {
		line.WriteString(strings.NewReplacer("X", name(), "Y", name(), "N", fmt.Sprint(random.IntN(3))).Replace([]string{
			"echo N > X", "echo N >> X", "rm -rf X", "mv -T X Y", "cp -RT X Y", "mkdir -p X && echo N > X/a", "rm -rf X; mkdir X; echo N > X/b",
			"[ -f X ] && chmod +x X", "[ -f X ] && touch X", "rm -rf X; echo N > X", "rm -rf X; ln -s no/where X",
		}[random.IntN(11)]) + "; ")
	}
	return line.String() + "find . -mindepth 1 -type d -empty -delete; find . ! -type d | sort" // a draft holds no empty folder
}

func TestADraftEndsAsAPlainFolderWould(t *testing.T) {
	test := func(r *rig) {
		random := rand.New(rand.NewPCG(5, 6))
		for _, name := range []string{"a", "d/a", "d/b", "d/e/a", "f/a"} {
			r.put("project/"+name, name+"\n")
		}
		r.git(".", "cp -a project plain")
		plain, err := workspace.Open(r.home + "/plain")
		must(r, err)
		defer plain.Close()
		before := files(r, workspace.View{Workspace: r.view.Workspace})
		var s shell
		for round := range 150 {
			if round%15 == 0 { // a new session has only the draft to go by
				s = r.shell()
				if round%30 == 0 {
					clear(r.view.Overlay)
					r.git(".", "rm -rf plain/*; cp -a project/. plain")
				}
			}
			line := "exec 2>/dev/null; " + randomCommand(random)
			reference := exec.Command("bash", "-c", line)
			reference.Dir, reference.Env = plain.Dir(), []string{"PATH=/usr/bin:/bin", "LANG=C.UTF-8"}
			listing, _ := reference.Output()
			outcome := s.try(sandbox.Command{Line: line})
			if got, want := files(r, r.view), files(r, workspace.View{Workspace: plain}); !maps.Equal(got, want) || outcome.Whole() != string(listing) {
				r.Fatalf("round %d: %s\n%s\n got %q\nwant %q\n%s", round, line, describe(outcome), got, want, listing)
			}
		}
		if after := files(r, workspace.View{Workspace: r.view.Workspace}); !maps.Equal(before, after) {
			r.Errorf("the workspace is now %q", after)
		}
	}
	withAndWithoutOverlays(t, test)
}

func TestWhatGitIgnoresLastsAndIsNotProposed(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.putDependencies()
		s := r.shell()
		s.expect(`mkdir dist .tool __pycache__; echo built > dist/app; echo '*' > .tool/.gitignore; touch .tool/x __pycache__/x
			echo patched > node_modules/pkg/1.js; rm node_modules/pkg/2.js; echo t > /tmp/t; echo h > ~/h`, "changed [] dropped []")
		s.expect("cat dist/app node_modules/pkg/[123].js /tmp/t ~/h", "built\npatched\ndependency\nt\nh\n")
		r.draft("dist/app", "typed\n")
		s.expect("cat dist/app; echo more >> dist/app", "typed\n", "changed [dist/app]")
		r.shell().expect("cat node_modules/pkg/1.js; ls -a", "dependency", "!.tool")
		if got := r.get("project/node_modules/pkg/1.js") + r.get("project/dist/app"); got != "dependency\n" {
			r.Errorf("the workspace has %q", got)
		}
	})
}

func TestChangesThatCannotBeKeptAreNamedAndPutBack(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("project/conf/.env", "hunter2\n")
		r.put("project/conf/app.toml", "x\n")
		s := r.shell()
		s.expect("ln -s /etc out; head -c 17000000 /dev/zero > big; echo x > .env; git init -q; printf -- '"+privateKey+"' > k; mkfifo pipe; echo ok > fine",
			"changed [fine]", "{out it is a link out", "{big it is larger than 16 MiB", "{.env it may hold secrets", "{.git/ it is part", "{k it holds a private key")
		s.expect("ls -A; rm -rf conf; mkdir conf", "a.txt\nconf\nfine\nchanged [conf/app.toml] dropped []")
		s.expect("ls -A conf; cat conf/.env", "!hunter2", "cannot see secrets")
		s.expect("mkdir many; cd many; seq 10001 | xargs touch", "No change was kept", "changed []")
	})
}

func TestACommandThatIsCutOffKeepsNothing(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		s := r.shell()
		if got := describe(s.try(sandbox.Command{Line: "echo x > a.txt; touch new; sleep 1000", Timeout: 300 * time.Millisecond})); !strings.HasSuffix(got, "300ms.]\n["+sandbox.IgnoredStays+"]\nchanged [] dropped []") {
			r.Error(got)
		}
		s.expect("cat *; echo x > a.txt; exit 3", "alpha\n[Failed: exit status 3.]\nchanged [a.txt]")
	})
}

// saver acts as a person once the command has printed something.
type saver func()

func (s saver) Write(p []byte) (int, error) { s(); return len(p), nil }

func TestAPersonsSaveSurvives(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("project/src/old.txt", "old\n")
		got := r.meanwhile("echo mine > a.txt; echo mine > b.txt; rm -r src; mkdir src", func() {
			r.put("project/a.txt", "saved\n")
			r.put("project/src/new.txt", "saved\n")
		})
		if !strings.Contains(got, "changed [b.txt src/old.txt] dropped [{a.txt somebody else") {
			r.Error(got)
		}
	})
}

func TestGitCanBeRead(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("project/testdata/server.key", privateKey)
		r.git("project", commit+"git remote add origin https://me:hunter3@example.com/r.git?t=hunter3; git config http.extraHeader hunter3")
		r.put("project/own.pem", strings.Replace(privateKey, "hunter2", "hunter3", 1))
		r.draft("a.txt", "drafted\n")
		r.draft("new.txt", "fresh\n")
		s := r.shell()
		s.expect("git diff; git log; git remote -v; git config -l; cat *.pem testdata/*; grep -r hunter3 . /.errand/git",
			"+drafted", "+fresh", "first", "https://example.com/r.git", "hunter2", "!hunter3")
		s.expect("git stash -q; cat a.txt; git stash pop -q; git commit -qam second", "alpha\n", "changed []")
		s.expect("git log --format=%s; git status --short", "second\nfirst\n?? new.txt\nchanged")
		r.git("project", "git commit -q --allow-empty -m later")
		r.shell().expect("git log --format=%s", "later\nfirst\nchanged")
	})
}

func TestGitInALinkedWorktreeAndASubfolder(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.put("project/sub/b.txt", "beta\n")
		r.git("project", commit+"git worktree add -q -b side ../linked")
		for dir, want := range map[string]string{"linked": "## side\nchanged", "project/sub": "## main\nchanged"} {
			w, err := workspace.Open(filepath.Join(r.home, dir))
			must(r, err)
			r.view.Workspace = w
			r.shell().expect("git status -sb", want)
			must(r, w.Close())
		}
	})
}

func TestGitIsHiddenWhileItWouldGiveAwayAClosedFile(t *testing.T) {
	r := sandboxed(t)
	r.put("project/vault/x", "hunter2\n")
	r.git("project", commit+"git rm -qr vault; git commit -qm removed")
	open := r.view.Workspace
	r.view.Workspace = open.Denying([]string{"vault"})
	r.shell().expect("git log -p", "!hunter2", `closed file "vault/x"`, "git = true")
	r.view.Workspace = open
	r.put("project/.env.test", "hunter2\n")
	r.git("project", "git add -A")
	r.shell().expect("cat .env.test; git status --short", "hunter2\nA  .env.test")
	r.options.Shell.Git = new(true)
	r.shell().expect("git log --format=%s; git diff --stat", "removed\nfirst\nchanged")
	r.options.Shell.Git = new(false)
	r.shell().expect("git log", "git = false")
}

func TestOnlyListedHostsAreReached(t *testing.T) {
	need.Program(t, "curl")
	serve := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("the package\n")) })
	plain, secure, other := httptest.NewServer(serve), httptest.NewTLSServer(serve), httptest.NewServer(serve)
	defer func() { plain.Close(); secure.Close(); other.Close() }()
	withAndWithoutOverlays(t, func(r *rig) {
		r.shell().expect("echo 'Could not resolve host: registry'; exit 1", "no network here")
		r.options.Shell.AllowHosts = []string{plain.Listener.Addr().String(), secure.Listener.Addr().String()}
		s := r.shell()
		s.expect("curl -sk --noproxy '' "+plain.URL+" "+secure.URL, "the package\nthe package\n")
		s.expect("curl -s "+plain.URL, "the package\n")
		s.expect("curl -s --noproxy '' "+other.URL+"; curl -s "+other.URL, "!the package", "not granted access to "+other.Listener.Addr().String())
	})
}

func TestEachLimitStopsACommand(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.options.Shell.MaxMemoryMiB, r.options.Shell.MaxDiskMiB, r.options.Shell.MaxProcesses = 32, 16, 20
		s := r.shell()
		s.expect("for i in $(seq 40); do (sleep 1000 &); done; sleep 1000", "more than 20 processes")
		s.expect("{ head -c 60000000 /dev/zero; sleep 1000; } | tail -n 1", "more than 32 MiB of memory")
		s.expect("for i in $(seq 400); do head -c 1000000 /dev/zero >> /tmp/fill; done; sleep 1000", "wrote more than 16 MiB")
		s.expect("ls /tmp/fill; touch /usr/x", "No such file", "only the workspace")
		s.expect("yes $(seq 500)", "printed more than 256 MiB")
	})
}

func TestAFailureInAPipelineIsTold(t *testing.T) {
	need.Program(t, "bash")
	s := sandboxed(t).shell()
	s.expect("sh -c 'exit 3' | tail", "The statuses: 3 0]\nchanged")
	s.expect("yes | head -1", "y\nchanged")
	s.expect("false | false", "!pipeline", "exit status 1")
}

func TestLongOutputCanBePaged(t *testing.T) {
	s := sandboxed(t).shell()
	s.expect(`printf '\033[31mred\033[0m\n10%%\r100%%\n'; seq 100000; echo "CI=$CI"`, "red\n100%\n1\n", "!\n50000\n", "/tmp/errand-output-", "100000\nCI=\n")
	s.expect("sed -n 50002p /tmp/errand-output-*.txt", "50000\n")
}

func TestWithoutASandboxAShellNeedsTheOptOut(t *testing.T) {
	r := newRig(t)
	r.options.Shell.Env = map[string]string{"PATH": os.Getenv("PATH")}
	r.env["PATH"], r.options.UnsandboxedChecks = r.home, true
	if _, err := r.shell().session.Run(t.Context(), r.view, sandbox.Command{Line: "true"}); err == nil || !strings.Contains(err.Error(), "unsandboxed = true") {
		t.Fatalf("got %v", err)
	}
	r.options.Shell.Unsandboxed = true
	r.putDependencies()
	r.git("project", commit)
	r.shell().expect("echo x > a.txt; echo x > node_modules/pkg/1.js; git status -s; env | grep hunter2; true", " M a.txt\nchanged [a.txt]")
	if got := r.get("project/a.txt") + r.get("project/node_modules/pkg/1.js"); got != "alpha\ndependency\n" {
		t.Errorf("the workspace has %q", got)
	}
}
