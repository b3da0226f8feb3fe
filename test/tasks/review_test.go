package tasks

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func numbered(replacements ...string) string {
	var text strings.Builder
	for i := range 20 {
		fmt.Fprintf(&text, "line %d.\n", i)
	}
	return strings.NewReplacer(replacements...).Replace(text.String())
}

// siblings has two sub-agents edit one file before the lead decides on either.
func siblings(t *testing.T, left, right reply, allow ...string) (*rig.Rig, *pb.Report) {
	lead := acceptingLead(spawn("build", "left"), spawn("build", "right"))
	r := rig.New(t, cast{
		"left": steps(left, say("Done.")), "right": steps(right, say("Done.")),
		"lead": func(ctx context.Context, q *request) reply {
			if q.Step() > 0 && strings.Count(q.Heard(), "Sub-agent run_") < 2 {
				return call("wait_agents", args{})
			}
			return lead(ctx, q)
		},
	}.play)
	r.Put("f.txt", numbered())
	return r, r.Run(r.Task("", "lead", allow...))
}

func TestSiblingsEditsMergeIntoAProposalThatIsReviewedAgain(t *testing.T) {
	both := numbered("line 1.", "left", "line 18.", "right")
	r, task := siblings(t, edit("f.txt", "line 1.", "left"), edit("f.txt", "line 18.", "right"), "**")
	equal(t, "the file", r.Get("f.txt"), both)
	equal(t, "proposals", states(task), "f.txt applied, f.txt applied, f.txt superseded")
	equal(t, "accepts", len(lastAsked(r, "lead").Calls("accept_proposal")), 3)

	r, task = siblings(t, edit("f.txt", "line 1.", "left"), edit("f.txt", "line 18.", "right"))
	equal(t, "proposals with no allow-list", states(task), "f.txt awaiting approval, f.txt superseded, f.txt superseded")
	_, err := r.Client.Approve(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "the file after one approval", r.Get("f.txt"), both)
}

func TestSiblingsThatClashLoseNothingAndTheLeadIsToldWhere(t *testing.T) {
	r, task := siblings(t, edit("f.txt", "line 5.", "left"), edit("f.txt", "line 5.", "right"), "**")
	equal(t, "proposals", states(task), "f.txt applied, f.txt conflict")
	contains(t, "what the lead heard", lastAsked(r, "lead").Heard(), inState(task, conflict).GetReason(), "line 6")
	patches, err := r.Client.Patches(r.Ctx, inState(task, conflict).GetId())
	r.Must(err)
	contains(t, "the file and the diff", r.Get("f.txt")+string(patches.GetPatches()[0].GetDiff()), "left", "right")
}

func twoFiles(t *testing.T, allow ...string) (*rig.Rig, *pb.Report) {
	r := rig.New(t, steps(edit("a.txt", "alpha", "A"), edit("z/f.txt", "line 1.", "agent"), say("Done.")))
	r.Put("z/f.txt", numbered())
	return r, r.Run(r.Task("build", "change", allow...))
}

func refused(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !errors.Is(err, client.ErrRefused) {
		t.Fatalf("got %v, want a refusal", err)
	}
	contains(t, "the refusal", err.Error(), parts...)
}

func TestAUsersEditTurnsAnApprovalIntoAMergeAndWritesNothing(t *testing.T) {
	r, task := twoFiles(t)
	r.Put("z/f.txt", numbered("line 18.", "user"))
	_, err := r.Client.Approve(r.Ctx, task.GetRuns()[0].GetId())
	refused(t, err, "z/f.txt", "review the merge")
	equal(t, "files", r.Get("a.txt")+r.Get("z/f.txt"), "alpha\n"+numbered("line 18.", "user"))
	_, err = r.Client.Approve(r.Ctx, task.GetRuns()[0].GetId())
	r.Must(err)
	equal(t, "files", r.Get("a.txt")+r.Get("z/f.txt"), "A\n"+numbered("line 1.", "agent", "line 18.", "user"))
}

