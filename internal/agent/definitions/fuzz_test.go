package definitions

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"google.golang.org/protobuf/proto"
)

func FuzzImportsStayWithinWhatMayBeRead(f *testing.F) {
	f.Add("See @docs/a.md and `@code`.", "@../../closed.md", "@../AGENTS.md @a.md")
	f.Add("```\n@docs/a.md\n```\n@docs @/closed.md", "---\npaths: src\n---\n@../../docs/a.md", "@../../outside.md")
	f.Fuzz(func(t *testing.T, instructions, rule, imported string) {
		files := fstest.MapFS{
			"AGENTS.md": {Data: []byte(instructions)}, rulesFolder + "/rule.md": {Data: []byte(rule)},
			"docs/a.md": {Data: []byte(imported)}, "closed.md": {Data: []byte("closed")},
		}
		sources := Sources{Workspace: files, Readable: func(name string) bool { return name != "closed.md" }}
		found, _ := readFolder(sources.workspace(), ".")
		named, read := Imported(sources), map[string]bool{}
		for _, file := range found {
			if read[file.name] || file.name == "closed.md" {
				t.Errorf("%s is closed, or was read twice", file.name)
			}
			read[file.name] = true
		}
		// Otherwise an agent could change its instructions without a person.
		if read["docs/a.md"] && !slices.Contains(named, "docs/a.md") {
			t.Errorf("a file was imported that is not among %q", named)
		}
		if slices.ContainsFunc(named, func(name string) bool { return !fs.ValidPath(name) }) {
			t.Errorf("one of %q is outside the workspace", named)
		}
	})
}

func FuzzACommandIsLoadedOrSkippedWithAReason(f *testing.F) {
	f.Add("review", "---\ndescription: Review it\ndisable-model-invocation: true\n---\nLook at $ARGUMENTS.")
	f.Add("two words", "\xff\xfeF\x00i\x00x\x00")
	f.Add("empty", "---\nname: [a, b\n---\n")
	f.Fuzz(func(t *testing.T, name, content string) {
		file := commandsFolder + "/" + name + ".md"
		if !fs.ValidPath(file) || strings.Contains(name, "/") {
			t.Skip("that is no file's name")
		}
		skills, skipped := LoadSkills(Sources{Workspace: fstest.MapFS{file: {Data: []byte(content)}}, Readable: func(string) bool { return true }})
		if len(skills)+len(skipped) != 1 {
			t.Fatalf("one file gave %v, and skipped %v", skills, skipped)
		}
		for _, each := range skipped {
			if _, err := proto.Marshal(each); err != nil || each.GetReason() == "" {
				t.Errorf("%v cannot be reported: %v", each, err)
			}
		}
		for _, command := range skills {
			if _, err := proto.Marshal(command.Skill); err != nil || command.Body == "" || strings.Contains(command.Body, "$ARGUMENTS") || strings.Contains(command.GetName()+command.GetDescription(), "\n") {
				t.Errorf("%v with the body %q cannot be offered: %v", command.Skill, command.Body, err)
			}
		}
	})
}
