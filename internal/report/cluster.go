package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// QueueName returns a queue's name for people, such as "pool gpu".
func QueueName(name string) string {
	if pool, isPool := strings.CutPrefix(name, "run-"); isPool {
		return "pool " + pool
	}
	kind, _, _ := strings.Cut(name, "-")
	return kind + "s"
}

// Policy sums up who may have what written.
func Policy(policy *pb.ApprovalPolicy) string {
	who, reach := "anyone", "nothing"
	if !policy.GetAnyone() {
		who = cmp.Or(strings.Join(policy.GetApprovers(), ", "), "nobody")
	}
	if !policy.GetSelfApproval() {
		return "approved by " + who + ", but not by the submitter; --allow covers nothing"
	}
	return "approved by " + who + "; --allow may cover " + cmp.Or(strings.Join(policy.GetMaxAllow(), ", "), reach)
}

// Absences tells of the roles that work is waiting for.
func Absences(cluster *pb.Cluster) (absences []string) {
	worked := func(queue string) bool {
		return slices.ContainsFunc(cluster.GetProcesses(), func(process *pb.Presence) bool { return process.GetQueue() == queue })
	}
	if !worked("task-shared") {
		absences = append(absences, "No coordinator answers, so no task moves and the queues are not shown.")
	}
	for _, queue := range cluster.GetQueues() {
		if jobs := queue.GetWaiting() + queue.GetHeld(); jobs > 0 && !worked(queue.GetName()) {
			absences = append(absences, fmt.Sprintf("Nobody takes the %s in %s.", text.Count(jobs, "job"), QueueName(queue.GetName())))
		}
	}
	return absences
}
