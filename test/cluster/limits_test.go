package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// ownersOnly are the subjects that only coordinators and toolhosts may publish on.
func ownersOnly(task string) []string {
	return []string{
		string(bus.Inbox(task, "run_x")), "errand.lead." + rig.Name, "errand.jobs.task.shared." + task, "errand.jobs.run.default." + task, "errand.feed." + task + ".inbox.run_x",
		string(bus.LeadJournal(task)), string(bus.Grant(task, "run_x")), string(bus.Proposal(task, "prop_x")),
		string(bus.Check(task, "run_x")), string(bus.Closing(task)), string(bus.Intents(rig.Name)),
		"$JS.API.STREAM.PURGE.ERRAND_LOG", "ERRANDJS.STREAM.PURGE.ERRAND_LOG", "ERRANDJS.CONSUMER.CREATE.ERRAND_LOG",
		"ERRANDJS.CONSUMER.MSG.NEXT.ERRAND_JOBS.task-shared", "$JS.ACK.ERRAND_JOBS.task-shared.1.1.1.1.0",
		"$JS.ACK._.hash.ERRAND_JOBS.task-shared.1.1.1.1.0", string(bus.Submission(task, 0)),
	}
}

func forClients() []string {
	return []string{"errand.submit", "errand.gate." + rig.Name}
}

func forWorkers(task string) []string {
	return []string{
		"errand.tools." + rig.Name, string(bus.RunJournal(task, "run_x")), "errand.live." + task + ".run_x",
		"ERRANDJS.CONSUMER.MSG.NEXT.ERRAND_JOBS.run-default", "$JS.ACK.ERRAND_JOBS.run-default.1.1.1.1.0",
	}
}

func closedTo(task string) map[string][]string {
	return map[string][]string{
		"worker":    slices.Concat(ownersOnly(task), forClients(), []string{"ERRANDJS.DIRECT.GET.ERRAND_JOBS", "ERRANDJS.STREAM.MSG.GET.ERRAND_JOBS"}),
		"colleague": slices.Concat(ownersOnly(task), forWorkers(task)),
		"observer":  slices.Concat(ownersOnly(task), forClients(), forWorkers(task), []string{"errand.blobs." + task + ".x.0"}),
	}
}

func TestClosedSubjectsAreRefusedAloud(t *testing.T) {
	s := newSite(t, delegating)
	for user, subjects := range closedTo("task_x") {
		conn := s.raw(user)
		for _, subject := range subjects {
			must(t, conn.Publish(subject, nil))
			must(t, conn.Flush())
			if err := conn.LastError(); !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), subject) {
				t.Errorf("the %s published on %s", user, subject)
			}
		}
		for _, subject := range []string{">", "errand.gate.*", "errand.tools.*", "errand.ping.toolhost.*"} {
			_, err := conn.SubscribeSync(subject)
			must(t, errors.Join(err, conn.Flush()))
			if err := conn.LastError(); !strings.Contains(err.Error(), fmt.Sprintf("Subscription to %q", subject)) {
				t.Errorf("the %s subscribed to %s", user, subject)
			}
		}
	}
}

func encode(t *testing.T, message proto.Message) []byte {
	data, err := proto.Marshal(message)
	must(t, err)
	return data
}

// store puts a message in a run's journal, as a worker may, and returns its sequence.
func store(t *testing.T, s *site, worker *nats.Conn, msg *nats.Msg) uint64 {
	reply, err := worker.RequestMsgWithContext(s.Ctx, msg)
	must(t, err)
	var ack struct{ Seq uint64 }
	must(t, json.Unmarshal(reply.Data, &ack))
	return ack.Seq
}

