//go:build faults && linux

package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/errand/errand/proto/errand/v1"
)

// check wants every run delivered, every file right and written once, and no action, commit, push or write to a forge made twice.
func (w *workload) check(log []*pb.Event, faults []fault) {
	t, writes, lost := w.t, countWrites(log), 0
	byTask := map[string][]*pb.Event{}
	for _, event := range log {
		byTask[event.GetTask()] = append(byTask[event.GetTask()], event)
		for _, result := range event.GetToolsRan().GetResults() {
			if result.GetFailed() && result.GetName() != actionTool && !strings.Contains(result.GetOutput(), commandGone) {
				t.Errorf("%s of %s failed: %s", result.GetName(), event.GetTask(), result.GetOutput())
			}
		}
	}
	for number, report := range w.reports {
		dir, job, runs := folder(number), w.size.jobOf(number), 1
		if job == pullJob {
			w.checkPull(dir)
		}
		if report == nil {
			continue
		}
		untouched := file{content: original}
		want := map[string]file{"a.txt": untouched, "b.txt": untouched, leadFile: untouched}
		editedOnce := func(name string, edits int) { want[name] = file{edited(dir+"/"+name, edits), once} }
		switch job {
		case "":
			editedOnce("a.txt", editsPerFile)
			editedOnce("b.txt", editsPerFile)
			editedOnce(leadFile, 1)
			runs = 3
		case editJob:
			editedOnce("a.txt", editsPerFile)
		case commandJob:
			want["a.txt"], want["b.txt"], want["moved.txt"] = file{original + "ran\n", once}, file{"", once}, file{original, once}
		case actionJob:
			lost += w.checkAction(dir, report)
		case branchJob:
			if got := git(w.workspace(number), "log", "--format=%H", "--name-only", "main.."+dir, "--"); got != report.GetCommit()+"\n\nok\n" {
				t.Errorf("the branch of %s has %q", report.GetId(), got)
			}
		case conversationJob:
			want["a.txt"] = file{edited(dir+"/a.txt", editsPerFile), written{2, 2}}
		case backgroundJob:
			editedOnce("a.txt", 1)
			w.checkBackground(number, byTask[report.GetId()], faults)
		case commitsJob:
			w.checkCommits(number)
		case questionJob:
			want[leadFile] = file{answerFor(dir) + "\n" + original, once}
			w.checkQuestion(dir, byTask[report.GetId()])
		case uploadJob:
			editedOnce("a.txt", editsPerFile)
			want[ownFile] = untouched
		}
		if len(report.GetRuns()) != runs || !delivered(report) {
			t.Errorf("%s did not deliver: %v", dir, report)
		}
		for name, wanted := range want {
			content, _ := os.ReadFile(filepath.Join(w.ended, dir, name)) // an absent one is empty
			if got := (file{string(content), writes[dir+"/"+name]}); got != wanted {
				t.Errorf("%s/%s of %s is %+v, want %+v", dir, name, report.GetId(), got, wanted)
			}
		}
	}
	for _, workspace := range w.workspaces {
		if late := git(workspace, "status", "--porcelain"); late != "" {
			t.Errorf("written after their tasks had ended: %s", late)
		}
	}
	for _, repo := range w.repos {
		got := git(repo.GetUrl(), "reflog", "--format=%H", "errand/bump") + git(repo.GetUrl(), "show", "errand/bump:dep.txt") + git(repo.GetUrl(), "cat-file", "-t", "errand/bump:ok")
		if repo.GetState() != pb.RepoState_REPO_STATE_PUBLISHED || got != repo.GetCommit()+"\n"+original+"ran\nblob\n" {
			t.Errorf("%v has %q", repo, got)
		}
	}
	t.Logf("%d repositories; %d actions whose result was lost, and which say so", len(w.repos), lost)
}

func delivered(report *pb.Report) bool {
	return report.GetOutcome() == pb.Outcome_OUTCOME_DELIVERED &&
		!slices.ContainsFunc(report.GetRuns(), func(run *pb.Run) bool { return run.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED })
}

// file is what a path holds in the end, and how it came to.
type file struct {
	content string
	written
}

// written counts a path's writes in the log: as the gate meant them, and as it recorded them done.
type written struct{ intents, applications int }

var once = written{1, 1}

func countWrites(log []*pb.Event) map[string]written {
	writes := map[string]written{}
	for _, event := range log {
		for _, write := range event.GetIntent().GetWrites() {
			path := write.GetChange().GetPath()
			writes[path] = written{writes[path].intents + 1, writes[path].applications}
		}
		if proposal := event.GetProposal(); proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED {
			path := proposal.GetPath()
			writes[path] = written{writes[path].intents, writes[path].applications + 1}
		}
	}
	return writes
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
			prompts[event.GetRun()] = topic(kind.RunStarted.GetPrompt())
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
