package gate

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// adopt copies an earlier task's waiting files into this one, and then retires them there. A crash between
// the two leaves both, of which the later to be approved finds its change made, until the request is repeated.
func (t *transaction) adopt(ctx context.Context, request *pb.Adopt) error {
	task := t.request.GetTask()
	earlier, err := t.ledgers.current(ctx, request.GetEarlier())
	if err != nil {
		return err
	}
	var copies, retired []*pb.Proposal
	for _, old := range earlier.where(func(old *pb.Proposal) bool { return old.GetWorkspace() == t.name && !taskstate.IsAction(old) }) {
		id := ids.Carried(old.GetId(), task)
		t.reported[id] = true
		if !taskstate.AwaitsApproval(old) || !old.GetAccepted() && !request.GetUnaccepted() {
			continue
		}
		next := proto.CloneOf(old)
		next.Id, next.Task, next.Run, next.Conversation = id, task, request.GetRun(), request.GetConversation()
		next.Revision, next.Inherited = 1, true
		if err := t.moveContents(ctx, next, old.GetConversation()); err != nil { // in format 1 each task stored its own
			return err
		}
		if old.GetPartner() != "" {
			next.Partner = ids.Carried(old.GetPartner(), task)
		}
		if !old.GetAccepted() {
			next.State, next.Reason = proposed, "left unreviewed by "+old.GetTask()
		}
		old = proto.CloneOf(old)
		old.State, old.Reason, old.Successor, old.CarriedTo, old.Checks = superseded, "it goes on in "+task, id, task, nil
		old.ReasonCode = pb.ReasonCode_REASON_CODE_UNSPECIFIED
		old.Revision++
		copies, retired = append(copies, next), append(retired, old)
	}
	if err := t.record(ctx, copies); err != nil {
		return err
	}
	return t.record(ctx, retired)
}
