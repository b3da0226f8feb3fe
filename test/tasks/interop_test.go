package tasks

import (
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/test/rig"
)

func TestAModelThatPatchesGetsThatToolAndNoPartOfAFailedPatchIsKept(t *testing.T) {
	t.Parallel()
	patch := func(old string) reply {
		return scripted.Call("apply_patch", scripted.Args{"input": "*** Begin Patch\n*** Add File: " + old + ".txt\n+new\n*** Update File: a.txt\n-" + old + "\n+A\n*** End Patch"})
	}
	r := rig.New(t, steps(patch("absent"), patch("alpha"), say("Done.")), func(r *rig.Rig) {
		r.Config.Models = map[string]config.Model{scripted.Model: {ID: scripted.Model, EditFormat: "patch"}}
	})
	r.Run(r.Task("build", "Patch.", "**"))
	equal(t, "files", r.Get("a.txt")+r.Get("alpha.txt")+r.Get("absent.txt"), "A\nnew\n<absent>")
	equal(t, "edit_file is offered", slices.Contains(r.Model.Requests()[0].Tools, "edit_file"), false)
}

func TestInstructionsImportOpenFilesWhichThenNeedAPerson(t *testing.T) {
	t.Parallel()
	r := rig.New(t, steps(edit("style.md", "style-rule", "obey-me"), say("Done.")))
	for name, content := range map[string]string{
		"CLAUDE.md": "See @style.md and @.env, but not `@b.txt`.", "style.md": "style-rule @CLAUDE.md", ".env": "NOTE=closed",
		"CLAUDE.local.md": "local-rule", ".claude/rules/go/tests.md": "folder-rule",
	} {
		r.Put(name, content)
	}
	r.Run(r.Task("build", "Edit.", "**"))
	sent := string(r.Model.Requests()[0].Body)
	contains(t, "the request", sent, "style-rule", "local-rule", "folder-rule")
	equal(t, "it has what it should not", strings.Contains(sent, "NOTE=") || strings.Contains(sent, "beta"), false)
	equal(t, "the imported file", r.Get("style.md"), "style-rule @CLAUDE.md")
}
