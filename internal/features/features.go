// Package features names what a job can need beyond the first release. A process that lacks one leaves the job for another.
package features

import (
	"slices"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Only a coordinator needs these: it turns them into the prompts and grants that any worker takes.
const (
	readOnly    = "read_only"
	untrusted   = "untrusted"
	attachments = "attachments"
)

// All is what this build can do.
var All = []string{readOnly, untrusted, attachments}

// Of returns what a task needs of its coordinator.
func Of(task *pb.Task) (needed []string) {
	for i, needs := range []bool{task.GetReadOnly(), task.GetUntrusted(), len(task.GetAttachments()) > 0} {
		if needs {
			needed = append(needed, All[i])
		}
	}
	return needed
}

// ForWorkers returns those of a task's features that its workers need too.
func ForWorkers(needed []string) []string {
	return slices.DeleteFunc(slices.Clone(needed), func(feature string) bool {
		return feature == readOnly || feature == untrusted || feature == attachments
	})
}
