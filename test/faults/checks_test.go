//go:build faults && linux

package faults

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	pb "github.com/errand/errand/proto/errand/v1"
)

// check wants every run delivered, every file right and written once, and no action or push made twice.
func (w *workload) check(log []*pb.Event) {
	t, writes, lost := w.t, map[string][2]int{}, 0
	for _, event := range log {
		for _, write := range event.GetIntent().GetWrites() {
			path := write.GetChange().GetPath()
			writes[path] = [2]int{writes[path][0] + 1, writes[path][1]}
		}
		for _, result := range event.GetToolsRan().GetResults() {
			if result.GetFailed() && result.GetName() != actionTool {
				t.Errorf("%s of %s failed: %s", result.GetName(), event.GetTask(), result.GetOutput())
			}
		}
		if proposal := event.GetProposal(); proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED {
			writes[proposal.GetPath()] = [2]int{writes[proposal.GetPath()][0], writes[proposal.GetPath()][1] + 1}
		}
	}
	for number, report := range w.reports {
		if report == nil {
			continue
		}
		dir, runs := folder(number), 1
		want := map[string]string{"a.txt": original, "b.txt": original, leadFile: original}
		switch jobOf(number) {
		case "":
			want["a.txt"], want["b.txt"], want[leadFile], runs = edited(dir+"/a.txt", editsPerFile), edited(dir+"/b.txt", editsPerFile), edited(dir+"/"+leadFile, 1), 3
		case editJob:
			want["a.txt"] = edited(dir+"/a.txt", editsPerFile)
		case commandJob:
			want["a.txt"], want["b.txt"], want["moved.txt"] = original+"ran\n", "", original
		case actionJob:
			lost += w.checkAction(dir, report)
		case branchJob:
			if got := w.git(w.workspace(number), "log", "--format=%H", "--name-only", "main.."+dir, "--"); got != report.GetCommit()+"\n\nok\n" {
				t.Errorf("the branch of %s has %q", report.GetId(), got)
			}
		}
		if len(report.GetRuns()) != runs || report.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED ||
			slices.ContainsFunc(report.GetRuns(), func(run *pb.Run) bool { return run.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED }) {
			t.Errorf("%s did not deliver: %v", dir, report)
		}
		for file, wanted := range want {
			content, _ := os.ReadFile(filepath.Join(w.ended, dir, file)) // an absent one is empty
			once := [2]int{1, 1}
			if wanted == original && file != "moved.txt" {
				once = [2]int{}
			}
			if got := writes[dir+"/"+file]; string(content) != wanted || got != once {
				t.Errorf("%s/%s of %s holds %q, want %q; its intents and applications: %v", dir, file, report.GetId(), content, wanted, got)
			}
		}
	}
	for _, workspace := range w.workspaces {
		if late := w.git(workspace, "status", "--porcelain"); late != "" {
			t.Errorf("written after their tasks had ended: %s", late)
		}
	}
	for _, repo := range w.repos {
		got := w.git(repo.GetUrl(), "reflog", "--format=%H", "errand/bump") + w.git(repo.GetUrl(), "show", "errand/bump:dep.txt") + w.git(repo.GetUrl(), "cat-file", "-t", "errand/bump:ok")
		if repo.GetState() != pb.RepoState_REPO_STATE_PUBLISHED || got != repo.GetCommit()+"\n"+original+"ran\nblob\n" {
			t.Errorf("%v has %q", repo, got)
		}
	}
	t.Logf("%d repositories; %d actions whose result was lost, and which say so", len(w.repos), lost)
}

// checkAction returns 1 for an action that does not know whether it happened.
func (w *workload) checkAction(title string, report *pb.Report) (lost int) {
	filed, actions := w.tracker.count(title), report.GetProposals()
	switch {
	case len(actions) == 1 && actions[0].GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED && filed == 1:
	case len(actions) == 1 && actions[0].GetState() == pb.ProposalState_PROPOSAL_STATE_FAILED && filed <= 1:
		lost = 1
	default:
		w.t.Errorf("%s was filed %d times: %v", title, filed, report)
	}
	return lost
}

func checkFollower(t *testing.T, followed []uint64, log []*pb.Event) {
	for i, event := range log {
		if i >= len(followed) || followed[i] != event.GetSequence() {
			t.Errorf("at event %d the follower was given %v", event.GetSequence(), followed[min(i, len(followed)):min(i+3, len(followed))])
			return
		}
	}
}

// checkCalls counts the model calls whose reply is in no journal. A run may have one for
// each time that it changed hands or retried, and all together no more than the faults caught in flight.
func checkCalls(t *testing.T, calls []call, faults []fault, log []*pb.Event) {
	prompts, recorded, breaks := map[string]string{}, map[string]bool{}, map[string]int{}
	claims := map[string]int{}
	for _, event := range log {
		switch kind := event.GetKind().(type) {
		case *pb.Event_RunStarted:
			prompts[event.GetRun()] = kind.RunStarted.GetPrompt()
		case *pb.Event_Claimed:
			claims[event.GetRun()]++
		case *pb.Event_Retried:
			breaks[prompts[event.GetRun()]]++
		case *pb.Event_Replied:
			if recorded[kind.Replied.GetText()] {
				t.Errorf("%q is in the log twice", kind.Replied.GetText())
			}
			recorded[kind.Replied.GetText()] = true
		}
	}
	var repeated, caught, takeovers int
	for run, count := range claims {
		breaks[prompts[run]] += count - 1
		takeovers += count - 1
	}
	for number, asked := range calls {
		if slices.ContainsFunc(faults, asked.caughtBy) {
			caught++
		}
		if recorded[replyText(number)] {
			continue
		}
		repeated++
		breaks[asked.prompt]--
		if breaks[asked.prompt] < 0 {
			t.Errorf("%s repeated a call for %s that no takeover or retry explains", asked.caller, asked.prompt)
		}
	}
	if repeated > caught {
		t.Errorf("%d model calls were repeated, and only %d were in flight at a fault", repeated, caught)
	}
	t.Logf("%d model calls, %d in flight at a fault, %d repeated; %d takeovers", len(calls), caught, repeated, takeovers)
}

// margin is for a call's way to the model, and its reply's way to the journal.
const margin = 250 * time.Millisecond

// caughtBy reports whether the call was in flight when its caller, or a server, was struck.
func (c call) caughtBy(f fault) bool {
	return (f.victim.server || f.victim.name == c.caller) && c.began.Add(-margin).Before(f.at) && c.ended.Add(margin).After(f.at)
}
