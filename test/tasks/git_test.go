package tasks

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

// inRepository makes the workspace a repository with one commit, and a person's name.
func inRepository(r *rig.Rig) {
	r.Commit(r.Workspace)
	r.Git(r.Workspace, "config", "user.name", "Test")
	r.Git(r.Workspace, "config", "user.email", "test@example.com")
}

func subjects(r *rig.Rig, dir string) string {
	return strings.ReplaceAll(r.Git(dir, "log", "--format=%s"), "\n", ", ")
}

func approve(r *rig.Rig, id string) {
	_, err := r.Client.Approve(r.Ctx, id)
	r.Must(err)
}

func TestCommitsPassAHookAndAreRebasedOverAConflict(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, steps(
		shell("git switch -qc fix; echo TODO > a.txt; git commit -qam One"),
		shell("echo mine > a.txt; git commit -qam One; echo B > b.txt; git commit -qam Two"),
		shell("git rebase upstream"),
		shell("echo both > a.txt; git add a.txt; git rebase --continue"),
		say("Done.")), inRepository)
	r.Git(r.Workspace, "switch", "-qc", "upstream")
	r.Commit(r.Workspace, "a.txt", "theirs\n")
	r.Git(r.Workspace, "switch", "-q", "main")
	r.Must(os.WriteFile(filepath.Join(r.Workspace, ".git/hooks/pre-commit"), []byte("#!/bin/sh\n! grep TODO a.txt || { echo the hook objects; exit 1; }\n"), 0o755))
	r.Put("staged.txt", "the person's\n")

	task := r.Run(r.Task("build", "change", "**"))
	results := lastAsked(r, "change").Results()
	contains(t, "the first commit", results[0], "the hook objects")
	contains(t, "the rebase", results[2], "CONFLICT")
	equal(t, "before approval", r.Git(r.Workspace, "branch", "--list", "fix")+r.Get("a.txt"), "alpha\n")

	r.Git(r.Workspace, "add", "staged.txt")
	approve(r, task.GetId())
	equal(t, "the history", subjects(r, r.Workspace), "Two, One, A person's commit, A person's commit")
	equal(t, "the status", r.Git(r.Workspace, "status", "-sb")+"\n"+r.Get("a.txt"), "## fix\nA  staged.txt\nboth\n")
	_, err := r.Client.Undo(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "after the undo", r.Git(r.Workspace, "status", "-sb")+"\n"+r.Get("a.txt"), "## main\nA  staged.txt\nalpha\n")
}

func TestAStashThatIsLeftRevertsNothing(t *testing.T) {
	need.Bubblewrap(t)
	for _, line := range []string{"git stash && false && git stash pop", "git stash -u; git pack-refs --all"} {
		r := rig.New(t, steps(edit("b.txt", "beta", "B"), shell(line), say("Done.")), inRepository)
		r.Put("a.txt", "uncommitted\n")
		r.Put("notes", "untracked\n")
		r.Run(r.Task("build", "change", "**"))
		equal(t, line, r.Get("a.txt")+r.Get("notes")+r.Get("b.txt"), "uncommitted\nuntracked\nB\n")
	}
}

func TestARefUpdateIsFinishedOrTakenBackFromEveryPointOfACrash(t *testing.T) {
	need.Bubblewrap(t)
	// Each is one of the gate's steps, in its order.
	points := []func(r *rig.Rig, commit string){
		func(r *rig.Rig, _ string) { r.Put("a.txt", "A\n") },
		func(r *rig.Rig, commit string) { r.Git(r.Workspace, "update-ref", "refs/heads/fix", commit) },
		func(r *rig.Rig, _ string) { r.Git(r.Workspace, "symbolic-ref", "HEAD", "refs/heads/fix") },
		func(r *rig.Rig, _ string) { r.Git(r.Workspace, "add", "a.txt") },
	}
	for reached := range len(points) + 1 {
		for rejected, want := range map[bool]string{false: "## fix, A\n, * fix\n  main", true: "## main, alpha\n, * main"} {
			r := rig.Idle(t, steps(shell("git switch -qc fix; echo A > a.txt; git commit -qam Fix"), say("Done.")), t.TempDir())
			inRepository(r)
			survivor := immortal(r)
			id, err := survivor.Submit(r.Ctx, r.Task("build", "change"))
			r.Must(err)
			commit := r.Wait(id).GetProposals()[0].GetGit().GetTo()

			approver := launch(r, true, func(frame []byte) bool { return bytes.Contains(frame, []byte(".intent ")) })
			_, _ = approver.Approve(r.Ctx, id) // it dies once its intent is stored
			approver.bury()
			for recorded := false; !recorded; {
				last, err := r.Bus.Last(r.Ctx, bus.Intents(rig.Name))
				r.Must(err)
				recorded = last.GetIntent() != nil
			}
			for _, step := range points[:reached] {
				step(r, commit)
			}
			if rejected {
				_, err = survivor.Reject(r.Ctx, "", id)
			} else {
				_, err = survivor.Approve(r.Ctx, id)
			}
			r.Must(err)
			if got := r.Git(r.Workspace, "status", "-sb") + ", " + r.Get("a.txt") + ", " + r.Git(r.Workspace, "branch"); got != want {
				t.Errorf("after %d steps: got %q, want %q", reached, got, want)
			}
		}
	}
}

func TestTheGateSignsWhereThePersonsSettingsAsk(t *testing.T) {
	need.Bubblewrap(t)
	key := filepath.Join(t.TempDir(), "key")
	r := rig.New(t, steps(shell("echo A > a.txt; git commit -qam One; echo B > b.txt; git commit -qam Two"), say("Done.")), inRepository)
	r.Must(exec.Command(need.Program(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key).Run())
	for name, value := range map[string]string{"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": key} {
		r.Git(r.Workspace, "config", name, value)
	}
	approve(r, r.Run(r.Task("build", "change")).GetId())
	for _, commit := range []string{"HEAD", "HEAD~"} {
		contains(t, commit, r.Git(r.Workspace, "cat-file", "commit", commit), "BEGIN SSH SIGNATURE")
	}
	equal(t, "the history", subjects(r, r.Workspace)+r.Git(r.Workspace, "status", "-s"), "Two, One, A person's commit")
}

func TestACommitInALinkedWorktreeAndInASubmodule(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.Idle(t, steps(shell("cd lib; git switch -qc fix; echo new > x; git -c user.name=T -c user.email=t@example.com commit -qam Inner; cd ..; echo A > a.txt; git commit -qm Outer a.txt"), say("Done.")), t.TempDir())
	inRepository(r)
	main, withFiles := r.Workspace, []string{"-c", "protocol.file.allow=always", "submodule", "-q"}
	r.Git(main, append(withFiles, "add", r.Remote("lib", "x", "old\n"), "lib")...)
	r.Commit(main)
	r.Workspace = filepath.Join(t.TempDir(), "linked")
	r.Git(main, "worktree", "add", "-qb", "side", r.Workspace)
	r.Git(r.Workspace, append(withFiles, "update", "--init")...)
	r.Start(r.Roles(r.Bus))

	approve(r, r.Run(r.Task("build", "change")).GetId())
	equal(t, "the worktree", subjects(r, r.Workspace), "Outer, A person's commit, A person's commit")
	equal(t, "the submodule", subjects(r, filepath.Join(r.Workspace, "lib"))+"; "+r.Get("lib/x"), "Inner, A person's commit; new\n")
	equal(t, "the main worktree", subjects(r, main), "A person's commit, A person's commit")
}
