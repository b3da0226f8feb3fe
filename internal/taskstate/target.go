package taskstate

import pb "github.com/errand/errand/proto/errand/v1"

// TargetKind is where a task's change ends up.
type TargetKind int

const (
	// Folder is the person's own files. A change is written as soon as it is allowed or approved.
	Folder TargetKind = iota
	// Branch is a branch of the folder's repository. What the task has accepted becomes a commit when it ends.
	Branch
	// Remote is a repository that a toolhost has cloned. Its commit waits in the log, and publishing it is the approval.
	Remote
)

// TargetOf returns the target of a task with this checkout, which may be nil.
func TargetOf(checkout *pb.Checkout) TargetKind {
	switch {
	case checkout == nil:
		return Folder
	case checkout.GetRepository() == "":
		return Branch
	}
	return Remote
}
