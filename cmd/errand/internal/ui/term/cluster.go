package term

import (
	"cmp"
	"fmt"

	"github.com/errand/errand/cmd/errand/internal/ui/term/draw"
	"github.com/errand/errand/internal/report"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Cluster prints who serves what, and what waits. Local says that the server is this machine's broker.
func (p *Printer) Cluster(cluster *pb.Cluster, local bool) {
	width, server := p.outScreen.width(), "NATS "+draw.Line(cluster.GetNatsVersion())
	if user := cluster.GetUser(); user != "" {
		server += ", as " + draw.Bold.On(draw.Line(user))
	}
	processes := table{head: []string{"ROLE", "SERVES", "BUSY", "VERSION", "UP", "PROCESS"}}
	for _, process := range cluster.GetProcesses() {
		busy, unready := "-", ""
		if process.GetSlots() > 0 {
			busy = fmt.Sprintf("%d/%d", process.GetBusy(), process.GetSlots())
		}
		if cause := process.GetUnready(); cause != "" {
			unready = draw.Yellow.On("unready: " + draw.Line(cause))
		}
		processes.add([]string{
			draw.Line(process.GetRole()), draw.Line(cmp.Or(process.GetWorkspace(), report.QueueName(process.GetQueue()))), busy,
			draw.Line(process.GetVersion()), age(process.GetStartedAt()), draw.Line(process.GetHolder()),
		}, unready, draw.Line(report.Publishing(process)))
	}
	queues := table{head: []string{"QUEUE", "HELD", "WAITING", "OF BATCHES", "LAST TAKEN"}}
	for _, queue := range cluster.GetQueues() {
		taken := "-"
		if queue.GetStalled() != nil {
			taken = draw.Duration(queue.GetStalled().AsDuration()) + " ago"
		}
		queues.add([]string{draw.Line(report.QueueName(queue.GetName())), fmt.Sprint(queue.GetHeld()), fmt.Sprint(queue.GetWaiting()), fmt.Sprint(queue.GetWaitingBulk()), taken})
	}
	workspaces := table{head: []string{"WORKSPACE", "FOLDER"}}
	for _, workspace := range cluster.GetWorkspaces() {
		workspaces.add([]string{draw.Line(workspace.GetName()), draw.Line(workspace.GetFolder())}, draw.Line(report.Policy(workspace.GetPolicy())))
	}
	p.out(sections([]string{server}, processes.lines(width), queues.lines(width), workspaces.lines(width))...)
	absences := report.Absences(cluster)
	if local && len(cluster.GetProcesses()) == 0 {
		absences = []string{"Nothing serves here, and each command runs its own roles. For a cluster, give --server."}
	}
	for _, absence := range absences {
		p.Note(absence)
	}
}
