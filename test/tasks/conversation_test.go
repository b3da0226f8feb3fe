package tasks

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/test/rig"

	pb "github.com/errand/errand/proto/errand/v1"
)

func storedBytes(r *rig.Rig) (size uint64) {
	for _, name := range bus.Streams() {
		stream, err := jetStream(r).Stream(r.Ctx, name)
		r.Must(err)
		size += stream.CachedInfo().State.Bytes
	}
	return size
}

func TestAConversationIsStoredOnce(t *testing.T) {
	t.Parallel()
	waiting := strings.Repeat("a waiting line\n", 20_000)
	r := rig.New(t, func(_ context.Context, q *request) reply {
		if q.Step() == 0 {
			return write("big.txt", waiting)
		}
		return say(strings.Repeat("An answer. ", 200))
	})
	first := r.Task("", "Look.")
	first.Attachments = []*pb.Attachment{{Name: "shot.png", ImageFile: blankImage(600)}}
	turn := followUp(r, r.Run(first), "And?")
	var growth []uint64
	for range 30 {
		before := storedBytes(r)
		turn = followUp(r, turn, "And?")
		growth = append(growth, storedBytes(r)-before)
	}
	if early, late := growth[0], growth[len(growth)-1]; late > early+early/10 || early > uint64(len(waiting))/5 {
		t.Errorf("an early turn stored %d bytes, and a late one %d", early, late)
	}
	equal(t, "answers in the last request", strings.Count(string(lastRequest(r).Body), `"An answer.`), 31)
	contains(t, "the last request", string(lastRequest(r).Body), "data:image/png")
	_, err := r.Client.Approve(r.Ctx, turn.GetId())
	r.Must(err)
	equal(t, "the file that waited throughout", r.Get("big.txt") == waiting, true)
}

func TestAConversationIsPrunedWholeByItsLastUse(t *testing.T) {
	r := rig.New(t, steps(say("Noted.")))
	first, alone := r.Run(r.Task("", "Remember pelican.")), r.Run(r.Task("", "Other."))
	second := followUp(r, first, "And?")
	pruned, err := r.Client.Prune(r.Ctx, time.Since(second.GetStartedAt().AsTime()))
	r.Must(err)
	if strings.Contains(fmt.Sprint(pruned.GetTasks()), first.GetId()) != strings.Contains(fmt.Sprint(pruned.GetTasks()), second.GetId()) {
		t.Fatalf("a part of the conversation was pruned: %v", pruned)
	}
	contains(t, "what was pruned", fmt.Sprint(pruned.GetTasks()), alone.GetId())
}

func TestTheModelHearsOfEveryTurnThatWasUndone(t *testing.T) {
	r := rig.New(t, replying(edit("a.txt", "alpha", "A"), say("Done."), edit("b.txt", "beta", "B"), say("Done.")))
	first := r.Run(r.Task("", "One.", "**"))
	second := followUp(r, first, "Two.", "**")
	for _, turn := range []*pb.Report{second, first} {
		_, err := r.Client.Undo(r.Ctx, turn.GetId())
		r.Must(err)
	}
	followUp(r, followUp(r, second, "Three."), "Four.")
	equal(t, "mentions of the first undo", strings.Count(lastRequest(r).Heard(), "a.txt: undone"), 1)
	equal(t, "mentions of the second", strings.Count(lastRequest(r).Heard(), "b.txt: undone"), 1)
}
