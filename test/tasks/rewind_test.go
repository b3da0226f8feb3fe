package tasks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

// obeying runs the command that is the latest message.
func obeying(_ context.Context, r *request) reply {
	last := r.Messages[len(r.Messages)-1]
	if _, command, asked := strings.Cut(last.Text, "run: "); asked && last.Role == "user" {
		return shell(command)
	}
	return say("Done.")
}

func turn(r *rig.Rig, after, command string, allow ...string) string {
	task := r.Task("build", "run: "+command, allow...)
	task.Continues = after
	return r.Run(task).GetId()
}

func TestARewindTakesBackCommitsOfSeveralTurnsOrNothing(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, obeying, inRepository)
	var turns []string
	last := ""
	for _, command := range []string{"echo 1 > a.txt; git commit -qam One", "echo 2 > a.txt; git commit -qam Two", "git switch -qc side; git rm -q b.txt; git commit -qm Three"} {
		last = turn(r, last, command)
		approve(r, last)
		turns = append(turns, last)
	}
	state := func() string {
		return r.Git(r.Workspace, "status", "-sb") + "; " + subjects(r, r.Workspace) + "; " + r.Get("a.txt") + r.Get("b.txt")
	}

	r.Put("a.txt", "mine\n")
	before := state()
	if _, err := r.Client.Rewind(r.Ctx, turns[1]); !errors.Is(err, client.ErrRefused) || state() != before || show(r, last).GetRewound() {
		t.Fatalf("a rewind over a clash gave %v, and left %s", err, state())
	}
	r.Put("a.txt", "2\n")
	_, err := r.Client.Rewind(r.Ctx, turns[1])
	r.Must(err)
	equal(t, "after the rewind", state(), "## main; One, A person's commit; 1\nbeta\n")
	equal(t, "rewound turns", fmt.Sprint(show(r, turns[0]).GetRewound(), show(r, turns[1]).GetRewound(), show(r, last).GetRewound()), "false true true")
}

func TestWhatARewoundTurnTookOverWaitsAgain(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, obeying)
	first := turn(r, "", "echo 1 > a.txt")
	second := turn(r, first, "echo 2 >> a.txt")
	_, err := r.Client.Rewind(r.Ctx, second)
	r.Must(err)
	approve(r, first)
	equal(t, "the file", r.Get("a.txt"), "1\n")
}

func TestARewindIsFinishedAfterACrash(t *testing.T) {
	need.Bubblewrap(t)
	for _, fatal := range []string{".intent ", ".proposal.", ".rewind "} {
		r := rig.Idle(t, obeying, t.TempDir())
		direct := r.Client
		r.Client = immortal(r).Client
		first := turn(r, "", "echo 1 > a.txt", "**")
		second := turn(r, first, "echo 2 > b.txt", "**")
		dying := launch(r, true, func(frame []byte) bool { return bytes.Contains(frame, []byte(fatal)) })
		_, _ = dying.Rewind(r.Ctx, first) // it dies on the way
		dying.bury()
		_, err := r.Client.Rewind(r.Ctx, first)
		r.Must(err)
		r.Client = direct
		equal(t, fatal, fmt.Sprint(r.Get("a.txt"), r.Get("b.txt"), show(r, first).GetRewound() && show(r, second).GetRewound()), "alpha\nbeta\ntrue")
	}
}

func TestAPersonsCommandCallsNoModelAndIsHeardLater(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, steps(say("Seen.")))
	task := r.Task("", "!echo")
	task.Command = "echo $((6*7)) | tee a.txt"
	ran := r.Run(task)
	equal(t, "model calls and proposals", fmt.Sprint(len(r.Model.Requests()), " ", states(ran), " ", ran.GetOutcome()), "0 a.txt awaiting approval OUTCOME_DELIVERED")
	next := r.Task("", "And?")
	next.Continues = ran.GetId()
	r.Run(next)
	contains(t, "the history", r.Model.Requests()[0].Heard(), "42")
}
