package tasks

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

func TestListsFromAnIndexAreThoseFromTheLog(t *testing.T) {
	t.Parallel()
	r := rig.New(t, steps(edit("a.txt", "alpha", "A"), say("Done.")))
	age := func() { // far enough for the indexes to be stored
		for range 1000 {
			r.Must(r.Bus.Post(r.Ctx, bus.Inbox("task_other", "run_other"), new(pb.Event)))
		}
	}
	expect := func(runs int32, waiting ...*pb.Report) {
		t.Helper()
		stats, err := r.Client.Stats(r.Ctx, rig.Name)
		r.Must(err)
		unindexed, err := r.Client.StatsSince(r.Ctx, "", time.Unix(1, 0))
		r.Must(err)
		if stats.GetRows()[0].GetRuns() != runs || !proto.Equal(stats, unindexed) {
			t.Errorf("want %d runs in %v, as in %v", runs, stats, unindexed)
		}
		listed, err := r.Client.Proposals(r.Ctx, "")
		r.Must(err)
		equal(t, "waiting", len(listed.GetProposals()), len(waiting))
		for i, proposal := range listed.GetProposals() {
			equal(t, "its task", proposal.GetTask(), waiting[i].GetId())
		}
	}
	first, second := r.Run(r.Task("build", "one")), r.Run(r.Task("build", "two"))
	age()
	expect(2, first, second)
	r.Must(r.Bus.Indexed(r.Ctx, "proposals", func(index *pb.Index) (uint64, error) {
		equal(t, "the stored index", strings.Join(index.GetWaiting(), " "), first.GetId()+" "+second.GetId())
		return 0, nil
	}))

	third := r.Run(r.Task("build", "three"))
	_, err := r.Client.Reject(r.Ctx, "", first.GetId())
	r.Must(err)
	expect(3, second, third)
	age()
	expect(3, second, third)
	_, err = r.Client.Prune(r.Ctx, 0)
	r.Must(err)
	expect(2, second, third)
}

func TestADraftsEarlierVersionsGoWithTheTasksEnd(t *testing.T) {
	t.Parallel()
	version := func(n int) string { return fmt.Sprintf("v%d\n%s", n, strings.Repeat("a line of some length\n", 5000)) }
	r := rig.New(t, steps(edit("big.txt", "v0", "v1"), edit("big.txt", "v1", "v2"), edit("big.txt", "v2", "v0"), edit("big.txt", "v0", "v3"), say("Done.")))
	r.Put("big.txt", version(0))
	task := r.Run(r.Task("build", "count"))
	for n, kept := range []bool{true, false, false, true} {
		_, err := r.Bus.Blob(r.Ctx, task.GetId(), bus.Hash([]byte(version(n))))
		equal(t, fmt.Sprint("version ", n, " is gone"), errors.Is(err, bus.ErrDamaged), !kept)
	}
	_, err := r.Client.Approve(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "the file", r.Get("big.txt"), version(3))
	_, err = r.Client.Undo(r.Ctx, task.GetId())
	r.Must(err)
	equal(t, "the file again", r.Get("big.txt"), version(0))
}
