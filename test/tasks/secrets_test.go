package tasks

import (
	"bytes"
	"context"
	"regexp"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/need"
	"github.com/errand/errand/test/rig"
)

// In two parts, so that scanners of this repository do not take it for a real one.
const npmToken = "npm_" + "k3Jd9sLq0Zx7Vb2Nm5Tg8Wy1Rc4Hf6Ea0Pu3"

var mask = regexp.MustCompile(`\[secret:[\w.:-]+\]`)

// leaksNothing fails if the model or the log has been given one of the values.
func leaksNothing(t *testing.T, r *rig.Rig, values ...string) {
	t.Helper()
	var sent []byte
	for _, q := range r.Model.Requests() {
		sent = append(sent, q.Body...)
	}
	r.Must(r.Client.Events(r.Ctx, client.EventQuery{}, func(event *pb.Event) (err error) {
		sent, err = proto.MarshalOptions{}.MarshalAppend(sent, event)
		return err
	}))
	for _, value := range values {
		if bytes.Contains(sent, []byte(value)) {
			t.Errorf("%s reached the model or the log", value)
		}
	}
}

func TestSecretsReachNeitherTheModelNorTheLog(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, steps(
		read(".npmrc"), call("grep", args{"pattern": "psql"}), shell("git log -p; cat .env"), say("Done."),
	), func(r *rig.Rig) {
		r.Commit(r.Workspace, ".env", "PORT=8080\nDB_PASSWORD=former-s3cret-value\n")
		r.Commit(r.Workspace, ".env", "PORT=8080\nDB_PASSWORD=current-s3cret-value\n")
		r.Put(".npmrc", "//registry.npmjs.org/:_authToken="+npmToken+"\n")
		r.Put("deploy.sh", "psql --password current-s3cret-value\n")
	})
	task := r.Task("explore", "look")
	task.Attachments = []*pb.Attachment{{Name: "ci.log", Text: "token " + npmToken}}
	r.Run(task)
	results := lastRequest(r).Results()
	contains(t, "the file", results[0], "_authToken=[secret:npm-access-token:")
	contains(t, "the search", results[1], "psql --password [secret:DB_PASSWORD")
	contains(t, "the command", results[2], "A person's commit", "PORT=8080")
	leaksNothing(t, r, npmToken, "former-s3cret-value", "current-s3cret-value")
}

func TestAMaskIsRestoredInItsOwnFileAndNeedsAPersonElsewhere(t *testing.T) {
	r := rig.New(t, func(_ context.Context, q *request) reply {
		switch shown := mask.FindString(q.Heard()); {
		case q.Step() == 0:
			return read("deploy.sh")
		case q.Step() > 1:
			return say("Done.")
		case q.Prompt() == "keep":
			return write("deploy.sh", "set -e\nTOKEN="+shown+"\n")
		default:
			return write("copy.sh", "TOKEN="+shown+"\n")
		}
	})
	r.Put("deploy.sh", "TOKEN="+npmToken+"\n")
	r.Run(r.Task("build", "keep", "**"))
	equal(t, "its own file", r.Get("deploy.sh"), "set -e\nTOKEN="+npmToken+"\n")

	copied := r.Run(r.Task("build", "copy", "**"))
	equal(t, "another file", states(copied), "copy.sh awaiting approval")
	equal(t, "the flag", copied.GetProposals()[0].GetAddsMask(), true)
	leaksNothing(t, r, npmToken)
}

func TestAProposalThatAddsASecretNeedsAPerson(t *testing.T) {
	need.Bubblewrap(t)
	r := rig.New(t, steps(shell("cp deploy.sh public.sh"), say("Done.")))
	r.Put("deploy.sh", "TOKEN="+npmToken+"\n")
	task := r.Run(r.Task("build", "copy", "**"))
	equal(t, "proposals", states(task), "public.sh awaiting approval")
	equal(t, "the flag", task.GetProposals()[0].GetAddsSecret(), true)
}