func TestAConflictBlocksItsRunUntilItIsMendedOrRejected(t *testing.T) {
	r, task := twoFiles(t)
	r.Put("z/f.txt", numbered("line 1.", "user"))
	for range 2 {
		_, err := r.Client.Approve(r.Ctx, task.GetId())
		refused(t, err, "z/f.txt")
		equal(t, "a.txt", r.Get("a.txt"), "alpha\n")
	}
	r.Put("z/f.txt", numbered())
	_, err := r.Client.Approve(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "z/f.txt", r.Get("z/f.txt"), numbered("line 1.", "agent"))
}

func TestAFileThatGainedAPrivateKeyIsNotMergedIntoTheStore(t *testing.T) {
	r, task := twoFiles(t)
	secret := numbered("line 4.", "-----BEGIN PRIVATE"+" KEY-----\nhunter2")
	r.Put("z/f.txt", secret)
	_, err := r.Client.Approve(r.Ctx, task.GetId())
	refused(t, err, "private key")
	_, err = r.Bus.Blob(r.Ctx, task.GetId(), bus.Hash([]byte(secret)))
	equal(t, "the store lacks the file", errors.Is(err, bus.ErrDamaged), true)
}

func TestAnApprovalWritesNothingButWhatItNames(t *testing.T) {
	r := rig.New(t, cast{
		"left":  steps(edit("f.txt", "line 1.", "left"), edit("a.txt", "alpha", "A"), say("Done.")),
		"right": steps(edit("f.txt", "line 18.", "right"), say("Done.")),
		"lead": func(ctx context.Context, q *request) reply {
			if q.Step() == 0 {
				return together(spawn("build", "left"), spawn("build", "right"))
			} else if strings.Count(q.Heard(), "Sub-agent run_") == 2 {
				<-ctx.Done() // the test decides in its place
			}
			return call("wait_agents", args{})
		},
	}.play)
	r.Put("f.txt", numbered())
	r.Put(".errand/config.toml", "[checks.test]\ncommand = ['true']\nrequired = true\n")
	own, err := config.LoadWorkspace(r.Workspace, r.StateDir)
	r.Must(err)
	r.Must(own.Trust(r.StateDir))
	task := r.Until(r.Submit(r.Task("", "lead", "**")), func(task *pb.Report) bool { return len(task.GetProposals()) == 3 })
	proposing := map[string]string{}
	for _, proposal := range task.GetProposals() {
		proposing[proposal.GetHash()] = proposal.GetId()
	}
	left, right := numbered("line 1.", "left"), numbered("line 18.", "right")

	_, err = r.Client.Accept(r.Ctx, proposing[bus.Hash([]byte(left))]) // held, to be checked with a.txt
	r.Must(err)
	r.Put(".errand/config.toml", "") // and now it is held for nothing
	_, err = r.Client.Approve(r.Ctx, proposing[bus.Hash([]byte(right))])
	r.Must(err)
	equal(t, "the file", r.Get("f.txt"), right)
	equal(t, "proposals", states(show(r, task.GetId())), "a.txt proposed, f.txt applied, f.txt proposed")
}

func TestAFileThatBecameALinkIsNotWrittenThrough(t *testing.T) {
	r, task := twoFiles(t)
	r.Must(os.Rename(filepath.Join(r.Workspace, "z"), filepath.Join(r.Workspace, "elsewhere")))
	r.Must(os.Symlink("elsewhere", filepath.Join(r.Workspace, "z")))
	_, err := r.Client.Approve(r.Ctx, task.GetId())
	refused(t, err, "link")
	equal(t, "files", r.Get("a.txt")+r.Get("elsewhere/f.txt"), "alpha\n"+numbered())
}

func TestAWriteThatFailsTakesTheOthersBack(t *testing.T) {
	r := rig.New(t, steps(edit("a.txt", "alpha", "A"), write("z/new.txt", "new\n"), say("Done.")))
	task := r.Run(r.Task("build", "change"))
	r.Put("z", "a file where the folder would go\n")
	_, err := r.Client.Approve(r.Ctx, task.GetId())
	refused(t, err, "nothing was written")
	equal(t, "a.txt", r.Get("a.txt"), "alpha\n")
	equal(t, "applied", inState(show(r, task.GetId()), applied), nil)
}

