package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/model/scripted"
	pb "github.com/errand/errand/proto/errand/v1"
)

// awaitStatus asks again, since a busy machine may miss a roll call.
func (s *site) awaitStatus(want string) *pb.Cluster {
	for observer, got := s.client("observer"), []string(nil); ; {
		cluster, err := observer.Status(s.Ctx)
		if err != nil {
			s.t.Fatalf("the status stayed %q: %v", got, err)
		}
		got = nil
		for _, process := range cluster.GetProcesses() {
			got = append(got, fmt.Sprint(process.GetRole(), " ", process.GetQueue(), process.GetWorkspace(), " ", process.GetBusy()))
		}
		for _, queue := range cluster.GetQueues() {
			got = append(got, fmt.Sprint(queue.GetName(), " ", queue.GetHeld(), queue.GetWaiting(), queue.GetWaitingBulk()))
		}
		if strings.HasPrefix(strings.Join(got, ", "), want) {
			return cluster
		}
	}
}

func TestStatusListsEveryProcessAcrossAccounts(t *testing.T) {
	s := newTeam(t, delegating, onlyReviewer)
	s.startWorker()
	s.Start(system.Roles{Worker: s.Roles(s.as("worker")).Worker, Pool: "gpu"})
	lost := s.Task("explore", "wait")
	lost.Pool, lost.Bulk = "gpus", true
	s.Until(s.Submit(lost), func(task *pb.Report) bool { return len(task.GetRuns()) > 0 && task.GetRuns()[0].GetWaiting() != "" })

	cluster := s.awaitStatus("coordinator task-shared 1, toolhost test 0, toolhost checkout-shared 0, worker run-default 0, worker run-default 0, worker run-gpu 0, " +
		"checkout-shared 0 0 0, run-gpus 0 1 1, task-shared 1 0 0")
	if cluster.GetUser() != "observer" || cluster.GetWorkspaces()[0].GetPolicy().GetApprovers()[0] != "reviewer" {
		t.Errorf("got %v", cluster)
	}
	lost.Workspace = "tset"
	if warnings, err := s.Client.Absences(s.Ctx, lost); err != nil || len(warnings) != 2 || !strings.HasSuffix(warnings[0], "exist: test.") || !strings.Contains(warnings[1], "default") {
		t.Errorf("warnings: %q, %v", warnings, err)
	}
}

func TestWorkersAckInTheSecondForm(t *testing.T) {
	file := filepath.Join(shipped(t), "second.conf")
	must(t, os.WriteFile(file, []byte("include server.conf\nfeature_flags {js_ack_fc_v2: true}\n"), 0o600))
	s := siteAt(t, serve(t, file).ClientURL(), delegating)
	owner := s.raw("coordinator")
	acks, err := owner.SubscribeSync("$JS.ACK.*.*.ERRAND_JOBS.run-default.>")
	must(t, errors.Join(err, owner.Flush()))
	wholeTask(t, s)
	_, err = acks.NextMsgWithContext(s.Ctx)
	must(t, err)
}

func TestAPersonGoesBeforeABatchWhichDoesNotStarve(t *testing.T) {
	begun, proceed := make(chan string, 16), make(chan struct{})
	s := newSite(t, func(ctx context.Context, r *scripted.Request) scripted.Reply {
		if r.Step() > 0 {
			return scripted.Say("Done.")
		}
		begun <- r.Prompt()
		select {
		case <-proceed:
		case <-ctx.Done():
		}
		return scripted.Call("read_file", scripted.Args{"file_path": "a.txt"})
	})
	s.Slots = 1
	must(t, s.as("coordinator").Dispatch(s.Ctx, bus.DefaultPool, s.Lease, &pb.Job{Task: "task_x", Run: "run_x"}, false)) // so that the worker finds every lane
	s.startWorker()
	var order string
	for i, kind := range "bbbbpppppp" {
		task := s.Task("explore", string(kind))
		task.Bulk = kind == 'b'
		s.Submit(task)
		if i == 0 {
			order = <-begun
		}
	}
	for owner, queued := s.as("coordinator"), int32(0); queued < 10; {
		queues, err := owner.Depths(s.Ctx)
		must(t, err)
		queued = queues[0].GetWaiting() + queues[0].GetHeld()
	}
	for close(proceed); len(order) < 10; {
		order += <-begun
	}
	if at := strings.LastIndex(order, "p"); !strings.HasPrefix(order, "bpp") || !strings.Contains(order[1:at], "b") || !strings.HasSuffix(order, "b") {
		t.Errorf("they began in the order %s", order)
	}
}
