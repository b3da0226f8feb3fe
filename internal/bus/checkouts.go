package bus

import (
	"context"
	"strings"

	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Repositories is the workspace under which the toolhosts that check repositories out answer together. No folder can have that name.
const Repositories = "(repositories)"

// CheckoutOf names the workspace of a task on a remote repository. Whichever toolhost holds the task's job in [Bus.Checkouts] serves it.
func CheckoutOf(repository, task string) string { return repository + "#" + task }

// IsCheckout reports whether a workspace's name is one of CheckoutOf's.
func IsCheckout(workspace string) bool {
	at := strings.LastIndexByte(workspace, '#')
	return at > 0 && ids.Whole(workspace[at+1:], ids.TaskPrefix)
}

// Checkouts is the queue of tasks that need a toolhost to check their repository out.
func (b *Bus) Checkouts() Queue { return Queue{checkoutJobs, b.route(sharedQueue)} }

// AskForCheckout queues a task for a toolhost, unless it is queued or held: a second toolhost would clone it for nothing.
func (b *Bus) AskForCheckout(ctx context.Context, task *pb.Task) error {
	job := &pb.Job{Task: task.GetId(), Request: &pb.Task{Workspace: task.GetWorkspace(), Checkout: &pb.Checkout{Repository: task.GetCheckout().GetRepository()}}}
	msg, err := b.pack(ctx, b.Checkouts().subjects()+token(task.GetId()), task.GetId(), job)
	if err == nil {
		_, err = b.storeAfter(ctx, msg, 0)
	}
	if hasCode(err, codeWrongLastMessage) {
		return nil
	}
	return err
}

// RepositoryHosts passes on the globs of each toolhost that checks repositories out, until more returns false.
func (b *Bus) RepositoryHosts(ctx context.Context, more func(globs []string) bool) error {
	_, err := b.ping(ctx, b.toolhostPing(Repositories), func(presence *pb.Presence) bool { return more(presence.GetRepositories()) })
	return err
}

// Uploads is the workspace under which the toolhosts that take people's folders answer together.
const Uploads = "(uploads)"

const uploadPrefix = "upload--"

// UploadOf names the workspace that is a user's folder. The folder is any text that tells it from their others.
func UploadOf(user, folder string) string { return uploadsOf(user) + ids.Digest(folder) }

func uploadsOf(user string) string { return uploadPrefix + ids.Digest(user) + "-" }

// IsUpload reports whether a workspace's name is one of UploadOf's.
func IsUpload(workspace string) bool {
	return strings.HasPrefix(workspace, uploadPrefix) && ValidName(workspace)
}

// OwnsUpload reports whether a workspace is the upload of a user's folder.
func OwnsUpload(user, workspace string) bool {
	return IsUpload(workspace) && strings.HasPrefix(workspace, uploadsOf(user))
}
