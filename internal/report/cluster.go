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
	if policy == nil {
		return "no policy: anyone may approve"
	}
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

// Publishing sums up which repositories a toolhost checks out, and who may publish to them. It is empty for other processes.
func Publishing(process *pb.Presence) string {
	if len(process.GetRepositories()) == 0 {
		return ""
	}
	who, _, _ := strings.Cut(Policy(process.GetPolicy()), ";")
	return strings.Join(process.GetRepositories(), ", ") + "; " + who
}
