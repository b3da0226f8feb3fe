package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Split, so that this file is no secret itself.
const privateKey = "-----BEGIN PRIVATE" + " KEY-----\nhunter2\n"

// rig is a home folder with a workspace in it.
type rig struct {
	*testing.T
	home, temp string
	view       workspace.View
	env        map[string]string
	options    sandbox.Options
}

func newRig(t *testing.T) *rig {
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	r := &rig{T: t, home: home, temp: t.TempDir()}
	r.options.Dir = r.temp
	r.env = map[string]string{"HOME": home, "PATH": "/usr/bin:/bin", "OPENAI_API_KEY": "hunter2"}
	r.options.Getenv = func(name string) string { return r.env[name] }
	r.put("project/a.txt", "alpha\n")
	w, err := workspace.Open(filepath.Join(home, "project"))
	must(t, err)
	t.Cleanup(func() { _ = w.Close() })
	r.view = workspace.View{Workspace: w, Overlay: workspace.Overlay{}}
	return r
}

func sandboxed(t *testing.T) *rig {
	r := newRig(t)
	r.env["PATH"] = filepath.Dir(need.Bubblewrap(t)) + ":" + r.env["PATH"]
	return r
}

// withAndWithoutOverlays also runs a test on a copy of the workspace, which is what macOS uses.
func withAndWithoutOverlays(t *testing.T, test func(*rig)) {
	t.Run("overlay", func(t *testing.T) { test(sandboxed(t)) })
	t.Run("copy", func(t *testing.T) {
		r := sandboxed(t)
		r.options.NoOverlays = true
		test(r)
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) put(name, content string) {
	name = filepath.Join(r.home, name)
	must(r, os.MkdirAll(filepath.Dir(name), 0o755))
	must(r, os.WriteFile(name, []byte(content), 0o755))
}

func (r *rig) get(name string) string {
	content, _ := os.ReadFile(filepath.Join(r.home, name))
	return string(content)
}

func (r *rig) draft(name, content string) {
	r.view.Overlay[name] = workspace.Draft(workspace.File{Content: []byte(content), Exists: content != ""})
}

func (r *rig) putDependencies() {
	r.put("project/.gitignore", "node_modules/\ndist/\n")
	for i := range 300 {
		r.put(fmt.Sprintf("project/node_modules/pkg/%d.js", i), "dependency\n")
	}
}

func script(text string, caches ...string) config.Check {
	return config.Check{Command: []string{"/bin/sh", "-c", text}, Caches: caches}
}

type result struct {
	Passed bool
	Output string
}

func (r *rig) run(check config.Check) result {
	r.Helper()
	outcome, err := sandbox.New(r.options).Check(r.Context(), r.view, check, nil, sandbox.Command{})
	must(r, err)
	if left, _ := os.ReadDir(r.temp); len(left) > 0 {
		r.Errorf("%s was left behind", left[0].Name())
	}
	return result{outcome.Passed(), outcome.Summary()}
}

func (r *rig) expect(check config.Check, output string) {
	r.Helper()
	if result := r.run(check); !result.Passed || result.Output != output {
		r.Errorf("got %+v, want a pass with %q", result, output)
	}
}

func TestCheckSeesTheDraftAndLeavesTheWorkspaceAlone(t *testing.T) {
	r := sandboxed(t)
	r.put("project/gone.txt", "gone\n")
	r.put("project/run.sh", "#!/bin/sh\necho old\n")
	must(t, os.Symlink(r.view.Dir()+"/a.txt", r.view.Dir()+"/link"))
	r.draft("a.txt", "drafted\n")
	r.draft("sub/new.txt", "new\n")
	r.draft("run.sh", "#!/bin/sh\necho ran\n")
	r.draft("gone.txt", "")
	r.expect(script("cat link sub/new.txt; ./run.sh; ls; pwd; echo x > a.txt; echo x > litter; mkdir -p ro/x; chmod 0 ro"),
		"drafted\nnew\nran\na.txt\nlink\nrun.sh\nsub\n"+r.view.Dir()+"\n")
	if r.get("project/a.txt") != "alpha\n" || r.get("project/litter") != "" {
		t.Error("the check changed the workspace")
	}
}

func TestSecretsAreNotThere(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.putDependencies()
		for _, name := range []string{
			".ssh/config", "project/.env", "project/.git/config", "project/denied/x", "project/state/log", "project/dist/.env",
			"project/node_modules/.env.local", "project/node_modules/pkg/denied/x", "project/node_modules/pkg/.git/config",
			"project/node_modules/config.toml", ".cargo/credentials.toml", ".local/share/keyring", "sdk/state/log", "sdk/.env",
		} {
			r.put(name, "hunter2\n")
		}
		r.put("project/account.json", privateKey)
		r.put("project/node_modules/account.json", privateKey)
		for _, name := range []string{".cargo/bin/x", ".local/bin/x", ".local/lib/x", "sdk/bin/x", "sdk/lib/x"} {
			r.put(name, "")
		}
		r.env["PATH"] += strings.ReplaceAll(":~:~/.cargo/bin:~/.local/bin:~/sdk/bin:~/project", "~", r.home)
		r.options.Hidden = []string{r.home + "/project/state", r.home + "/sdk/state", r.home + "/project/node_modules/config.toml"}
		r.view.Workspace = r.view.Denying([]string{"denied"})
		r.expect(script(`env | grep hunter2; grep -rsl hunter2 "$HOME"; cat a.txt`), "alpha\n")
		if result := r.run(script("cat .env")); !strings.Contains(result.Output, "cannot see secrets") {
			r.Errorf("a failure does not mention what was withheld: %q", result.Output)
		}
	})
}