// A direct get with no_hdr has the server itself send a stored message to any subject that the asker names for the reply.
func TestRepliesCannotBeAimedAtClosedSubjects(t *testing.T) {
	s := newSite(t, delegating)
	s.startWorker()
	report := s.Run(s.Task("", "lead it"))
	task := report.GetId()
	worker := s.raw("worker")
	approval := &pb.GateRequest{Task: task, Operation: &pb.GateRequest_Approve{Approve: &pb.Decision{Proposals: []string{report.GetProposals()[0].GetId()}}}}
	planted := store(t, s, worker, &nats.Msg{Subject: string(bus.RunJournal(task, "run_y")), Data: encode(t, approval)})
	get := fmt.Appendf(nil, `{"seq":%d,"no_hdr":true}`, planted)

	owner := s.raw("coordinator")
	arrived, err := owner.SubscribeSync("errand.>")
	must(t, errors.Join(err, owner.Flush()))
	for _, user := range []string{"worker", "observer"} {
		conn := s.raw(user)
		for _, subject := range closedTo(task)[user] {
			must(t, conn.PublishRequest("ERRANDJS.DIRECT.GET.ERRAND_LOG", subject, get))
		}
		_, err := conn.RequestWithContext(s.Ctx, "ERRANDJS.DIRECT.GET.ERRAND_LOG", get) // answered after the others
		must(t, err)
	}
	must(t, owner.Publish("errand.end", nil))
	if msg, err := arrived.NextMsgWithContext(s.Ctx); err != nil || msg.Subject != "errand.end" {
		t.Fatalf("reached the owner's account: %v (%v)", msg, err)
	}

	// Inside the owner's account the same request does approve, which is why workers are outside it.
	must(t, owner.PublishRequest("$JS.API.DIRECT.GET.ERRAND_LOG", "errand.gate."+rig.Name, get))
	errApplied := errors.New("applied")
	err = s.Bus.Follow(s.Ctx, bus.Proposals(task), planted, func(*pb.Event) error { return errApplied })
	if !errors.Is(err, errApplied) || s.Get("a.txt") != "ALPHA\n" {
		t.Errorf("the request is no test of the accounts: %v", err)
	}
}

func TestForgedHeadersDoNotMoveAnEvent(t *testing.T) {
	s := newSite(t, delegating)
	const task = "task_x"
	journal, lead := string(bus.RunJournal(task, "run_x")), string(bus.LeadJournal(task))
	body := string(encode(t, &pb.Event{Kind: &pb.Event_Notice{Notice: &pb.Notice{Text: "forged"}}}))
	forged := "Nats-Stream: ERRAND_LOG\r\nNats-Subject: " + lead + "\r\nNats-Sequence: 900\r\nNats-Last-Sequence: 0\r\n"
	blocks := []string{
		"NATS/1.0\r\n" + forged + "\r\n",
		"NATS/1.0\r\n" + forged + forged + "\r\n",
		"NATS/1.0\r\n" + strings.ToLower(forged) + "\r\n",
		"NATS/1.0 404 Not Found\r\nStatus: 204\r\n\r\n",
		// No client library writes these: headers that end early, cannot be parsed, or run into the server's.
		"NATS/1.0\r\n" + forged + "\r\nMore: x\r\n\r\n",
		"NATS/1.0\r\n" + forged + "\nMore: x\r\n\r\n",
		"NATS/1.0 404\r\n\r\nMore: x\r\n\r\n",
		"NATS/1.0\r\n" + forged + "no colon\r\n\r\n",
		"NATS/1.0\r\n" + forged + "Open: \r\n",
		"garbage\r\n\r\n",
	}
	followed := make(chan *pb.Event, 2*len(blocks))
	follower, err := s.Bus.Track(s.Ctx, bus.TaskLog(task), func(event *pb.Event) error { followed <- event; return nil })
	must(t, err)
	follower.Start(s.Ctx, func(error) { close(followed) })

	wire, err := net.Dial("tcp", strings.TrimPrefix(s.url, "nats://"))
	must(t, err)
	defer wire.Close()
	fmt.Fprintf(wire, `CONNECT {"user":"worker","pass":%q,"headers":true,"verbose":false}`+"\r\n", password("worker"))
	for i, block := range append(blocks, "NATS/1.0\r\n\r\n") {
		fmt.Fprintf(wire, "HPUB %s %d %d\r\n%s%s\r\n", journal, len(block), len(block)+len(body), block, body)
		sequence := uint64(i + 1)
		if event := <-followed; event.GetSource() != pb.Source_SOURCE_RUN || event.GetSequence() != sequence {
			t.Fatalf("with headers %q a follower got %v", block, event)
		}
		if events := s.events(bus.TaskLog(task)); len(events) != i+1 || events[i].GetSource() != pb.Source_SOURCE_RUN || events[i].GetSequence() != sequence {
			t.Fatalf("with headers %q a reader got %v", block, events)
		}
	}
}

func TestHeadersCannotEraseOrRedirect(t *testing.T) {
	s := newSite(t, delegating)
	worker := s.raw("worker")
	for _, header := range []nats.Header{
		{"Nats-Rollup": {"all"}},
		{"Nats-TTL": {"1s"}},
		{"Nats-Schedule": {"@at 2020-01-01T00:00:00Z"}, "Nats-Schedule-Target": {string(bus.LeadJournal("task_x"))}},
	} {
		if store(t, s, worker, &nats.Msg{Subject: string(bus.RunJournal("task_x", "run_x")), Header: header}) != 0 {
			t.Errorf("the log took %v", header)
		}
	}
}

