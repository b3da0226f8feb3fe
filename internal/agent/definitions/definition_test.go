package definitions

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/tool"
	pb "github.com/errand/errand/proto/errand/v1"
)

var (
	editing  = editors.with(revertFile)
	allTools = offer(nil).all()
	offered  = offerOf(allTools)
)

// offerOf stands for a toolhost with those tools.
func offerOf(names toolSet) (specs offer) {
	for _, name := range names {
		spec := &pb.ToolSpec{Name: name, Effect: pb.Effect_EFFECT_READS, Agents: tool.ForAll}
		if slices.Contains(editing, name) {
			spec.Effect, spec.Agents = pb.Effect_EFFECT_DRAFTS, tool.ForEditors
		}
		specs = append(specs, spec)
	}
	return specs
}

func file(front string) string { return "---\n" + front + "\n---\nWork.\n" }

func mustDefine(t *testing.T, name, text string, from dialect) *pb.Agent {
	t.Helper()
	d, err := define(name, text, from, offered)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return d.agent()
}

// warned reports whether a warning holds want or, if want is empty, whether there is none.
func warned(warnings []string, want string) bool {
	if want == "" {
		return len(warnings) == 0
	}
	return strings.Contains(strings.Join(warnings, "\n"), want)
}

func TestEveryKey(t *testing.T) {
	got := mustDefine(t, "x.md", file("Name: auditor\ndescription: >\n  Finds\n  leaks\nTOOLS: [grep, edit_file]\nmodel: small\nmaxSteps: '12'\nexpects: Proposals\npool: gpu-1"), native)
	want := &pb.Agent{
		Name: "auditor", Description: "Finds leaks", Tools: []string{"edit_file", "grep", "revert_file"}, Model: "small",
		MaxSteps: 12, Expects: pb.Expectation_EXPECTATION_PROPOSALS, Pool: "gpu-1", Prompt: "Work.",
	}
	if !proto.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

var damagedFiles = []struct{ text, description, prompt, warning string }{
	{"\n\n--- \ndescription: D\ntools: Read\n---\t\nWork.", "D", "Work.", ""},
	{"---\ndescription: D\ntools: Read\n...\nWork.", "D", "Work.", ""},
	{"---\ndescription: D\ntools: Read\n ---\nWork.", "D", "Work.", ""},
	{"—\ndescription: D\ntools: “Read”\n—\nWork.", "D", "Work.", ""},
	{"  ---\n  description: D\n  tools: Read\n  ---\nWork.", "D", "Work.", ""},
	{"---\ndescription: |\n  D\n  ---\ntools: Read\n---\nA\n---\nB", "D ---", "A\n---\nB", ""},
	{file("description:\u00a0D\ntools:\n\t- Read"), "D", "Work.", ""},
	{file("\x1b[32mdescription: D\x1b[0m\ntools: Read"), "D", "Work.", ""},
	{file("description: Use when: testing\ntools: Read # not Write"), "Use when: testing", "Work.", "not valid YAML"},
	{file("description: \"Say \"hi\"\"\ntools:\n- Read"), `Say "hi"`, "Work.", "not valid YAML"},
	{file("description: D\n\n<example>\nuser: hi\n</example>\ntools: Read"), "D <example>", "Work.", "not valid YAML"},
	{file("tools: Read\ndescription: D\n\nMore <example>"), "D More <example>", "Work.", "not valid YAML"},
	{file("description: D\ntools:Read"), "D", "Work.", "not valid YAML"},
	{file("description: D\n  tools: Read"), "D", "Work.", "not valid YAML"},
	{file("description = \"D\"\ntools = [\"Read\"]"), "D", "Work.", "not valid YAML"},
	{file("description: 'D\ntools: [Read"), "'D", "Work.", "not valid YAML"},
	{file("description: D\ndescription: E\ntools: Read"), "D", "Work.", "more than once"},
	{"---\ndescription: D\n\ntools: Read\n\n# Title\nNote: work.", "D", "# Title\nNote: work.", "no closing"},
	{"---\ndescription: D\ntools: Read\n\nA\n\n---\nB", "D", "A\n\n---\nB", "no closing"},
	{"---\n" + file("description: D\ntools: Read"), "D", "Work.", ""},
	{"---\n\n---\n\n" + file("description: D\ntools: Read"), "D", "Work.", ""},
	{"description: D\ntools: Read\n---\nWork.", "D", "Work.", "no opening"},
	{"# Title\n\n" + file("description: D\ntools: Read"), "D", "# Title\n\nWork.", "above the front matter"},
	{file("description: caf\uFFFD\ntools: Read"), "caf\uFFFD", "Work.", "UTF-8"},
}

func TestDamagedFrontMatterKeepsItsMeaning(t *testing.T) {
	for _, c := range damagedFiles {
		got := mustDefine(t, "x.md", c.text, generic)
		if got.Description != c.description || got.Prompt != c.prompt || !slices.Equal(got.Tools, readFile) || !warned(got.Warnings, c.warning) {
			t.Errorf("%q: got %v", c.text, got)
		}
	}
}

var restrictions = []struct {
	front   string
	from    dialect
	want    toolSet
	warning string
}{
	{"", native, allTools, ""},
	{"tools: []", native, nil, ""},
	{"tools: {}", native, nil, ""},
	{"tools: none", native, nil, ""},
	{"tools: ['*']", copilot, allTools, ""},
	{"tools: Read Grep", generic, readFile.with(grep), ""},
	{"allowed-tools: Read, Bash(git add:*), WebFetch", generic, readFile.with(webFetch), "Bash(git add:*)"},
	{"tools: Read, Edit", generic, readFile.with(editFile, revertFile), ""},
	{"tools: Edit(docs/**), mcp__fs__write, fs/write", generic, nil, "lacks"},
	{"tools: [read, edit/editFiles, search, web/fetch]", copilot, readers.with(editing, webFetch), ""},
	{"tools: [grep_search, replace, google_web_search]", generic, grep.with(editFile, revertFile, webSearch), ""},
	{"tools: read_file, spawn_agent", native, readFile, "only the lead"},
	{"tools: {write: false, edit: false}", opencode, allTools.without(editing), ""},
	{"tools: {read: true, webfetch: no}", opencode, allTools.without(webFetch), ""},
	{"tools: {'*': false, read: true}", opencode, readFile, ""},
	{"tools: {read_file: true}", native, readFile, ""},
	{"disallowedTools: Write, WebFetch, Bash", generic, allTools.without(writeFile.with(deleteFile, moveFile, webFetch, shell)), ""},
	{"disallowedTools: [Wirte, Edit(a/**), web*]", generic, readers.with(runCheck, shell), ""},
	{"tools: Read, Write\ndisallowedTools: Write", generic, readFile, ""},
	{"permission: deny", opencode, nil, ""},
	{"permission: {edit: deny, bash: {'*': deny, 'git *': allow}}", opencode, allTools.without(editing.with(shell)), ""},
	{"permission: {bash: {'rm *': deny}}", opencode, allTools.without(shell), "single commands"},
	{"permission: {'*': deny, read: allow, edit: ask}", opencode, readFile.with(editing), ""},
	{"permission: {webfetch: ask}", opencode, allTools.without(webFetch), "cannot ask"},
	{"permission: {edit: {'*': deny, 'docs/*': allow}}", opencode, allTools.without(editing), "single paths"},
	{"permissions: [{action: edit, resource: '*', effect: deny}]", opencode, allTools.without(editing), ""},
	{"permissionMode: plan", generic, readers.with(shell, web), ""},
	{"permissionMode: acceptEdits", generic, allTools, ""},
	{"readonly: true", generic, readers.with(shell, web), ""},
	{"mcp-servers:\n  a:\n    tools: ['x']\ntags:\n- tools", copilot, allTools, ""},

	// What cannot be read never means all.
	{"tools:", native, nil, "cannot be read"},
	{"tools: 3", native, nil, "lacks"},
	{"tools: true", native, nil, "lacks"},
	{"tools: [[Read]]", native, nil, "cannot be read"},
	{"tools: all except Write", native, nil, "cannot be read"},
	{"tools: ['*', '!Write']", native, nil, "cannot be read"},
	{"tools: {write: false", opencode, nil, "cannot be read"},
	{"tools: {edit: flase}", opencode, allTools.without(editing), "taken as deny"},
	{"disallowedTools: {Write: true}", generic, nil, "cannot be read"},
	{"disallowedTools: Bash(rm, Write", generic, nil, "cannot be read"},
	{"permission:\n  edit: deny\n    bash: [", opencode, nil, "taken as deny"},
	{"permissions: {deny: [Edit]}", generic, nil, "cannot be read"},
	{"permissions: [read]", generic, nil, "cannot be read"},
	{"sandbox_mode: read-mostly", codex, readers.with(shell, web), "unknown"},
	{"tools: Read, Grep\ntools: Read, Write", generic, readFile, "more than once"},
	{"tools: Read\nWrite a report", generic, readFile, "not valid YAML"},
	{"tools: [Read]\n  Write", generic, readFile, "not valid YAML"},
	{"tool: Read", generic, readFile, "read as tools"},
	{"disalowedTools: Edit, Write", generic, allTools.without(editing), "read as disallowed_tools"},
	{"blocked_tools: Write", generic, readers, "may restrict"},
	{"a: &a {tools: Read}\n<<: *a", generic, readers, "may restrict"},
	{"name: x\n---\n---\ntools: Read", generic, readers, "seems to restrict"},
	{"name: x\n---\ntools: Read", generic, readers, "seems to restrict"},
	{"name: x\ntools Read", generic, readers, "seems to restrict"},
	{"name: x\n- tools: Read", generic, readers, "seems to restrict"},
	{"description: >\n  D\n  tools: Read", generic, readers, "seems to restrict"},
}

func TestRestrictions(t *testing.T) {
	for _, c := range restrictions {
		got := mustDefine(t, "x.md", file(c.front), c.from)
		if !slices.Equal(got.Tools, c.want.with()) || !warned(got.Warnings, c.warning) {
			t.Errorf("%q:\n got %v %q\nwant %v %q", c.front, got.Tools, got.Warnings, c.want, c.warning)
		}
	}
}

func TestNoFrontMatter(t *testing.T) {
	const text = "# Helper\n\nTools: use them well.\n\n---\n\nMore."
	if got := mustDefine(t, "a/Helper.agent.md", text, copilot); got.Name != "Helper" || got.Prompt != text || !slices.Equal(got.Tools, allTools) {
		t.Errorf("got %v", got)
	}
	if got := mustDefine(t, "x.md", "+++\ntools = ['Read']\n+++\nWork.", generic); !slices.Equal(got.Tools, readers) {
		t.Errorf("a restriction in an unknown form: got %v", got)
	}
}

func TestCodex(t *testing.T) {
	got := mustDefine(t, "net-4.8.toml", "model = 'm'\nsandbox_mode = 'read-only'\ndeveloper_instructions = '''\nWork.\n'''\n[mcp_servers.a]\nurl = 'u'", codex)
	want := &pb.Agent{Name: "net-4.8", Model: "m", Prompt: "Work.", Tools: readers.with(shell, web), Expects: pb.Expectation_EXPECTATION_ANSWER, Foreign: true}
	if !proto.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if _, err := define("x.toml", "\nname = ", codex, offered); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("got %v", err)
	}
}

