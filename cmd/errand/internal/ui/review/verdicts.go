package review

import (
	"context"
	"strings"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Verdicts are a person's answers to a change. Each names a proposal as [client.Seen] does.
type Verdicts struct {
	// Rejected has the proposals by the reason given.
	Rejected map[string][]string
	Approved []string
	// Hunks has those to keep, for an approved proposal that is not wanted whole.
	Hunks map[string][]int32
}

// Approval is one of the client's ways to approve.
type Approval func(ctx context.Context, proposals ...string) (*pb.ProposalList, error)

// Send rejects and narrows first, since that also rejects the commits which hold such a file. What is approved is then written as one change.
func (v Verdicts) Send(ctx context.Context, c *client.Client, approve Approval) (*pb.ProposalList, error) {
	changed := map[string]*pb.Proposal{}
	note := func(list *pb.ProposalList, err error) error {
		for _, proposal := range list.GetProposals() {
			changed[proposal.GetId()] = proposal
		}
		return err
	}
	stillOpen := func(seen []string) (open []string) {
		for _, named := range seen {
			id, _, _ := strings.Cut(named, "@")
			if now := changed[id]; now == nil {
				open = append(open, named)
			} else if taskstate.Undecided(now) {
				open = append(open, client.Seen(now))
			}
		}
		return open
	}
	for reason, seen := range v.Rejected {
		if err := note(c.Reject(ctx, reason, stillOpen(seen)...)); err != nil {
			return nil, err
		}
	}
	for seen, hunks := range v.Hunks {
		if err := note(c.KeepHunks(ctx, seen, hunks...)); err != nil {
			return nil, err
		}
	}
	return approve(ctx, stillOpen(v.Approved)...)
}
