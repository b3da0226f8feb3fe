package workspace

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// repository makes one that the user's own git settings do not reach.
func repository(t *testing.T, files map[string]string) string {
	home, dir := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	runGit(t, dir, "init", "-q")
	put(t, dir, files)
	return dir
}

func runGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	output, err := exec.Command("git", append([]string{"-C", dir}, args...)...).Output()
	must(t, err)
	return string(output)
}

func visible(t *testing.T, v View, start string) []string {
	t.Helper()
	var names []string
	must(t, v.Walk(t.Context(), start, func(entry Entry) error {
		if entry.Ignored || entry.Closed {
			return fs.SkipDir
		}
		if !entry.Type.IsDir() {
			names = append(names, entry.Path)
		}
		return nil
	}))
	slices.Sort(names)
	return names
}

func agreeWithGit(t *testing.T, dir string, got []string) {
	t.Helper()
	want := strings.FieldsFunc(runGit(t, dir, "ls-files", "-zco", "--exclude-standard"), func(r rune) bool { return r == 0 })
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestWalkAgreesWithGit(t *testing.T) {
	dir := repository(t, map[string]string{
		".gitignore": "\ufeff*.log\r\n!keep.log\nbuild/\n/top\nvendor\n", "sub/.gitignore": "!build/\n/local\n", ".git/info/exclude": "mine\n",
		"a.log": "", "B.LOG": "", "keep.log": "", "build/x": "", "top": "", "mine": "", "a.swp": "", "résumé 一": "", "rules": "*\n",
		"sub/build/x": "", "sub/build/y.log": "", "sub/top": "", "sub/local": "", "sub/in/local": "", "sub/mine": "", "sub/tracked.log": "",
		"vendor/.gitignore": "!*\n", "vendor/a/tracked": "", "vendor/a/other": "", "vendor/b/other": "",
		"linked/.gitignore": "-> ../rules", "linked/build": "-> ../sub",
	})
	put(t, os.Getenv("HOME"), map[string]string{"git/ignore": "*.swp\n", "named": "top\n"})
	runGit(t, dir, "add", "-f", "sub/tracked.log", "vendor/a/tracked")
	compare := func() {
		for _, dir := range []string{dir, dir + "/sub"} {
			agreeWithGit(t, dir, visible(t, View{Workspace: open(t, dir)}, "."))
		}
	}
	compare()
	runGit(t, dir, "config", "core.excludesFile", "~/named")
	runGit(t, dir, "config", "core.ignoreCase", "true")
	compare()

	runGit(t, dir, "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "x")
	tree := t.TempDir()
	runGit(t, dir, "worktree", "add", "-q", "--detach", tree)
	put(t, tree, map[string]string{"mine": "", "new": ""})
	agreeWithGit(t, tree, visible(t, View{Workspace: open(t, tree)}, "."))
}

func TestADraftLooksAsItWillOnceWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(words string) string { all := strings.Fields(words); return all[random.IntN(len(all))] }
	randomFiles := func() map[string]string {
		files := map[string]string{}
		for i := range 400 {
			name := fmt.Sprintf("%d/%s%s", i%25, pick("./ a/ b/ a/b/ b/a/ a/a/b/"), pick("x.c y.c x.o z .gitignore"))
			files[strings.Replace(name, "./", "", 1)] = pick("*.o a a/ /b b/** **/b/*.c * x.[co] a/*") + "\n" + pick("!x.* !a/ !*/ !b z # !*.c")
		}
		return files
	}
	dir := repository(t, randomFiles())
	v := View{open(t, dir), Overlay{}}
	for name, content := range randomFiles() {
		v.Overlay[name] = Draft(File{Content: []byte(content), Exists: !strings.HasSuffix(content, "#")})
	}
	drafted := visible(t, v, ".")
	for name := range v.Overlay {
		if file, _ := v.Read(name); file.Exists {
			put(t, dir, map[string]string{name: string(file.Content)})
		} else {
			must(t, v.Remove(name))
		}
	}
	agreeWithGit(t, dir, drafted)
}

func TestWalkBeyondWhatGitLists(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, map[string]string{".gitignore": "*.log\ndeps/\n", "a.log": "", ".env": "", "deps/x/y": "", "inner/b.log": "", "sub/c.log": "", "sub/d": ""})
	runGit(t, dir+"/inner", "init", "-q")
	v := View{Workspace: open(t, dir)}
	for start, want := range map[string]string{".": ".gitignore inner/b.log sub/d", "sub": "sub/d", "deps/x": "deps/x/y"} {
		if got := strings.Join(visible(t, v, start), " "); got != want {
			t.Errorf("from %s: got %s, want %s", start, got, want)
		}
	}
}

func TestARepositoryCannotRunAProgram(t *testing.T) {
	dir := repository(t, map[string]string{".gitignore": "*.log\n", "a.log": ""})
	runGit(t, dir, "add", "-f", "a.log")
	runGit(t, dir, "config", "core.fsmonitor", "touch ran; false")
	if got := visible(t, View{Workspace: open(t, dir)}, "."); !slices.Contains(got, "a.log") {
		t.Errorf("git was not asked: %q", got)
	}
	if _, err := os.Stat(dir + "/ran"); err == nil {
		t.Error("the monitor ran")
	}
}
