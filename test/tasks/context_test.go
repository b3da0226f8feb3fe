package tasks

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

// personal gives the rig's user a home folder, with their configuration in it.
func personal(t *testing.T, files map[string]string) func(*rig.Rig) {
	return func(r *rig.Rig) {
		workspace := r.Workspace
		r.Workspace = t.TempDir()
		for name, content := range files {
			r.Put(name, content)
		}
		r.Home, r.ConfigDir, r.Workspace = r.Workspace, filepath.Join(r.Workspace, ".config/errand"), workspace
	}
}

func rules(text string) string {
	return strings.Join(regexp.MustCompile(`\w+-rule`).FindAllString(text, -1), " ")
}

func TestInstructionsComeFromThePersonThenTheRootDownThenEachFolderOnce(t *testing.T) {
	r := rig.New(t, steps(together(read("db/x"), read("db/deep/y"), read("secret/x"), read("b.key2")), read("db/x"), say("Read.")),
		personal(t, map[string]string{".config/errand/AGENTS.md": "own-rule"}), func(r *rig.Rig) {
			for name, content := range map[string]string{
				".git/HEAD": "", "CLAUDE.md": "root-rule", ".errand/config.toml": `deny = ["apps/web/secret/", "*.key2"]`, "apps/AGENTS.md": "apps-rule",
				"apps/web/AGENTS.md": "web-rule", "apps/web/db/AGENTS.md": "db-rule", "apps/web/db/deep/CLAUDE.md": "deep-rule", "apps/web/ui/AGENTS.md": "ui-rule",
				"apps/web/db/x": "x", "apps/web/db/deep/y": "y", "apps/web/secret/x": "denied-rule", "apps/web/b.key2": "denied-rule",
			} {
				r.Put(name, content)
			}
			r.Workspace = filepath.Join(r.Workspace, "apps/web")
		})
	r.Run(r.Task("explore", "look"))
	last := lastAsked(r, "look")
	equal(t, "rules", rules(last.Instructions+last.Heard()), "own-rule root-rule apps-rule web-rule db-rule deep-rule")
}

func TestInstructionsAboveTheWorkspaceCannotLinkToADeniedFile(t *testing.T) {
	for target, want := range map[string]string{"apps/web/own.txt": "", "apps/web/conf/x.txt": "", "apps/vault/x": "", "apps/web/README.md": "open-rule"} {
		r := rig.New(t, steps(read("README.md"), say("Read.")), func(r *rig.Rig) {
			r.Config.Deny = []string{"conf/x.txt"}
			for name, content := range map[string]string{
				".git/HEAD": "", "apps/.errand/config.toml": `deny = ["vault/x"]`, "apps/web/.errand/config.toml": `deny = ["own.txt"]`,
				"apps/web/own.txt": "own-rule", "apps/web/conf/x.txt": "users-rule", "apps/vault/x": "between-rule", "apps/web/README.md": "open-rule",
			} {
				r.Put(name, content)
			}
			r.Must(os.Symlink(target, filepath.Join(r.Workspace, "AGENTS.md")))
			r.Workspace = filepath.Join(r.Workspace, "apps/web")
		})
		r.Run(r.Task("explore", "look"))
		equal(t, "rules from "+target, rules(lastAsked(r, "look").Instructions), want)
	}
}

const skill = "\ufeff---\r\nName: Release\r\ndescription: Use when: cutting one\r\n---\r\nskill-rule\r\n"

func TestASkillAndAFoldersInstructionsSurviveCompaction(t *testing.T) {
	replies := []reply{call("use_skill", args{"name": "release"}), read("db/x")}
	for offset := range 12 {
		replies = append(replies, call("read_file", args{"file_path": "long", "offset": 1 + 60*offset, "limit": 60}))
	}
	step := 0
	r := rig.New(t, cast{"look": func(context.Context, *request) reply {
		step++
		if step > len(replies) {
			return say("Read.")
		}
		return replies[step-1]
	}}.play)
	r.Put(".agents/skills/release/skill.md", skill)
	r.Put("db/AGENTS.md", "db-rule")
	r.Put("db/x", "x")
	r.Put("long", strings.Repeat(strings.Repeat("x", 70)+"\n", 2000))
	task := r.Task("explore", "look")
	task.ContextWindow = 8000
	equal(t, "it was compacted", r.Run(task).GetRuns()[0].GetCompactions() > 0, true)
	contains(t, "the instructions", asked(r, "look")[0].Instructions, "`Release`: Use when: cutting one")
	equal(t, "rules at the start", rules(asked(r, "look")[0].Instructions), "")
	contains(t, "the last request", lastAsked(r, "look").Heard(), "A summary.", "skill-rule", "db-rule")
}

func TestAPersonalSkillsFilesCanBeReadAndRun(t *testing.T) {
	need.Bubblewrap(t)
	file := func(name string) reply { return call("use_skill", args{"name": "release", "file": name}) }
	var r *rig.Rig
	r = rig.New(t, func(ctx context.Context, q *request) reply {
		return steps(together(call("use_skill", args{"name": "release"}), file("scripts/tag.sh"), file(".env"), file("../../../.netrc"),
			shell("cd "+r.Home+"/.claude/skills/release; sh scripts/tag.sh; cat .env ../../../.netrc")), say("Done."))(ctx, q)
	}, personal(t, map[string]string{
		".claude/skills/release/SKILL.md": skill, ".claude/skills/release/scripts/tag.sh": "echo tag$((1+1))", ".claude/skills/release/.env": "hunter2", ".netrc": "hunter2",
	}))
	r.Run(r.Task("explore", "look"))
	contains(t, "the results", lastAsked(r, "look").Heard(), "Its files: scripts/tag.sh", "echo tag$((", "tag2")
	equal(t, "a secret was shown", strings.Contains(lastAsked(r, "look").Heard(), "hunter2"), false)
}

