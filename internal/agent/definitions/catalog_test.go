package definitions

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/tool"
	pb "github.com/errand/errand/proto/errand/v1"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folderOf makes a folder of files. A content of "-> target" makes a link, and "|" a FIFO.
func folderOf(t testing.TB, files map[string]string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch target, isLink := strings.CutPrefix(content, "-> "); {
		case isLink:
			must(t, os.Symlink(target, path))
		case content == "|":
			must(t, syscall.Mkfifo(path, 0o644))
		default:
			must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

func sources(t testing.TB, files map[string]string) Sources {
	dir := folderOf(t, files)
	root, err := os.OpenRoot(dir)
	must(t, err)
	t.Cleanup(func() { root.Close() })
	trusted := func(string, string) bool { return true }
	return Sources{Workspace: root.FS(), ConfigDir: filepath.Join(dir, "absent"), Tools: offered, Trusted: trusted, Readable: func(name string) bool {
		resolved, err := filepath.EvalSymlinks(filepath.Join(dir, name))
		return err == nil && filepath.Base(resolved) != ".env"
	}}
}

func find(t *testing.T, c *pb.Catalog, name string) *pb.Agent {
	t.Helper()
	agent, err := Find(c, name)
	must(t, err)
	return agent
}

func names(c *pb.Catalog) string {
	var all []string
	for _, agent := range c.Agents {
		all = append(all, agent.Name)
	}
	return strings.Join(all, " ")
}

func expectSkipped(t *testing.T, c *pb.Catalog, want map[string]string) {
	t.Helper()
	for _, file := range c.Skipped {
		if reason, ok := want[file.Path]; !ok || !strings.Contains(file.Reason, reason) {
			t.Errorf("skipped %v, want the reason %q", file, reason)
		}
	}
	if len(c.Skipped) != len(want) {
		t.Errorf("skipped %d files, want %d: %v", len(c.Skipped), len(want), c.Skipped)
	}
}

func TestBuiltins(t *testing.T) {
	s := sources(t, nil)
	for _, available := range []toolSet{allTools, readers.with(editing)} {
		s.Tools = offerOf(available)
		c := Load(s)
		for name, want := range map[string][]string{
			"explore": available.without(editing),
			"build":   available,
			Lead:      slices.Concat(available, tool.Delegation),
		} {
			a := find(t, c, name)
			if !slices.Equal(a.Tools, want) || a.Warnings != nil || a.Path != "" || a.Description == "" || a.MaxSteps != 0 ||
				(a.Expects == pb.Expectation_EXPECTATION_PROPOSALS) != (name == "build") {
				t.Errorf("got %v", a)
			}
		}
	}
}

func TestAToolThatIsNotSetUpWarnsOnlyIfNamed(t *testing.T) {
	s := sources(t, map[string]string{".errand/agents/named.md": file("tools: grep, web_search"), ".errand/agents/plain.md": "Work."})
	s.Tools = offerOf(readers)
	c := Load(s)
	if a := find(t, c, "named"); !slices.Equal(a.Tools, grep) || !warned(a.Warnings, "web_search") {
		t.Errorf("got %v", a)
	}
	if a := find(t, c, "plain"); !slices.Equal(a.Tools, readers) || a.Warnings != nil {
		t.Errorf("got %v", a)
	}
}

func TestALeadIsWarnedOfKeysThatDoNotApplyToIt(t *testing.T) {
	for _, key := range []string{"expects: proposals", "pool: gpu"} {
		if a := find(t, Load(sources(t, map[string]string{".errand/agents/lead.md": file(key)})), Lead); !warned(a.Warnings, "are ignored") {
			t.Errorf("%s: got %v", key, a)
		}
	}
}

func TestEveryFolderIsRead(t *testing.T) {
	c := Load(sources(t, map[string]string{
		".errand/agents/deep/er/a.MD": "\uFEFF---\r\ntools: grep\r\n---\r\nWork.\r\n",
		".claude/agents/b.md":         "Work.", ".github/agents/c.agent.md": "Work.", ".opencode/agent/d.md": "Work.",
		".opencode/agents/e.md": "Work.", ".gemini/agents/f.md": "Work.", ".openhands/agents/g.md": "Work.",
		".atlarix/agents/h.md": "Work.", ".codex/agents/i.toml": "developer_instructions = 'Work.'",
		".claude/agents/notes.json": "{}", ".errand/agents/.gitkeep": "",
	}))
	if got := names(c); got != "a b build c d e explore f g h i lead" {
		t.Errorf("got %s", got)
	}
	if a, b := find(t, c, "a"), find(t, c, "b"); a.Foreign || !b.Foreign || a.Path != ".errand/agents/deep/er/a.MD" || len(a.Tools) != 1 {
		t.Errorf("got %v and %v", a, b)
	}
	expectSkipped(t, c, nil)
}

func TestPrecedence(t *testing.T) {
	s := sources(t, map[string]string{
		".errand/agents/Lead.md": file("tools: grep"), ".errand/agents/mine.md": "Workspace.",
		".claude/agents/Explore.md": "Theirs.", ".claude/agents/twin.md": "First.", ".gemini/agents/x.md": file("name: Twin"),
	})
	s.ConfigDir = folderOf(t, map[string]string{"agents/mine.md": "User.", "agents/build.md": "User."})
	c := Load(s)
	expectSkipped(t, c, map[string]string{
		filepath.Join(s.ConfigDir, "agents/mine.md"): "shadowed by .errand/agents/mine.md",
		".claude/agents/Explore.md":                  "built-in agent explore: to use both, give this one another `name`",
		".gemini/agents/x.md":                        "shadowed by .claude/agents/twin.md",
	})
	if a := find(t, c, Lead); a.Name != Lead || !slices.Equal(a.Tools, append(grep, tool.Delegation...)) {
		t.Errorf("got %v", a)
	}
	if a := find(t, c, "build"); a.Path != filepath.Join(s.ConfigDir, "agents/build.md") || !warned(a.Warnings, "expects: proposals") {
		t.Errorf("got %v", a)
	}
	if a := find(t, Load(sources(t, nil)), "build"); a.Path != "" || a.Warnings != nil {
		t.Errorf("a replacement outlived its catalog: %v", a)
	}
}

func TestABadFileSpoilsNothing(t *testing.T) {
	const dir = ".errand/agents/"
	outside := folderOf(t, map[string]string{"a.md": "Outside."})
	c := Load(sources(t, map[string]string{
		".env": "SECRET=1", "team/linked.md": "Work.", ".github": "|", ".gemini/agents": "|", ".claude/agents": "-> ../.errand/agents",
		dir + "fine.md": "Work.", dir + "team": "-> ../../team", dir + "again": "-> .",
		dir + "blank.md": "", dir + "head.md": "---\nname: x\n---\n", dir + "big.md": strings.Repeat("a", maxFileSize+1),
		dir + "binary.md": "a\x00b", dir + "pipe.md": "|", dir + "loop.md": "-> loop.md", dir + "gone.md": "-> nowhere",
		dir + "secret.md": "-> ../../.env", dir + "out.md": "-> " + outside + "/a.md", dir + "a.md.txt": "Work.",
		dir + "README.md": "Our agents.", dir + "off.md": file("disable: true"),
	}))
	if got := names(c); got != "build explore fine lead linked" {
		t.Errorf("got %s", got)
	}
	expectSkipped(t, c, map[string]string{
		".gemini/agents": "not a folder", dir + "blank.md": "no instructions", dir + "head.md": "no instructions", dir + "big.md": "1 MiB",
		dir + "binary.md": "NUL", dir + "pipe.md": "not a regular file", dir + "loop.md": "links", dir + "gone.md": "no such file",
		dir + "secret.md": "may not read", dir + "out.md": "escapes", dir + "a.md.txt": ".md", dir + "README.md": "README", dir + "off.md": "turned off",
	})
	_, err := proto.Marshal(c)
	must(t, err)
}

func TestFind(t *testing.T) {
	c := Load(sources(t, map[string]string{".errand/agents/a.md": file("name: Test Expert"), ".errand/agents/bad.md": file("pool: a.b")}))
	if got := find(t, c, "test-EXPERT").Name; got != "Test Expert" {
		t.Errorf("got %q", got)
	}
	if _, err := Find(c, "bad"); err == nil || !strings.Contains(err.Error(), "bad.md was skipped: pool") || !strings.HasSuffix(err.Error(), "build, explore, Test Expert") {
		t.Errorf("got %v", err)
	}
}

func TestWorkspaceInstructions(t *testing.T) {
	for _, c := range []struct {
		files         map[string]string
		want, warning string
	}{
		{map[string]string{"AGENTS.md": "\uFEFFA\r\n", "CLAUDE.md": "C"}, "A", ""},
		{map[string]string{"AGENTS.md": "\n", "CLAUDE.md": "C"}, "C", ""},
		{map[string]string{"AGENTS.md": "-> .env", ".env": "SECRET=1"}, "", "may not read"},
		{map[string]string{"AGENTS.md": "|", "CLAUDE.md": "C"}, "C", "not a regular file"},
		{
			map[string]string{"CLAUDE.md": "a" + strings.Repeat("é", maxInstructionsSize)},
			"a" + strings.Repeat("é", maxInstructionsSize/2-1) + "\uFFFD\n\n[Cut here. The rest is in CLAUDE.md.]", "64 KiB",
		},
	} {
		if got := Load(sources(t, c.files)); got.Instructions != c.want || !warned(got.Warnings, c.warning) {
			t.Errorf("got %.40q %q, want %.40q %q", got.Instructions, got.Warnings, c.want, c.warning)
		}
	}
}

func TestInstructions(t *testing.T) {
	c := Load(sources(t, map[string]string{
		"AGENTS.md":               "Use tabs.",
		".errand/agents/audit.md": file(`description: Finds leaks.\n\nExamples:\n<example>chatter</example>` + "\ntools: grep"),
		".errand/agents/long.md":  strings.Repeat("word ", 1000),
	}))
	lead := Instructions(c, find(t, c, Lead), nil)
	for _, want := range []string{"You lead", "`audit` (cannot edit): Finds leaks.\n", "`long` (can edit, has a shell): word word", "word…\n", "Use tabs."} {
		if !strings.Contains(lead, want) {
			t.Errorf("the lead's instructions lack %q:\n%s", want, lead)
		}
	}
	if strings.Contains(lead, "`lead`") {
		t.Error("the lead is offered to itself")
	}
	if got := Instructions(c, find(t, c, "audit"), nil); got != "Work.\n\n## This project's instructions\n\nUse tabs." {
		t.Errorf("got %q", got)
	}
}

func TestInstructs(t *testing.T) {
	for name, want := range map[string]bool{
		".errand/config.toml": true, ".ERRAND/agents/a.md": true, "agents.md": true, "./CLAUDE.md": true, "sub/AGENTS.md": true,
		".Claude/Agents/a.md": true, ".opencode/agent/a.md": true, "sub/.codex/agents/a.toml": true, "AGENT\u017f.md": true,
		".github/workflows/ci.yml": false, ".errands/a": false, "agents/a.md": false, "MY_AGENTS.md": false, "main.go": false,
	} {
		if Instructs(name) != want {
			t.Errorf("Instructs(%q) = %v", name, !want)
		}
	}
	for _, name := range InstructionPaths() {
		if !fs.ValidPath(name) || !Instructs(name) {
			t.Errorf("%s is watched but not protected", name)
		}
	}
}

func BenchmarkLoadWithNoAgentFiles(b *testing.B) {
	s := sources(b, nil)
	for b.Loop() {
		Load(s)
	}
}
