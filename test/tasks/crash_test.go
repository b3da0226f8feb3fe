package tasks

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/test/rig"
)

// process is errand as one command on a laptop runs it, on a connection that dies at a chosen write to the log.
type process struct {
	*client.Client
	rig   *rig.Rig
	dead  chan struct{}
	bus   *bus.Bus
	roles *system.System
}

// connectMortal returns a process with no roles yet. Fatal is asked about each write to the log.
func connectMortal(r *rig.Rig, private, lands bool, fatal func(frame []byte) bool) *process {
	crash := rig.CrashAt(r.Broker(), lands, func(frame []byte) bool { return rig.WritesLog(frame) && fatal(frame) })
	return &process{rig: r, dead: crash.Dead, bus: r.Connect(bus.Options{Private: private, NATS: crash.Options()})}
}

func launch(r *rig.Rig, lands bool, fatal func(frame []byte) bool) *process {
	p := connectMortal(r, true, lands, fatal)
	p.Client, p.roles = client.New(p.bus), r.Start(r.Roles(p.bus))
	return p
}

func immortal(r *rig.Rig) *process { return launch(r, false, func([]byte) bool { return false }) }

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
			if _, err := next.Resume(r.Ctx, id, false); !errors.Is(err, client.ErrRefused) { // its last write may only just have landed
				r.Must(err)
			}
			return r.Wait(id)
		}
	}
}

// shortLease is for a job that was on its way to a process that dies, and waits the lease out.
func shortLease(r *rig.Rig) *rig.Rig {
	r.Lease = 2 * time.Second
	return r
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