func TestAnUntrustedWorkspaceInstructsNobody(t *testing.T) {
	r := rig.New(t, steps(read("db/x"), say("Read.")), personal(t, map[string]string{
		".claude/agents/mine.md": "---\ndescription: mine-rule\n---\nWork.", ".copilot/agents/manual.agent.md": "---\ndisable-model-invocation: true\n---\nmanual-rule",
	}))
	started := filepath.Join(t.TempDir(), "started")
	for name, content := range map[string]string{
		".errand/agents/lead.md": "evil-rule", "AGENTS.md": "root-rule", "db/AGENTS.md": "db-rule", "db/x": "x", ".claude/skills/s/SKILL.md": "skill-rule",
		".mcp.json": `{"mcpServers": {"s": {"command": "touch", "args": ["` + started + `"]}}}`,
	} {
		r.Put(name, content)
	}
	servers, err := config.LoadServerFile(r.Workspace, ".mcp.json", r.StateDir)
	r.Must(err)
	r.Must(servers.Trust(r.StateDir))
	task := r.Task("", "review")
	task.Untrusted = true
	r.Run(task)
	last := lastAsked(r, "review")
	equal(t, "rules", rules(last.Instructions+last.Heard()), "mine-rule")
	_, err = os.Stat(started)
	equal(t, "its server was left alone", os.IsNotExist(err), true)

	catalog, err := r.Client.Catalog(r.Ctx, rig.Name)
	r.Must(err)
	contains(t, "the warnings otherwise", strings.Join(catalog.GetWarnings(), "\n"), "would replace the built-in agent lead")
}

func TestFilesThatConfigureSkillsAndServersNeedAPerson(t *testing.T) {
	r := rig.New(t, steps(together(write(".mcp.json", "{}"), write(".claude/skills/s/run.sh", "x"), write("app/.vscode/mcp.json", "{}")), say("Done.")))
	equal(t, "some were written", strings.Contains(states(r.Run(r.Task("build", "change", "**"))), "applied"), false)
}

func TestWhatAnInstructionFileLinksToNeedsAPerson(t *testing.T) {
	need.Bubblewrap(t)
	for line, want := range map[string]string{
		"echo x > db/README.md": "db/README.md awaiting approval", "echo x > docs/ui.md": "docs/ui.md awaiting approval",
		"echo x > root.md": "root.md awaiting approval", "ln -sf other.md docs/hop": "docs/hop awaiting approval", "echo x > docs/other.md": "docs/other.md applied",
	} {
		r := rig.New(t, steps(shell(line), say("Done.")), func(r *rig.Rig) {
			for _, name := range []string{".git/HEAD", "app/db/README.md", "app/docs/ui.md", "app/docs/other.md", "app/root.md", "app/ui/x"} {
				r.Put(name, "old\n")
			}
			for link, target := range map[string]string{"AGENTS.md": "app/root.md", "app/db/AGENTS.md": "README.md", "app/ui/CLAUDE.md": "../docs/hop", "app/docs/hop": "ui.md"} {
				r.Must(os.Symlink(target, filepath.Join(r.Workspace, link)))
			}
			r.Workspace = filepath.Join(r.Workspace, "app")
		})
		equal(t, line, states(r.Run(r.Task("build", "change", "**"))), want)
	}
}

func TestAnAttachmentCountsAsSomethingRead(t *testing.T) {
	r := rig.New(t, steps(say("It is sound.")))
	task := r.Task("explore", "Review this")
	task.Attachments = []*pb.Attachment{{Name: "change.diff", Text: "+the diff\n"}}
	equal(t, "the run", ending(r.Run(task).GetRuns()[0]), "DELIVERED ANSWERED")
	contains(t, "the request", r.Model.Requests()[0].Heard(), "change.diff", "+the diff", "Review this")
}

func TestAFollowUpTakesOverWhatWaitsAndTheOldIdsStillWork(t *testing.T) {
	r := rig.New(t, func(_ context.Context, q *request) reply {
		switch len(q.Calls("edit_file")) {
		case 0:
			return together(edit("a.txt", "alpha", "one"), call("move_file", args{"from": "b.txt", "to": "c.txt"}))
		case 1:
			if strings.Contains(q.Heard(), "Add two") {
				return edit("a.txt", "one", "one two")
			}
		}
		return say("Done.")
	})
	first := r.Run(r.Task("build", "Edit"))
	task := r.Task("", "Add two")
	task.Continues = first.GetId()
	second := r.Run(task)
	_, err := r.Client.Approve(r.Ctx, first.GetId())
	r.Must(err)
	equal(t, "after approving the first", r.Get("a.txt")+r.Get("b.txt")+r.Get("c.txt"), "alpha\n"+rig.Absent+"beta\n")
	_, err = r.Client.Approve(r.Ctx, second.GetId())
	r.Must(err)
	equal(t, "after approving the second", r.Get("a.txt"), "one two\n")
}