func TestCheckIsIsolated(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.putDependencies()
		r.Chdir(r.view.Dir()) // a socket's path must be short
		listener, err := net.Listen("unix", "node_modules/own.sock")
		must(r, err)
		defer listener.Close()
		r.expect(script(`grep -o '^ *lo:' /proc/net/dev | tr -d ' '; grep -E '^ *(eth|en|wl)' /proc/net/dev
			grep CapEff /proc/self/status; echo $$; test ! -S node_modules/own.sock -a ! -e /run/user -a ! -e /etc/shadow -a ! -w /usr`),
			"lo:\nCapEff:\t0000000000000000\n2\n")
	})
}

func TestDependenciesAndCachesAreThereAndStayUnchanged(t *testing.T) {
	withAndWithoutOverlays(t, func(r *rig) {
		r.putDependencies()
		r.put("project/dist/old.js", "built\n")
		r.put("project/large.bin", strings.Repeat("x", workspace.MaxFileBytes+1))
		r.put("real/cache/00/entry", "cached\n")
		r.put("real/cache/stamp", "old\n")
		must(r, os.Symlink("real/cache", r.home+"/.cache"))
		r.expect(script(`set -e; cat node_modules/pkg/7.js dist/old.js ~/.cache/00/entry; wc -c < large.bin
			for f in dist/new.js ~/.cache/00/new ~/.cache/stamp; do echo new > $f; done
			for f in node_modules/pkg/7.js ~/.cache/00/entry large.bin; do (echo poison > $f) 2>/dev/null || true; done`,
			"~/.cache", "~/absent"), "dependency\nbuilt\ncached\n16777217\n")
		got := r.get("project/node_modules/pkg/7.js") + r.get(".cache/00/entry") + r.get(".cache/00/new") + r.get(".cache/stamp") + r.get("project/dist/new.js")
		if got != "dependency\ncached\nold\n" || len(r.get("project/large.bin")) <= workspace.MaxFileBytes {
			r.Errorf("the real files now hold %q", got)
		}
		r.draft("node_modules/patched.js", "patched\n")
		r.expect(script("cat node_modules/patched.js node_modules/pkg/7.js"), "patched\ndependency\n")
	})
}

func TestCachesThatShowTooMuchAreRefused(t *testing.T) {
	r := sandboxed(t)
	r.put(".local/state/errand/log", "")
	r.options.Hidden = []string{r.home + "/.local/state/errand"}
	for _, cache := range []string{"~", "~/.local", "~/.local/state/errand", "relative"} {
		if _, err := sandbox.New(r.options).Check(t.Context(), r.view, script("true", cache), nil, sandbox.Command{}); err == nil || !strings.Contains(err.Error(), cache) {
			t.Errorf("cache %s: %v", cache, err)
		}
	}
}

func TestToolchainsUnderHomeWork(t *testing.T) {
	r := sandboxed(t)
	for _, name := range []string{"sdk-1.0", ".local/share/tool"} {
		r.put(name+"/bin/"+filepath.Base(name), "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/data\"\n")
		r.put(name+"/lib/data", name+"\n")
	}
	r.put(".local/bin/other", "")
	must(t, os.Symlink("sdk-1.0", r.home+"/sdk"))
	must(t, os.Symlink("../share/tool/bin/tool", r.home+"/.local/bin/tool"))
	r.env["PATH"] += ":" + r.home + "/sdk/bin:" + r.home + "/.local/bin"
	check := script("sdk-1.0; tool; echo $EXTRA")
	check.Env = map[string]string{"EXTRA": "a=b"}
	r.expect(check, "sdk-1.0\n.local/share/tool\na=b\n")
}

func TestFailuresSayWhy(t *testing.T) {
	r := sandboxed(t)
	slow := script("setsid sleep 1000 & sleep 1000")
	slow.Timeout.Duration = 200 * time.Millisecond
	for want, check := range map[string]config.Check{
		"oops\n[Failed: exit status 3.]": script("echo oops >&2; exit 3"),
		"not found":                      {Command: []string{"no-such-program"}},
		"time limit of 200ms":            slow,
	} {
		if result := r.run(check); result.Passed || !strings.Contains(result.Output, want) {
			t.Errorf("got %+v, want a failure with %q", result, want)
		}
	}
	r.expect(config.Check{Command: []string{"echo", "$HOME; *"}}, "$HOME; *\n")
}