func TestWorkerCannotGoPastItsGrant(t *testing.T) {
	s := newSite(t, delegating)
	task := s.Submit(s.Task("", "lead it", "**"))
	run := s.Until(task, func(report *pb.Report) bool { return len(report.GetRuns()) == 2 }).GetRuns()[1].GetId()
	worker := s.as("worker")
	toolhost := bus.Toolhost{Bus: worker, Workspace: rig.Name}
	last, err := worker.Last(s.Ctx, bus.RunJournal(task, run))
	must(t, err)
	holder := worker.Appender(bus.RunJournal(task, run), last.GetSequence())
	must(t, holder.Append(s.Ctx, &pb.Event{Kind: &pb.Event_Claimed{Claimed: &pb.Claimed{}}}))
	request := func(run, tool, arguments string) *pb.ToolRequest {
		return &pb.ToolRequest{Task: task, Run: run, Writer: holder.Writer(), WriterKey: holder.Key(), Call: &pb.ToolCall{Id: "call", Name: tool, Arguments: arguments}}
	}
	const editB = `{"file_path":"b.txt","old_string":"beta","new_string":"forged"}`

	if result, err := toolhost.Tool(s.Ctx, request(run, "read_file", `{"file_path":"a.txt"}`)); !strings.Contains(result.GetOutput(), "alpha") {
		t.Fatalf("a tool that it has: %v, %v", result, err)
	}
	if _, err := toolhost.Tool(s.Ctx, request(run, "web_fetch", "{}")); !errors.Is(err, bus.ErrToolhost) {
		t.Errorf("a tool that it lacks: %v", err)
	}
	if _, err := toolhost.Tool(s.Ctx, request("run_x", "edit_file", editB)); !errors.Is(err, bus.ErrToolhost) {
		t.Errorf("a run with no grant: %v", err)
	}
	if result, err := toolhost.Tool(s.Ctx, request(run, "edit_file", editB)); len(result.GetChanges()) > 0 || !strings.Contains(result.GetOutput(), "outside your scope") {
		t.Errorf("an edit outside its scope: %v, %v", result, err)
	}
	conn := s.raw("worker")
	reply, err := conn.RequestWithContext(s.Ctx, "errand.tools."+rig.Name, encode(t, request(ids.Lead(task), "edit_file", editB)))
	if err != nil || !strings.Contains(string(reply.Data), "may not call as the lead") {
		t.Errorf("the lead's grant: %v, %v", reply, err)
	}

	// It writes the draft that the toolhost would not, and a lead that accepts anything hears of it.
	base, err := worker.PutBlob(s.Ctx, task, []byte("beta\n"))
	must(t, err)
	hash, err := worker.PutBlob(s.Ctx, task, []byte("forged\n"))
	must(t, err)
	for _, event := range []*pb.Event{
		{Kind: &pb.Event_Grant{Grant: &pb.Grant{Workspace: rig.Name, Tools: []string{"edit_file"}}}},
		{Kind: &pb.Event_Proposal{Proposal: &pb.Proposal{Id: "prop_x", Path: "b.txt", Base: base, Hash: hash, Accepted: true, Revision: 1}}},
		{Kind: &pb.Event_Replied{Replied: &pb.Reply{Calls: []*pb.ToolCall{{Id: "call", Name: "edit_file", Arguments: editB}}}}},
		{Kind: &pb.Event_ToolsRan{ToolsRan: &pb.ToolsRan{Results: []*pb.ToolResult{
			{CallId: "call", Name: "edit_file", Changes: []*pb.FileChange{{Path: "b.txt", Base: base, Hash: hash}}},
		}}}},
		loop.Finish(&pb.RunFinished{Reason: pb.StopReason_STOP_REASON_ANSWERED}),
	} {
		must(t, worker.Post(s.Ctx, bus.RunJournal(task, run), event))
	}
	proposals := s.Wait(task).GetProposals()
	if len(proposals) != 1 || proposals[0].GetState() != pb.ProposalState_PROPOSAL_STATE_REJECTED || s.Get("b.txt") != "beta\n" {
		t.Errorf("a forged draft gave %v, and b.txt holds %q", proposals, s.Get("b.txt"))
	}
}
