//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/coordinator/client"
	pb "github.com/errand/errand/proto/errand/v1"
)

// workload is a user who submits and watches tasks, and an observer who follows the log, both through the faults.
type workload struct {
	t                *testing.T
	ctx              context.Context
	size             plan
	client, observer *client.Client
	// feed has the sequence of each event that the observer was given.
	feed chan uint64
}

func folder(task int) string { return fmt.Sprintf("t%03d", task) }

func newWorkload(t *testing.T, c *cluster, size plan) *workload {
	ctx, cancel := context.WithTimeout(t.Context(), size.patience)
	t.Cleanup(cancel)
	connect := func(user string) *client.Client {
		client, err := client.Connect(ctx, c.url, nats.UserInfo(user, password(user)))
		must(t, err)
		t.Cleanup(client.Close)
		return client
	}
	for task := range size.tasks {
		dir := filepath.Join(c.workspace, folder(task))
		must(t, os.Mkdir(dir, 0o755))
		for _, file := range append(agentFiles(), leadFile) {
			must(t, os.WriteFile(filepath.Join(dir, file), []byte(original), 0o644))
		}
	}
	w := &workload{t, ctx, size, connect("client"), connect("observer"), make(chan uint64, 1000*size.tasks)}
	go func() {
		defer close(w.feed) // which shows as a gap
		_ = w.observer.Events(ctx, client.EventQuery{Follow: true}, func(event *pb.Event) error {
			w.feed <- event.GetSequence()
			return nil
		})
	}()
	return w
}

// run returns the report of each task that ended.
func (w *workload) run() (ended []*pb.Report) {
	reports := make([]*pb.Report, w.size.tasks)
	var users errgroup.Group
	users.SetLimit(w.size.atOnce)
	for task := range reports {
		users.Go(func() error {
			limits := &pb.Limits{Tokens: int64(task%2) * 10_000_000} // so every second task is metered
			id, err := w.client.Submit(w.ctx, &pb.Task{Workspace: workspaceName, Prompt: folder(task), Allow: []string{"**"}, Limits: limits})
			if err == nil {
				reports[task], err = w.client.Watch(w.ctx, id, nil)
			}
			if err != nil {
				w.t.Errorf("%s (%s) did not end: %v", folder(task), id, err)
			}
			return nil
		})
	}
	must(w.t, users.Wait())
	for _, report := range reports {
		if report != nil {
			ended = append(ended, report)
		}
	}
	return ended
}

func (w *workload) log() (events []*pb.Event) {
	must(w.t, w.observer.Events(w.ctx, client.EventQuery{}, func(event *pb.Event) error {
		events = append(events, event)
		return nil
	}))
	return events
}

// followed returns what the observer was given, once it has got as far as the log.
func (w *workload) followed(log []*pb.Event) (sequences []uint64) {
	for sequence := range w.feed {
		if sequences = append(sequences, sequence); sequence >= log[len(log)-1].GetSequence() {
			break
		}
	}
	return sequences
}
