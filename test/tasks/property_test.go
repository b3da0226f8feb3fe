package tasks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func snapshot(r *rig.Rig) map[string]string {
	files := map[string]string{}
	r.Must(fs.WalkDir(os.DirFS(r.Workspace), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = r.Get(path)
		}
		return err
	}))
	return files
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// improviser plays whatever script it was last given for a prompt.
type improviser struct{ scripts sync.Map }

func (i *improviser) play(ctx context.Context, q *request) reply {
	script, _ := i.scripts.Load(q.Prompt())
	return script.(scripted.Script)(ctx, q)
}

func TestNoToolCallChangesTheWorkspaceAndAnApprovedFileIsTheDraft(t *testing.T) {
	var model improviser
	r := rig.New(t, model.play)
	random := rand.New(rand.NewPCG(1, 2))
	paths := []string{"a.txt", "./b.txt", "crlf.txt", "latin.txt", "new/n.txt", "a.txt/x", "../out.txt", ".git/config", ".env", "new"}
	pieces := []string{"a", "alpha", "\n", "x\ny", "\r\n", "\t", " ", "é", "", "caf"}
	var approved int
	for round := range 40 {
		for path, content := range map[string]string{"a.txt": "alpha\n", "b.txt": "beta", "crlf.txt": "\ufeffx\r\ny\r\n", "latin.txt": "caf\xe9\n\ta\n"} {
			r.Put(path, content)
		}
		var replies []reply
		for range 12 {
			path, text := pick(random, paths...), pick(random, pieces...)+pick(random, pieces...)
			replies = append(replies, together(pick(random, read(path), say("")), pick(random,
				edit(path, pick(random, pieces...), text), write(path, text), call("delete_file", args{"file_path": path}),
				call("grep", args{"pattern": text}), call("edit_file", args{"path": path, "old_string": "a", "new_string": text, "replace_all": true}),
			)))
		}
		prompt := fmt.Sprint("round ", round)
		model.scripts.Store(prompt, steps(append(replies, say("Done."))...))
		want := snapshot(r)
		task := r.Run(r.Task("build", prompt))
		if got := snapshot(r); !maps.Equal(got, want) {
			t.Fatalf("%s: tool calls changed the workspace from %q to %q", prompt, want, got)
		}
		if len(task.GetProposals()) == 0 {
			continue
		}
		// The draft is read from the run's own journal, not from the proposals.
		r.Must(r.Client.Events(r.Ctx, client.EventQuery{Task: task.GetId()}, func(event *pb.Event) error {
			for _, result := range event.GetToolsRan().GetResults() {
				for _, change := range result.GetChanges() {
					if change.GetHash() == "" {
						delete(want, change.GetPath())
						continue
					}
					content, err := r.Bus.Blob(r.Ctx, task.GetId(), change.GetHash())
					r.Must(err)
					want[change.GetPath()] = string(content)
				}
			}
			return nil
		}))
		_, err := r.Client.Approve(r.Ctx, task.GetId())
		r.Must(err)
		if got := snapshot(r); !maps.Equal(got, want) {
			t.Fatalf("%s: the workspace is %q, and the draft was %q", prompt, got, want)
		}
		approved += len(task.GetProposals())
		r.Must(os.RemoveAll(r.Workspace + "/new"))
	}
	if approved < 40 {
		t.Errorf("only %d files were approved, so the property was hardly tried", approved)
	}
}

// The user adds lines with marks of their own. Agents add, change and remove other lines.
func TestNoByteOfTheUsersIsLostAndNothingUnreviewedIsWritten(t *testing.T) {
	var model improviser
	r := rig.New(t, model.play)
	random := rand.New(rand.NewPCG(3, 4))
	paths := []string{"f.txt", "g.txt"}
	var tasks, typed []string
	seen := map[string]int{}
	for _, path := range paths {
		r.Put(path, numbered()+numbered("line", "more"))
	}
	for turn := range 300 {
		before := snapshot(r)
		var changed *pb.ProposalList
		var shown []*pb.Proposal
		var err error
		action := pick(random, "type", "draft", "draft", "approve", "approve", "approve", "undo", "reject")
		switch {
		case action == "type":
			path, mark := pick(random, paths...), fmt.Sprintf("user %d.\n", turn)
			lines := strings.SplitAfter(before[path], "\n")
			r.Put(path, strings.Join(slices.Insert(lines, random.IntN(len(lines)), mark), ""))
			typed = append(typed, mark)
			continue
		case action == "draft" || len(tasks) == 0:
			var edits []reply
			for _, path := range paths[:1+random.IntN(2)] {
				line := pick(random, slices.DeleteFunc(slices.Collect(strings.Lines(before[path])), func(line string) bool { return strings.HasPrefix(line, "user") })...)
				mark := fmt.Sprintf("agent %d.\n", turn)
				edits = append(edits, edit(path, line, pick(random, mark, line+mark, "")))
			}
			model.scripts.Store(fmt.Sprint(turn), steps(together(edits...), say("Done.")))
			tasks = append(tasks, r.Run(r.Task("build", fmt.Sprint(turn))).GetId())
		default:
			task := show(r, pick(random, tasks[max(0, len(tasks)-5):]...))
			id := task.GetId()
			shown = task.GetProposals()
			if len(shown) > 0 && random.IntN(2) == 0 {
				id = pick(random, shown...).GetId()
			}
			switch action {
			case "approve":
				changed, err = r.Client.Approve(r.Ctx, id)
			case "undo":
				changed, err = r.Client.Undo(r.Ctx, id)
			default:
				changed, err = r.Client.Reject(r.Ctx, "", id)
			}
		}
		if err != nil && !errors.Is(err, client.ErrRefused) {
			t.Fatal(err)
		}
		for _, proposal := range changed.GetProposals() {
			seen[report.State(proposal.GetState())]++
		}
		after := snapshot(r)
		for _, mark := range typed {
			if strings.Count(after["f.txt"]+after["g.txt"], mark) != 1 {
				t.Fatalf("turn %d: %s lost or repeated %q", turn, action, mark)
			}
		}
		for _, path := range paths {
			// An approval may take a file only from the base of a diff that was on show to its result.
			reviewed := slices.ContainsFunc(shown, func(p *pb.Proposal) bool {
				return p.GetPath() == path && p.GetBase() == bus.Hash([]byte(before[path])) && p.GetHash() == bus.Hash([]byte(after[path]))
			})
			restored := !slices.ContainsFunc(slices.Collect(strings.Lines(after[path])), func(line string) bool {
				return !strings.Contains(before[path], line) && !wasRemovedBy(r, changed, line)
			})
			justified := err == nil && (action == "approve" && reviewed || action == "undo" && restored)
			if after[path] != before[path] && !justified {
				t.Fatalf("turn %d: %s (%v) changed %s\nfrom %q\nto %q", turn, action, err, path, before[path], after[path])
			}
		}
	}
	for _, state := range []string{"applied", "undone", "superseded", "conflict", "rejected"} {
		if seen[state] == 0 {
			t.Errorf("no proposal was ever %s, so the property was hardly tried: %v", state, seen)
		}
	}
}

func wasRemovedBy(r *rig.Rig, proposals *pb.ProposalList, line string) bool {
	return slices.ContainsFunc(proposals.GetProposals(), func(proposal *pb.Proposal) bool {
		patches, err := r.Client.Patches(r.Ctx, proposal.GetId())
		r.Must(err)
		return strings.Contains(string(patches.GetPatches()[0].GetDiff()), "\n-"+line)
	})
}
