package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/ids"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Tell puts a person's stop, message or leaving into an inbox. A guest's goes through a coordinator or a toolhost, who adds their name.
func (b *Bus) Tell(ctx context.Context, task, run string, event *pb.Event) error {
	if !b.Guest() {
		return b.Post(ctx, Inbox(task, run), event)
	}
	encoded, err := proto.Marshal(event)
	if err != nil {
		return err
	}
	return b.submitViaOwner(ctx, &pb.Job{Task: task, Run: run, InboxEvent: encoded})
}

// EraseCampaign erases one that is not running. A guest has to be its owner or an approver.
func (b *Bus) EraseCampaign(ctx context.Context, id string) error {
	if !b.Guest() {
		return b.Erase(ctx, id)
	}
	return b.submitViaOwner(ctx, &pb.Job{Task: id, Erase: true})
}

// actFor does what a guest has asked, in their name.
func (b *Bus) actFor(ctx context.Context, user string, job *pb.Job) error {
	isCampaign := strings.HasPrefix(job.GetTask(), ids.CampaignPrefix)
	if isCampaign != (job.GetCampaign() != nil || job.GetErase()) && job.GetInboxEvent() == nil {
		return errors.New("its id is of the wrong kind")
	}
	if isCampaign {
		if err := b.mayChangeCampaign(ctx, user, job); err != nil {
			return err
		}
	}
	switch {
	case job.GetInboxEvent() != nil:
		return b.tellFor(ctx, user, job)
	case job.GetErase():
		if open, err := b.OpenTasks(ctx, job.GetTask()); err != nil || len(open) > 0 {
			return cmp.Or(err, errors.New("the campaign is running: stop it first"))
		}
		return b.Erase(ctx, job.GetTask())
	}
	return b.SubmitFor(ctx, user, job)
}

// tellFor takes only what a person may say, so that nobody passes for the lead or for somebody else.
func (b *Bus) tellFor(ctx context.Context, user string, job *pb.Job) error {
	asked, event := new(pb.Event), new(pb.Event)
	if err := proto.Unmarshal(job.GetInboxEvent(), asked); err != nil {
		return err
	}
	switch kind := asked.GetKind().(type) {
	case *pb.Event_Stop:
		event.Kind = &pb.Event_Stop{Stop: &pb.Stop{Reason: pb.StopReason_STOP_REASON_STOPPED, By: user}}
	case *pb.Event_Steer:
		event.Kind = &pb.Event_Steer{Steer: &pb.Steer{Text: kind.Steer.GetText(), Key: kind.Steer.GetKey(), By: user}}
	case *pb.Event_Leave:
		event.Kind = kind
	default:
		return errors.New("a person can only stop, steer or leave a run")
	}
	return b.Post(ctx, Inbox(job.GetTask(), job.GetRun()), event)
}

// mayChangeCampaign lets in whoever first ran a campaign, and the approvers of the toolhosts that publish it.
func (b *Bus) mayChangeCampaign(ctx context.Context, user string, job *pb.Job) error {
	first, err := b.Submitted(ctx, &pb.Job{Task: job.GetTask(), Campaign: new(pb.CampaignRequest), Epoch: 1})
	if err != nil || first == nil || first.GetBy() == user {
		return err
	}
	may, others := false, []string{first.GetBy()}
	_, err = b.ping(ctx, b.toolhostPing(Repositories), func(toolhost *pb.Presence) bool {
		policy := toolhost.GetPolicy()
		// Where nobody is named and the owner may not publish, somebody else has to be able to follow it.
		may = slices.Contains(policy.GetApprovers(), user) || policy.GetAnyone() && !policy.GetSelfApproval() && job.GetCampaign().GetFollow() != nil
		others = append(others, policy.GetApprovers()...)
		return !may
	})
	if err != nil || may {
		return err
	}
	return fmt.Errorf("the campaign is %s's, and only they or an approver may change it. Ask %s", first.GetBy(), strings.Join(slices.Compact(slices.Sorted(slices.Values(others))), " or "))
}

// Contributors returns the named people who have steered a task, answered its agents, or edited its proposals.
func (b *Bus) Contributors(ctx context.Context, task string) (names []string, err error) {
	for _, subject := range []Subject{Inboxes(task), Subject(logPrefix + token(task) + ".question.*"), Proposals(task)} {
		if _, err := b.Read(ctx, subject, 0, func(event *pb.Event) error {
			names = append(append(names, event.GetSteer().GetBy()), event.GetProposal().GetAmendment().GetEditedBy()...)
			if question := event.GetQuestion(); question.GetAccess() == nil { // a grant of access is an approval, and shapes no change
				names = append(names, question.GetAnsweredBy())
			}
			names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}
