package tasks

import (
	"io"
	"net/http"
	"testing"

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