func TestTakingBackAfterACrashLeavesNoHalfWrittenFile(t *testing.T) {
	r := rig.Idle(t, steps(edit("a.txt", "alpha", "A"), say("Done.")), t.TempDir())
	id, err := immortal(r).Submit(r.Ctx, r.Task("build", "change"))
	r.Must(err)
	r.Wait(id)
	approver := launch(r, true, func(frame []byte) bool { return bytes.Contains(frame, []byte(".intent ")) })
	_, _ = approver.Approve(r.Ctx, id) // it dies on the way
	approver.bury()
	for last := (*pb.Event)(nil); last.GetIntent() == nil; {
		last, err = r.Bus.Last(r.Ctx, bus.Intents(rig.Name))
		r.Must(err)
	}
	name := sha256.Sum256([]byte("a.txt"))
	halfWritten := fmt.Sprintf(".errand-%x.tmp", name[:8])
	r.Put(halfWritten, "A")
	r.Put("a.txt", "user\n")
	immortal(r)
	equal(t, "files", r.Get("a.txt")+r.Get(halfWritten), "user\n"+rig.Absent)
}

func TestABrokenWorkspaceFileStopsWritesButLosesNoDraft(t *testing.T) {
	held := newLatch()
	r := rig.New(t, held.at(1, steps(edit("a.txt", "alpha", "A"), say("Done."))))
	id := r.Submit(r.Task("build", "change", "**"))
	held.wait(r)
	r.Put(".errand/config.toml", "deny = [\n")
	held.open()
	equal(t, "proposals", states(r.Wait(id)), "a.txt awaiting approval")
	_, err := r.Client.Approve(r.Ctx, id)
	refused(t, err, "config.toml")
	r.Put(".errand/config.toml", "deny = []\n")
	_, err = r.Client.Approve(r.Ctx, id)
	r.Must(err)
	equal(t, "the file", r.Get("a.txt"), "A\n")
}

func TestUndoKeepsLaterEditsOrRefusesWhole(t *testing.T) {
	r, task := twoFiles(t, "**")
	r.Put("z/f.txt", numbered("line 1.", "agent, improved"))
	_, err := r.Client.Undo(r.Ctx, task.GetId())
	refused(t, err, "z/f.txt")
	equal(t, "a.txt", r.Get("a.txt"), "A\n")

	r.Put("z/f.txt", numbered("line 1.", "agent", "line 18.", "user"))
	_, err = r.Client.Undo(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "files", r.Get("a.txt")+r.Get("z/f.txt"), "alpha\n"+numbered("line 18.", "user"))
	equal(t, "proposals", states(show(r, task.GetId())), "a.txt undone, z/f.txt undone")
}

func TestUndoRestoresADeletedFileWithItsModeAndRemovesACreatedOne(t *testing.T) {
	r := rig.New(t, steps(read("a.txt"), call("delete_file", args{"file_path": "a.txt"}), write("new/n.txt", "n\n"), say("Done.")))
	r.Must(os.Chmod(filepath.Join(r.Workspace, "a.txt"), 0o777)) // which any umask would narrow
	task := r.Run(r.Task("build", "change", "**"))
	equal(t, "a.txt", r.Get("a.txt"), rig.Absent)
	_, err := r.Client.Undo(r.Ctx, task.GetId())
	r.Must(err)
	info, err := os.Stat(filepath.Join(r.Workspace, "a.txt"))
	r.Must(err)
	equal(t, "mode", info.Mode().Perm(), 0o777)
	equal(t, "files", r.Get("a.txt")+r.Get("new"), "alpha\n"+rig.Absent)
}

func TestALoneRunWhoseEditsCannotBeProposedIsNoSuccess(t *testing.T) {
	r := rig.New(t, steps(edit("a.txt", "alpha", "A"), say("Done.")))
	r.Must(os.RemoveAll(filepath.Join(r.StateDir, "locks")))
	task := r.Run(r.Task("build", "change", "**"))
	equal(t, "a.txt", r.Get("a.txt"), "alpha\n")
	equal(t, "outcome", task.GetOutcome(), pb.Outcome_OUTCOME_FAILED)
	contains(t, "error", task.GetError(), "could not be proposed", "lock the workspace")
}
