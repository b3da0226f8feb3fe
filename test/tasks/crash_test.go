package tasks

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/rig"
	"github.com/errand/errand/internal/system"
	pb "github.com/errand/errand/proto/errand/v1"
)

// process is errand as one command on a laptop runs it, on a connection that dies at a chosen write to the log.
type process struct {
	*client.Client
	rig *rig.Rig
	// fatal is asked about each write to the log. If lands, the fatal one is still stored.
	fatal func(frame []byte) bool
	lands bool
	dead  chan struct{}
	bus   *bus.Bus
	roles *system.System
}

func launch(r *rig.Rig, lands bool, fatal func(frame []byte) bool) *process {
	p := &process{rig: r, fatal: fatal, lands: lands, dead: make(chan struct{})}
	p.bus = r.Connect(bus.Options{Private: true, NATS: []nats.Option{nats.InProcessServer(p), nats.NoReconnect()}})
	p.Client, p.roles = client.New(p.bus), r.Start(r.Roles(p.bus))
	return p
}

func immortal(r *rig.Rig) *process { return launch(r, false, func([]byte) bool { return false }) }

func (p *process) InProcessConn() (net.Conn, error) {
	server, err := p.rig.Broker().InProcessConn()
	if err != nil {
		return nil, err
	}
	client, relay := net.Pipe()
	go func() { _, _ = io.Copy(relay, server) }()
	go func() {
		defer close(p.dead)
		defer relay.Close()
		defer server.Close()
		for frames := bufio.NewReader(relay); ; {
			frame, err := readFrame(frames)
			last := err != nil || bytes.HasPrefix(frame, []byte("HPUB errand.log.")) && p.fatal(frame)
			if !last || p.lands {
				_, _ = server.Write(frame)
			}
			if last {
				return
			}
		}
	}()
	return client, nil
}

// readFrame returns one operation of the NATS protocol, with its payload.
func readFrame(from *bufio.Reader) ([]byte, error) {
	line, err := from.ReadBytes('\n')
	words := strings.Fields(string(line))
	if err != nil || !strings.HasSuffix(words[0], "PUB") {
		return line, err
	}
	size, _ := strconv.Atoi(words[len(words)-1])
	payload := make([]byte, size+len("\r\n"))
	_, err = io.ReadFull(from, payload)
	return append(line, payload...), err
}

// bury waits until the process has died and can do nothing more.
func (p *process) bury() {
	select {
	case <-p.dead:
	case <-p.rig.Ctx.Done():
		p.rig.Must(p.rig.Ctx.Err())
	}
	p.bus.Close()
	_ = p.roles.Stop() // it fails for want of its connection
}

func resume(r *rig.Rig, id string) *pb.Report {
	next := immortal(r)
	for { // the server may take a moment to notice the death
		switch show(r, id).GetStatus() {
		case pb.Status_STATUS_FINISHED:
			return show(r, id)
		case pb.Status_STATUS_INTERRUPTED:
			_, err := next.Resume(r.Ctx, id, false)
			r.Must(err)
			return r.Wait(id)
		}
	}
}

func shortLease(r *rig.Rig) *rig.Rig {
	r.Lease = 2 * time.Second
	return r
}

func TestATaskInterruptedAtAnyJournalWriteEndsTheSame(t *testing.T) {
	// Each edit still matches after it is made, so one that was made twice would show.
	scripts := cast{
		"lead":  acceptingLead(spawn("build", "left"), spawn("build", "right"), edit("c.txt", "gamma", "gamma lead")),
		"left":  steps(read("a.txt"), edit("a.txt", "alpha", "alpha left"), write("new.txt", "new\n"), say("Done.")),
		"right": steps(edit("b.txt", "beta", "beta right"), say("Done.")),
	}
	for _, lands := range []bool{true, false} {
		for fatal, outlived := 1, false; !outlived; fatal++ {
			t.Run(fmt.Sprintf("write %d, stored %t", fatal, lands), func(t *testing.T) {
				r := shortLease(rig.Idle(t, scripts.play, t.TempDir()))
				r.Put("c.txt", "gamma\n")
				writes := 0
				first := launch(r, lands, func(frame []byte) bool {
					writes++
					outlived = bytes.Contains(frame[:bytes.IndexByte(frame, '\n')], []byte(".index "))
					return writes == fatal || outlived
				})
				id, _ := first.Submit(r.Ctx, r.Task("", "lead", "**")) // it may die before the ack
				first.bury()
				recorded := map[string]int{}
				for _, run := range show(r, id).GetRuns() {
					recorded[run.GetDescription()] = int(run.GetSteps())
				}

				r.Key = "second"
				task := resume(r, id)
				equal(t, "files", r.Get("a.txt")+r.Get("b.txt")+r.Get("c.txt")+r.Get("new.txt"), "alpha left\nbeta right\ngamma lead\nnew\n")
				equal(t, "proposals", states(task), "a.txt applied, b.txt applied, c.txt applied, new.txt applied")
				equal(t, "runs", len(task.GetRuns()), 3)
				equal(t, "results heard", strings.Count(lastAsked(r, "lead").Heard(), "Sub-agent run_"), 2)
				for _, q := range r.Model.Requests() {
					if step := strings.Count(string(q.Body), `"role":"assistant"`); q.Key == "second" && step < recorded[q.Prompt()] {
						t.Errorf("%s was asked again for step %d, with %d on record", q.Prompt(), step+1, recorded[q.Prompt()])
					}
				}
			})
			if t.Failed() {
				return
			}
		}
	}
}

func TestAnApprovalIsAllOrNoneAcrossACrash(t *testing.T) {
	for name, c := range map[string]struct {
		fatal         string
		meanwhile     map[string]string
		files, states string
	}{
		"before any write":   {".intent ", nil, "A\nB\n", "a.txt applied, b.txt applied"},
		"between two writes": {".intent ", map[string]string{"a.txt": "A\n"}, "A\nB\n", "a.txt applied, b.txt applied"},
		"the user then changes the unwritten file": {
			".intent ", map[string]string{"a.txt": "A\n", "b.txt": "user\n"}, "alpha\nuser\n", "a.txt awaiting approval, b.txt conflict",
		},
		"the user changes a file after the first result": {".proposal.", map[string]string{"b.txt": "user\n"}, "A\nuser\n", "a.txt applied, b.txt applied"},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.Idle(t, steps(edit("a.txt", "alpha", "A"), edit("b.txt", "beta", "B"), say("Done.")), t.TempDir())
			id, err := immortal(r).Submit(r.Ctx, r.Task("build", "change"))
			r.Must(err)
			r.Wait(id)
			approver := launch(r, true, func(frame []byte) bool { return bytes.Contains(frame, []byte(c.fatal)) })
			_, _ = approver.Approve(r.Ctx, id) // it dies on the way
			approver.bury()
			for last := (*pb.Event)(nil); last.GetIntent() == nil || (c.fatal == ".proposal." && inState(show(r, id), applied) == nil); {
				last, err = r.Bus.Last(r.Ctx, bus.Intents(rig.Name)) // until the server has stored the last write
				r.Must(err)
			}
			for path, content := range c.meanwhile {
				r.Put(path, content)
			}
			immortal(r)
			equal(t, "files", r.Get("a.txt")+r.Get("b.txt"), c.files)
			equal(t, "proposals", states(show(r, id)), c.states)
		})
	}
}
