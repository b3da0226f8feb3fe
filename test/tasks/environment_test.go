package tasks

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

func background(command string) reply {
	return call("shell", args{"command": command, "background": true})
}

func TestAPersonPreviewsTheDraftThroughItsServer(t *testing.T) {
	need.Bubblewrap(t)
	need.Program(t, "python3")
	r := rig.New(t, steps(
		background("python3 -u -m http.server 8123 --bind 127.0.0.1"),
		shell("until (: > /dev/tcp/127.0.0.1/8123) 2>/dev/null; do :; done"),
		edit("a.txt", "alpha", "the draft"),
		say("Done.")))
	task := r.Run(r.Task("", "change"))
	address, err := r.Client.Forward(r.Ctx, task.GetId(), 8123)
	r.Must(err)
	response, err := http.Get("http://" + address + "/a.txt")
	r.Must(err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	r.Must(err)
	equal(t, "the preview and the folder", string(page)+r.Get("a.txt"), "the draft\nalpha\n")

	running, err := r.Client.Background(r.Ctx, rig.Name)
	r.Must(err)
	equal(t, "background commands after the task", len(running), 1)
	r.Must(r.Client.Stop(r.Ctx, running[0].GetId()))
	for len(running) > 0 {
		running, err = r.Client.Background(r.Ctx, rig.Name)
		r.Must(err)
	}
}

func TestBackgroundCommandsPastTheLimitAreRefused(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, steps(background("echo one; tail -f /dev/null"), background("echo two; tail -f /dev/null"), say("Done.")),
		func(r *rig.Rig) { r.Config.Shell.MaxBackground = 1 })
	r.Run(r.Task("", "serve"))
	contains(t, "the second result", lastAsked(r, "serve").Results()[1], "stop_command", "max_background")
}

func TestARepeatedReadOfABackgroundCommandLosesNoOutput(t *testing.T) {
	need.Bubblewrap(t)
	r := shortLease(rig.Idle(t, func(_ context.Context, q *request) reply {
		switch q.Step() {
		case 0:
			return background("mkfifo /tmp/go /tmp/said; cat /tmp/go; echo last $((1+1)); : > /tmp/said; tail -f /dev/null")
		case 1:
			return shell("until test -p /tmp/said; do :; done; : > /tmp/go; cat /tmp/said")
		case 2:
			return call("stop_command", args{"id": regexp.MustCompile(`\[(\w+) is running`).FindStringSubmatch(q.Results()[0])[1]})
		}
		return say("Done.")
	}, t.TempDir()))
	start(r, "coordinator", "c")
	start(r, "toolhost", "t")
	first := connectMortal(r, false, false, func(frame []byte) bool { return bytes.Contains(frame, []byte("last 2")) })
	first.roles = r.Start(system.Roles{Worker: r.Roles(first.bus).Worker, Pool: bus.DefaultPool})
	id := r.Submit(r.Task("build", "watch"))
	first.bury()
	start(r, "worker", "second")
	r.Wait(id)
	contains(t, "the repeated call's result", lastAsked(r, "watch").Results()[2], "last 2")
}

func TestAClosedFileIsReadOnlyOnceAPersonHasOpenedIt(t *testing.T) {
	for answer, want := range map[string]string{"yes": "PORT=8080", "no": "refused"} {
		r := rig.New(t, steps(read(".env"), say("Done.")))
		r.Put(".env", "PORT=8080\n")
		task := r.Task("", "look")
		task.Attended = true
		id := r.Submit(task)
		question := r.Until(id, func(task *pb.Report) bool { return len(task.GetQuestions()) > 0 }).GetQuestions()[0]
		contains(t, "the question", question.GetText(), ".env")
		r.Must(r.Client.Answer(r.Ctx, question.GetId(), answer))
		r.Wait(id)
		contains(t, "the result", lastAsked(r, "look").Results()[0], want)
	}
}
