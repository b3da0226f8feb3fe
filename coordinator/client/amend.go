package client

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// KeepHunks narrows an undecided proposal to some hunks of its diff, counted from 1. Like the other
// amendments it writes nothing, and the model hears what differs from its version. See [Seen].
func (c *Client) KeepHunks(ctx context.Context, id string, hunks ...int32) (*pb.ProposalList, error) {
	return c.amend(ctx, id, func(_ *pb.Proposal, request *pb.Amend) error {
		request.Version = &pb.Amend_Hunks{Hunks: &pb.Hunks{Numbers: hunks}}
		return nil
	})
}

// Replace has an undecided proposal write a person's own content. That also settles a conflict.
func (c *Client) Replace(ctx context.Context, id string, content []byte) (*pb.ProposalList, error) {
	return c.amend(ctx, id, func(proposal *pb.Proposal, request *pb.Amend) error {
		switch {
		case secret.HoldsPrivateKey(content):
			return errorf(ErrInvalid, "that version holds a private key, which errand does not store: write the file yourself, and reject the proposal")
		case taskstate.InConflict(proposal) && markers().Match(content):
			return errorf(ErrInvalid, "that version still has conflict markers: keep one side of each, or both, and delete the markers")
		}
		hash, err := c.bus.PutBlob(ctx, proposal.GetConversation(), content)
		request.Version = &pb.Amend_Content{Content: hash}
		return err
	})
}

var markers = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^(<{7,} yours|>{7,} the agent's)\r?$`) })

// TakeAgents settles a conflict: the proposal now replaces the file, with the later changes that are in it, by the agent's version.
func (c *Client) TakeAgents(ctx context.Context, id string) (*pb.ProposalList, error) {
	return c.amend(ctx, id, func(_ *pb.Proposal, request *pb.Amend) error {
		request.Version = &pb.Amend_Agents{Agents: true}
		return nil
	})
}

// amend returns the amended proposal first, and then any others that changed with it.
func (c *Client) amend(ctx context.Context, named string, complete func(*pb.Proposal, *pb.Amend) error) (*pb.ProposalList, error) {
	id, revision, pinned, err := parseSeen(named)
	if err != nil {
		return nil, err
	}
	proposal, err := c.Proposal(ctx, id)
	if err != nil {
		return nil, err
	}
	if !taskstate.Undecided(proposal) {
		return nil, errorf(ErrRefused, "%s", report.AlreadyDecided(proposal))
	}
	request := &pb.Amend{Proposal: proposal.GetId(), Revision: proposal.GetRevision()}
	if pinned {
		request.Revision = revision
	}
	if err := complete(proposal, request); err != nil {
		return nil, err
	}
	response, err := c.gate(ctx, proposal.GetWorkspace(), &pb.GateRequest{Task: proposal.GetTask(), Operation: &pb.GateRequest_Amend{Amend: request}})
	isAmended := func(other *pb.Proposal) bool { return other.GetId() == proposal.GetId() }
	changed := change.Change(response.GetProposals())
	return &pb.ProposalList{Proposals: append(changed.Where(isAmended), slices.DeleteFunc(changed, isAmended)...)}, err
}

// Content returns the file as a proposal would write it. For a conflict it has both sides, between conflict markers, if they are text.
func (c *Client) Content(ctx context.Context, proposal *pb.Proposal) ([]byte, error) {
	hash := proposal.GetHash()
	if taskstate.InConflict(proposal) {
		hash = cmp.Or(proposal.GetConflict().GetMarked(), hash, proposal.GetConflict().GetCurrent())
	}
	file, err := patch.Load(ctx, c.bus, proposal.GetConversation(), cmp.Or(hash, proposal.GetBase()), 0)
	return file.Content, err
}

// Patch returns one proposal's diff, at a cost that does not depend on how many others its task has.
// That of a conflict goes from the file as it was found to [Client.Content], and so shows both sides.
func (c *Client) Patch(ctx context.Context, id string) (*pb.Patch, error) {
	proposal, err := c.Proposal(ctx, id)
	if err != nil {
		return nil, err
	}
	shown := proposal
	if conflict := proposal.GetConflict(); conflict != nil && taskstate.InConflict(proposal) {
		shown = &pb.Proposal{
			Path: proposal.GetPath(), Conversation: proposal.GetConversation(), Mode: proposal.GetMode(),
			Base: conflict.GetCurrent(), Hash: cmp.Or(conflict.GetMarked(), proposal.GetHash()),
		}
	}
	diff, err := patch.Of(ctx, c.bus, shown)
	return &pb.Patch{Proposal: proposal, Diff: diff}, err
}

// Proposal returns one proposal in its current state, in the follow-up that has taken it over if there is one.
func (c *Client) Proposal(ctx context.Context, id string) (*pb.Proposal, error) {
	if !strings.HasPrefix(id, ids.ProposalPrefix) {
		return nil, errorf(ErrInvalid, "%s is no proposal: give a %s id, as 'errand proposals' lists them", id, ids.ProposalPrefix)
	}
	task, id, err := c.locate(ctx, id)
	found := []*pb.Proposal{nil}
	for err == nil && task != "" {
		var event *pb.Event
		event, err = c.bus.Last(ctx, bus.Proposal(task, id))
		found[0] = cmp.Or(event.GetProposal(), found[0])
		task, id = event.GetProposal().GetCarriedTo(), event.GetProposal().GetSuccessor()
	}
	if err != nil || found[0] == nil {
		return nil, cmp.Or(err, notFound(id))
	}
	err = c.markWriting(ctx, found)
	return found[0], err
}