func TestOutputKeepsBothEnds(t *testing.T) {
	output := sandboxed(t).run(script(`seq 200000; printf '%05000d\n\351 verdict' 0`)).Output
	if len(output) > tool.MaxBytes || strings.Count(output, "\n") > tool.MaxLines || !utf8.ValidString(output) ||
		!strings.HasPrefix(output, "1\n2\n") || !strings.Contains(output, "[The middle is cut") || !strings.Contains(output, "200000\n") || !strings.HasSuffix(output, " verdict\n") {
		t.Errorf("%d bytes: %.80q", len(output), output)
	}
}

// Debian's is a script that stops unless it finds its settings in /etc.
func TestChromiumStarts(t *testing.T) {
	need.Program(t, "chromium")
	if result := sandboxed(t).run(script("chromium --version")); !result.Passed {
		t.Error(result.Output)
	}
}

// The check holds a lock on a file that it shares with the test, and so does its child in another session.
func TestCancellingEndsEveryProcessAndFreesTheSlot(t *testing.T) {
	r := sandboxed(t)
	r.put("shared.lock", "")
	held, err := os.Open(r.home + "/shared.lock")
	must(t, err)
	defer held.Close()
	r.options.Parallel = 1
	runner := sandbox.New(r.options)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		_, err := runner.Check(ctx, r.view, script(`exec 4< ~/shared.lock; setsid sh -c 'flock 4; sleep 1000' & sleep 1000`, "~/shared.lock"), nil, sandbox.Command{})
		ended <- err
	}()
	for len(ended) == 0 && syscall.Flock(int(held.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		must(t, syscall.Flock(int(held.Fd()), syscall.LOCK_UN))
		runtime.Gosched()
	}
	waiting, stop := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer stop()
	if _, err := runner.Check(waiting, r.view, script("true"), nil, sandbox.Command{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a second check did not wait for the slot: %v", err)
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	must(t, syscall.Flock(int(held.Fd()), syscall.LOCK_EX))
	if result, err := runner.Check(t.Context(), r.view, script("true"), nil, sandbox.Command{}); err != nil || !result.Passed() {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestGoTestFailsAndThenPasses(t *testing.T) {
	paths, err := exec.Command("go", "env", "GOROOT", "GOCACHE").Output()
	must(t, err)
	root, cache, _ := strings.Cut(strings.TrimSpace(string(paths)), "\n")
	withAndWithoutOverlays(t, func(r *rig) {
		r.env["PATH"] += ":" + root + "/bin"
		r.put("project/go.mod", "module sample\n")
		r.put("project/a_test.go", "package a\nimport \"testing\"\nfunc TestA(t *testing.T) { if n != 2 { t.Fatal(\"n is\", n) } }\n")
		check := config.Check{Command: []string{root + "/bin/go", "test", "-vet=off"}, Caches: []string{cache}, Env: map[string]string{"GOCACHE": cache}}
		for n, want := range []string{"n is 1", "PASS"} {
			r.draft("a.go", fmt.Sprintf("package a\nconst n = %d\n", n+1))
			if result := r.run(check); result.Passed != (want == "PASS") || !strings.Contains(result.Output, want) {
				r.Errorf("got %+v, want %q", result, want)
			}
		}
	})
}

func TestWithoutASandboxChecksNeedTheOptOut(t *testing.T) {
	r := newRig(t)
	r.env["PATH"] = r.home
	if _, err := sandbox.New(r.options).Check(t.Context(), r.view, script("true"), nil, sandbox.Command{}); err == nil ||
		!strings.Contains(err.Error(), "bubblewrap") || !strings.Contains(err.Error(), "unsandboxed_checks") {
		t.Fatalf("got %v", err)
	}
	r.options.UnsandboxedChecks = true
	r.putDependencies()
	r.draft("a.txt", "drafted\n")
	r.expect(script("/bin/cat a.txt node_modules/pkg/1.js; echo x > a.txt; echo $OPENAI_API_KEY"), "drafted\ndependency\n\n")
	if r.get("project/a.txt") != "alpha\n" {
		t.Error("the check changed the workspace")
	}
}

func TestScratchOfAKilledProcessIsRemoved(t *testing.T) {
	r := newRig(t)
	r.options.UnsandboxedChecks = true
	abandoned := filepath.Join(r.temp, "temporary-1")
	must(t, os.Mkdir(abandoned, 0o700))
	must(t, os.Chtimes(abandoned, time.Time{}, time.Now().Add(-time.Hour)))
	r.expect(script("true"), "")
	if _, err := os.Stat(abandoned); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}

func TestTheSystemsFilesCanBeReadButNotWrittenAndNoneStaysOpen(t *testing.T) {
	users, err := os.ReadFile("/etc/passwd")
	must(t, err)
	got := sandboxed(t).run(script(`cat /etc/passwd; { echo x >> /etc/passwd || echo refused; } 2>/dev/null; ls -l /proc/[0-9]*/fd/ 2>/dev/null | grep -c /etc/`))
	if first, _, _ := strings.Cut(string(users), "\n"); !strings.Contains(got.Output, first) || !strings.Contains(got.Output, "refused\n0") {
		t.Errorf("got %s", got.Output)
	}
}
