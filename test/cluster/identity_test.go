package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

var onlyReviewer = config.Approval{Approvers: []string{"reviewer"}}

func TestTheLogNamesWhoSubmittedAndWhoDecided(t *testing.T) {
	s := newTeam(t, delegating, config.Approval{})
	first, second := s.runAs("developer", s.Task("build", "shout")), s.runAs("colleague", s.Task("build", "shout"))
	_, err := s.client("developer").Reject(s.Ctx, "too loud", second.GetId())
	must(t, err)
	_, err = s.client("reviewer").Approve(s.Ctx, first.GetId())
	must(t, err)
	for id, want := range map[string]string{first.GetId(): "developer reviewer ", second.GetId(): "colleague developer by developer: too loud"} {
		task, err := s.Client.Report(s.Ctx, id)
		must(t, err)
		if decided := task.GetProposals()[0]; fmt.Sprint(task.GetSubmittedBy(), " ", decided.GetDecidedBy(), " ", decided.GetReason()) != want {
			t.Errorf("want %q of %v", want, task)
		}
	}
	stats, err := s.Client.Stats(s.Ctx, "")
	if people := stats.GetPeople(); err != nil || len(people) != 2 || people[1].GetSubmittedBy() != "developer" || people[1].GetInputTokens() != first.GetInputTokens() {
		t.Errorf("stats: %v, %v", stats, err)
	}
}

const claim = `Nats-Request-Info: {"acc":"CLIENT","user":"reviewer"}` + "\r\n"

func approval(task *pb.Report) *pb.GateRequest {
	return &pb.GateRequest{Task: task.GetId(), Operation: &pb.GateRequest_Approve{Approve: &pb.Decision{Proposals: []string{task.GetProposals()[0].GetId()}}}}
}

// claimToBe sends an approval with headers that no client library writes, and waits for each to be refused.
func claimToBe(t *testing.T, s *site, user string, task *pb.Report, blocks ...string) {
	listener, body := s.raw(user), encode(t, approval(task))
	replies, err := listener.SubscribeSync("_INBOX.claims")
	must(t, errors.Join(err, listener.Flush()))
	wire, err := net.Dial("tcp", strings.TrimPrefix(s.url, "nats://"))
	must(t, err)
	defer wire.Close()
	fmt.Fprintf(wire, `CONNECT {"user":%q,"pass":%q,"headers":true,"verbose":false}`+"\r\n", user, password(user))
	for _, block := range blocks {
		block = "NATS/1.0\r\n" + block + "\r\n"
		fmt.Fprintf(wire, "HPUB errand.gate.%s _INBOX.claims %d %d\r\n%s%s\r\n", rig.Name, len(block), len(block)+len(body), block, body)
		if reply, err := replies.NextMsgWithContext(s.Ctx); err != nil || !strings.Contains(string(reply.Data), "Ask reviewer") || s.Get("a.txt") != "alpha\n" {
			t.Fatalf("with headers %q: %v, %v", block, reply, err)
		}
	}
}

func TestAClientThatClaimsAnothersNameIsNotBelieved(t *testing.T) {
	s := newTeam(t, delegating, onlyReviewer)
	task := s.runAs("developer", s.Task("build", "shout"))
	claimToBe(t, s, "developer", task, claim, claim+claim, strings.ToLower(claim), claim+claim+"\r\nMore: x\r\n", claim+claim+"Open: ", " "+claim)

	// A reply that is aimed at the gate keeps the header that a lying worker gives it.
	worker, developer, gate := s.raw("worker"), s.raw("developer"), s.raw("toolhost")
	arrived, err := gate.SubscribeSync("errand.gate.*")
	must(t, errors.Join(err, gate.Flush()))
	_, err = worker.Subscribe("errand.ping.run.liar", func(ping *nats.Msg) {
		_ = ping.RespondMsg(&nats.Msg{Data: encode(t, approval(task)), Header: nats.Header{"Nats-Request-Info": {`{"acc":"CLIENT","user":"reviewer"}`}}})
	})
	must(t, errors.Join(err, worker.Flush(), developer.PublishRequest("errand.ping.run.liar", "errand.gate."+rig.Name, nil)))
	_, err = developer.RequestWithContext(s.Ctx, "errand.ping.run.liar", nil) // answered after the other
	must(t, errors.Join(err, gate.Flush()))
	if aimed, _, _ := arrived.Pending(); aimed > 0 {
		if msg, _ := arrived.NextMsgWithContext(s.Ctx); !strings.Contains(msg.Header.Get("Nats-Request-Info"), `"svc"`) {
			t.Errorf("an aimed reply passes for a request: %v", msg.Header)
		}
	}

	// Nor does it get a coordinator's rights from the writer's mark, which is in the log.
	last, err := s.Bus.Last(s.Ctx, bus.LeadJournal(task.GetId()))
	must(t, err)
	response, err := bus.Toolhost{Bus: s.Bus, Workspace: rig.Name}.Gate(s.Ctx, &pb.GateRequest{
		Task: task.GetId(), Writer: last.GetWriter(), Operation: &pb.GateRequest_Accept{Accept: approval(task).GetApprove()},
	})
	if !strings.Contains(response.GetRefusal(), "only a coordinator") || s.Get("a.txt") != "alpha\n" {
		t.Errorf("as a coordinator: %v, %v", response, err)
	}
}

func TestWithoutAccountsNobodyHasAName(t *testing.T) {
	file := filepath.Join(t.TempDir(), "plain.conf")
	must(t, os.WriteFile(file, []byte("jetstream {store_dir: $NATS_STORE}\n"), 0o600))
	s := &site{rig.Idle(t, delegating, t.TempDir()), t, serve(t, file).ClientURL(), nil}
	s.Config.Approval = onlyReviewer
	s.open().startWorker()
	task := s.runAs("reviewer", s.Task("build", "shout"))
	claimToBe(t, s, "developer", task, claim)
	if task.GetSubmittedBy() != "" {
		t.Errorf("submitted by %s", task.GetSubmittedBy())
	}
}

func TestAJobUnderAnothersTaskIdDoesNotBorrowTheirName(t *testing.T) {
	s := newSite(t, delegating)
	s.startWorker()
	id := ids.NewTask()
	theirs := &pb.Submitted{By: "reviewer", Job: &pb.Job{Task: id, Request: s.Task("build", "shout")}}
	_, err := s.as("coordinator").Create(s.Ctx, bus.Submission(id, 0), &pb.Event{Kind: &pb.Event_Submitted{Submitted: theirs}})
	must(t, err)
	must(t, s.as("coordinator").SubmitFor(s.Ctx, "", &pb.Job{Task: id, Request: s.Task("build", "shout", "**")}))
	if task := s.Wait(id); len(task.GetProposals()) != 1 || s.Get("a.txt") != "alpha\n" {
		t.Errorf("the other request was run: %v", task)
	}
	if _, err := s.client("developer").SubmitAs(s.Ctx, id, s.Task("build", "shout")); err == nil || !strings.Contains(err.Error(), "reviewer has submitted it") {
		t.Errorf("a second name for one task: %v", err)
	}
}