func TestModel(t *testing.T) {
	for front, want := range map[string]string{"model: Inherit": "", "model: ~": "", "model: [a, b]": "a", "model: 4.10": "4.10"} {
		if got := mustDefine(t, "x.md", file(front), generic).Model; got != want {
			t.Errorf("%s: got %q", front, got)
		}
	}
}

func TestABadValueSkipsOurFileAndWarnsInAnothers(t *testing.T) {
	for _, front := range []string{"max_steps: ten", "max_steps: 0", "max_steps: 9999999999", "expects: diffs", "pool: a.b", "pool: '>'", "pool: " + strings.Repeat("a", 65), "model: {a: b}"} {
		key, _, _ := strings.Cut(front, ":")
		if _, err := define("x.md", file(front), native, offered); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", front, err)
		}
		if got := mustDefine(t, "x.md", file(front), generic); !warned(got.Warnings, key) || got.Pool != "" || got.MaxSteps != 0 {
			t.Errorf("%s: got %v", front, got)
		}
	}
}

func TestWarnings(t *testing.T) {
	for _, c := range []struct {
		front   string
		from    dialect
		warning string
	}{
		{"descriptin: D", native, "did you mean description?"},
		{"color: red", native, `unknown key "color"`},
		{"color: red\nhidden: true\nmode: primary", opencode, ""},
		{"tools: grep\nexpects: proposals", native, "no tool that edits"},
	} {
		if got := mustDefine(t, "x.md", file(c.front), c.from); !warned(got.Warnings, c.warning) {
			t.Errorf("%q: got %q", c.front, got.Warnings)
		}
	}
}

// FuzzFrontMatter checks that any text gives an agent that can travel, or a
// reason, and that no front matter around a restriction can widen it.
func FuzzFrontMatter(f *testing.F) {
	for _, c := range damagedFiles {
		f.Add(c.text, uint8(generic))
	}
	for _, c := range restrictions {
		f.Add(c.front, uint8(c.from))
	}
	f.Fuzz(func(t *testing.T, text string, number uint8) {
		text, from := strings.ToValidUTF8(text, "\uFFFD"), dialect(number)%(codex+1)
		for _, name := range []string{"x.md", "x.toml"} {
			if d, err := define(name, text, from, offered); err == nil {
				if _, err := proto.Marshal(d.agent()); err != nil || d.name == "" || d.prompt == "" {
					t.Errorf("got %+v, %v", d, err)
				}
			} else if !utf8.ValidString(oneLine(err.Error())) {
				t.Errorf("reason %q", err)
			}
		}
		if d, err := define("x.md", file("tools: [Read]\n"+text), from, offered); err == nil && len(d.tools.without(readFile)) > 0 {
			t.Errorf("a restriction before this text gave %v", d.tools)
		}
	})
}
