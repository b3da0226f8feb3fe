package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// User returns the NATS user in whose name this client submits and decides. It is empty on a server without errand's accounts.
func (c *Client) User(ctx context.Context) (string, error) { return c.bus.User(ctx) }

// Status returns the processes that answer within a second, their workspaces, and the queues.
func (c *Client) Status(ctx context.Context) (cluster *pb.Cluster, err error) {
	cluster = &pb.Cluster{NatsVersion: c.bus.NATSVersion()}
	if cluster.User, err = c.User(ctx); err != nil {
		return nil, err
	}
	cluster.Processes, cluster.Queues, err = c.bus.ListProcesses(ctx)
	slices.SortFunc(cluster.Processes, func(a, b *pb.Presence) int {
		return cmp.Or(cmp.Compare(a.GetRole(), b.GetRole()), cmp.Compare(a.GetQueue(), b.GetQueue()), cmp.Compare(a.GetWorkspace(), b.GetWorkspace()), cmp.Compare(a.GetHolder(), b.GetHolder()))
	})
	for _, process := range cluster.GetProcesses() {
		if name := process.GetWorkspace(); name != "" && !slices.ContainsFunc(cluster.GetWorkspaces(), func(w *pb.Workspace) bool { return w.GetName() == name }) {
			cluster.Workspaces = append(cluster.Workspaces, &pb.Workspace{Name: name, Folder: process.GetFolder(), Policy: process.GetPolicy()})
		}
	}
	return cluster, err
}

// Absences says which of a task's workspace and pool nobody serves now, and what is served instead. The task would wait for them.
func (c *Client) Absences(ctx context.Context, task *pb.Task) (warnings []string, err error) {
	pool := cmp.Or(task.GetPool(), bus.DefaultPool)
	served, err := c.bus.Served(ctx, task.GetWorkspace())
	if err != nil {
		return nil, err
	}
	hasConsumer, err := c.bus.HasConsumer(ctx, c.bus.Pool(pool))
	served = served || task.GetWorkspace() == ""
	if err != nil || served && hasConsumer {
		return nil, err
	}
	cluster, err := c.Status(ctx)
	var workspaces, pools []string
	for _, workspace := range cluster.GetWorkspaces() {
		workspaces = append(workspaces, workspace.GetName())
	}
	for _, process := range cluster.GetProcesses() {
		if name, isPool := strings.CutPrefix(process.GetQueue(), "run-"); isPool && !slices.Contains(pools, name) {
			pools = append(pools, name)
		}
	}
	if !served {
		warnings = append(warnings, absence("No toolhost serves the workspace", task.GetWorkspace(), workspaces))
	}
	if !hasConsumer {
		warnings = append(warnings, absence("No worker is in the pool", pool, pools))
	}
	return warnings, err
}

func absence(nobody, name string, others []string) string {
	instead := "There is no other."
	if len(others) > 0 {
		instead = "These exist: " + text.List(others, 20) + "."
	}
	return fmt.Sprintf("%s %s, so the work waits for one. %s", nobody, name, instead)
}
