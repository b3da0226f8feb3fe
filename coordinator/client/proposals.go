package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// Catalog returns the agents that a workspace's toolhost offers now.
func (c *Client) Catalog(ctx context.Context, workspace string) (*pb.Catalog, error) {
	return c.CatalogFor(ctx, &pb.Task{Workspace: workspace})
}

// CatalogFor returns what a task's agents would get: instructions, skills, servers and tools too.
func (c *Client) CatalogFor(ctx context.Context, task *pb.Task) (*pb.Catalog, error) {
	response, err := c.gate(ctx, task.GetWorkspace(), &pb.GateRequest{Operation: &pb.GateRequest_Describe{Describe: &pb.Describe{Untrusted: task.GetUntrusted(), Checkout: task.GetCheckout()}}})
	return response.GetCatalog(), err
}

// Patches returns the diff of a proposal, or those of a run or a task, less the ones that others superseded.
// A move is two proposals: the one for the new path has the diff of both. Paths are relative to the repository's root.
func (c *Client) Patches(ctx context.Context, id string) (*pb.PatchList, error) {
	return c.patches(ctx, id, patch.Of)
}

// PatchesForModel is [Client.Patches] for a model that reviews: secrets are masked, and binary data is left out.
func (c *Client) PatchesForModel(ctx context.Context, id string) (*pb.PatchList, error) {
	return c.patches(ctx, id, patch.ForModel)
}

// Lookup returns the proposals that the ids of proposals, runs or tasks stand for, as they are now.
func (c *Client) Lookup(ctx context.Context, ids ...string) (*pb.ProposalList, error) {
	list, chooser := new(pb.ProposalList), c.chooser()
	for _, id := range ids {
		id, _, _ = strings.Cut(id, revisionMark)
		proposals, err := chooser.choose(ctx, id, func(*pb.Proposal) bool { return true })
		if err != nil {
			return nil, err
		}
		list.Proposals = append(list.Proposals, proposals...)
	}
	return list, c.markWriting(ctx, list.GetProposals())
}

func (c *Client) patches(ctx context.Context, id string, diffOf func(context.Context, patch.Blobs, *pb.Proposal) ([]byte, error)) (*pb.PatchList, error) {
	id, _, _ = strings.Cut(id, revisionMark)
	proposals, err := c.chooser().choose(ctx, id, func(proposal *pb.Proposal) bool {
		return proposal.GetState() != pb.ProposalState_PROPOSAL_STATE_SUPERSEDED
	})
	if err == nil {
		err = c.markWriting(ctx, proposals)
	}
	if err != nil {
		return nil, err
	}
	list := &pb.PatchList{Patches: make([]*pb.Patch, len(proposals))}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(maxConcurrentDiffs)
	for i, proposal := range proposals {
		reads.Go(func() error {
			diff, err := diffOf(ctx, c.bus, proposal)
			list.Patches[i] = &pb.Patch{Proposal: proposal, Diff: diff}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return list, nil
}

// maxConcurrentDiffs overlaps the reads of contents. Each may hold two files of 16 MiB.
const maxConcurrentDiffs = 8

const revisionMark = "@"

// Seen returns a proposal's id with its revision, such as "prop_…@3". A decision
// on that is refused if the proposal, or a result of its checks, has changed since.
func Seen(proposal *pb.Proposal) string {
	return fmt.Sprint(proposal.GetId(), revisionMark, proposal.GetRevision())
}

func parseSeen(named string) (id string, revision int32, pinned bool, err error) {
	id, digits, pinned := strings.Cut(named, revisionMark)
	seen, err := strconv.ParseInt(digits, 10, 32)
	if pinned && (err != nil || !strings.HasPrefix(id, ids.ProposalPrefix)) {
		return "", 0, false, errorf(ErrInvalid, "%s is no proposal with a revision; write one as prop_…@2", named)
	}
	return id, int32(seen), pinned, nil
}

// Approve writes proposals, as a person's decision. The id of a run or a task
// means its undecided ones, and a task's files are written all or none, once the required checks pass. It returns
// what it changed, also with [ErrRefused]: a merge to review, say. See [Seen].
func (c *Client) Approve(ctx context.Context, ids ...string) (*pb.ProposalList, error) {
	return c.decide(ctx, ids, undecided, func(decision *pb.Decision) *pb.GateRequest {
		return &pb.GateRequest{Operation: &pb.GateRequest_Approve{Approve: decision}}
	})
}

// ApproveDespiteChecks is [Client.Approve] without the required checks. A failure that is on record stays there.
func (c *Client) ApproveDespiteChecks(ctx context.Context, ids ...string) (*pb.ProposalList, error) {
	return c.decide(ctx, ids, undecided, func(decision *pb.Decision) *pb.GateRequest {
		decision.DespiteChecks = true
		return &pb.GateRequest{Operation: &pb.GateRequest_Approve{Approve: decision}}
	})
}

// ApproveAlways is [Client.Approve], and also adds the paths to the workspace's allow-list.
func (c *Client) ApproveAlways(ctx context.Context, ids ...string) (*pb.ProposalList, error) {
	return c.decide(ctx, ids, undecided, func(decision *pb.Decision) *pb.GateRequest {
		decision.Always = true
		return &pb.GateRequest{Operation: &pb.GateRequest_Approve{Approve: decision}}
	})
}

// Accept accepts proposals as a lead would: each is written only if the allow-list covers it, and otherwise awaits a person.
func (c *Client) Accept(ctx context.Context, ids ...string) (*pb.ProposalList, error) {
	return c.decide(ctx, ids, undecided, func(decision *pb.Decision) *pb.GateRequest {
		return &pb.GateRequest{Operation: &pb.GateRequest_Accept{Accept: decision}}
	})
}

// Reject rejects proposals for good. A lead that is still running hears the reason.
func (c *Client) Reject(ctx context.Context, reason string, ids ...string) (*pb.ProposalList, error) {
	return c.reject(ctx, reason, false, ids)
}

// Decline is Reject for a model that reviews, as Accept is. The record says that no person decided.
func (c *Client) Decline(ctx context.Context, reason string, ids ...string) (*pb.ProposalList, error) {
	return c.reject(ctx, reason, true, ids)
}

func (c *Client) reject(ctx context.Context, reason string, byModel bool, ids []string) (*pb.ProposalList, error) {
	return c.decide(ctx, ids, undecided, func(decision *pb.Decision) *pb.GateRequest {
		decision.Reason, decision.ByModel = secret.Mask(strings.ToValidUTF8(reason, "\uFFFD")), byModel
		return &pb.GateRequest{Operation: &pb.GateRequest_Reject{Reject: decision}}
	})
}

// Undo takes back the applied proposals of a proposal, run or task, all or none, and keeps later edits by others.
func (c *Client) Undo(ctx context.Context, id string) (*pb.ProposalList, error) {
	return c.decide(ctx, []string{id}, applied, func(decision *pb.Decision) *pb.GateRequest {
		return &pb.GateRequest{Operation: &pb.GateRequest_Undo{Undo: decision}}
	})
}

// eligibility is which proposals a decision can apply to.
type eligibility struct {
	word    string
	matches func(*pb.Proposal) bool
}

var (
	// An action that is running counts, since only the gate can tell whether a crash left it so.
	undecided = eligibility{"undecided", func(proposal *pb.Proposal) bool { return taskstate.Undecided(proposal) || taskstate.Running(proposal) }}
	applied   = eligibility{"applied", func(proposal *pb.Proposal) bool {
		return proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_APPLIED
	}}
)

// decide also completes an approval or an undo of an upload that reached the cluster, and was interrupted before it reached the folder.
func (c *Client) decide(ctx context.Context, ids []string, eligible eligibility, request func(*pb.Decision) *pb.GateRequest) (*pb.ProposalList, error) {
	changed, refusal := c.askGates(ctx, ids, eligible, request)
	kind, wanted := request(new(pb.Decision)), pb.ProposalState_PROPOSAL_STATE_APPLIED
	if kind.GetUndo() != nil {
		wanted = pb.ProposalState_PROPOSAL_STATE_UNDONE
	}
	if c.folders == nil || changed != nil || !errors.Is(refusal, ErrRefused) || kind.GetApprove() == nil && kind.GetUndo() == nil {
		return changed, refusal
	}
	named, err := c.Lookup(ctx, ids...)
	done := change.Change(named.GetProposals()).Where(func(proposal *pb.Proposal) bool { return proposal.GetState() == wanted })
	if err != nil || len(done) == 0 {
		return nil, refusal
	}
	wrote, err := c.folders.Finish(ctx, done[0].GetWorkspace())
	if err != nil || !wrote || slices.ContainsFunc(named.GetProposals(), eligible.matches) {
		return nil, cmp.Or(err, refusal)
	}
	return &pb.ProposalList{Proposals: done}, nil
}

// askGates checks every id before it changes anything, then asks the gate of each task.
func (c *Client) askGates(ctx context.Context, ids []string, eligible eligibility, request func(*pb.Decision) *pb.GateRequest) (*pb.ProposalList, error) {
	var picked change.Change
	chooser, chosen, revisions := c.chooser(), map[string]bool{}, map[string]int32{}
	for _, named := range ids {
		id, seen, pinned, err := parseSeen(named)
		if err != nil {
			return nil, err
		}
		proposals, err := chooser.choose(ctx, id, eligible.matches)
		if err != nil {
			return nil, err
		}
		if len(proposals) == 0 {
			return nil, errorf(ErrRefused, "%s has no %s proposal", id, eligible.word)
		}
		for _, proposal := range proposals {
			if bus.IsCheckout(proposal.GetWorkspace()) {
				return nil, errorf(ErrRefused, "%s is part of a campaign, where publishing is the approval: see 'errand campaign list'", id)
			}
			if !eligible.matches(proposal) {
				return nil, errorf(ErrRefused, "%s", report.AlreadyDecided(proposal))
			}
			if !chosen[proposal.GetId()] {
				picked, chosen[proposal.GetId()] = append(picked, proposal), true
			}
			if pinned && strings.HasPrefix(proposal.GetId(), id) {
				revisions[proposal.GetId()] = seen
			}
		}
	}
	changed, batches := new(pb.ProposalList), picked.ByTask()
	if len(batches) > 1 && request(new(pb.Decision)).GetApprove() != nil {
		// Every task's files go before any action, which cannot be taken back. A gate orders them only within one task.
		files, actions := picked.FilesAndActions()
		batches = append(files.ByTask(), actions.ByTask()...)
	}
	for _, batch := range batches {
		asking := request(decisionOn(batch, revisions))
		asking.Task = batch[0].GetTask()
		response, err := c.gate(ctx, batch[0].GetWorkspace(), asking)
		changed.Proposals, changed.Notice = append(changed.Proposals, response.GetProposals()...), cmp.Or(response.GetNotice(), changed.GetNotice())
		if err != nil {
			return changed, err
		}
	}
	return changed, nil
}

func decisionOn(proposals []*pb.Proposal, revisions map[string]int32) *pb.Decision {
	decision := &pb.Decision{Revisions: map[string]int32{}}
	for _, proposal := range proposals {
		decision.Proposals = append(decision.Proposals, proposal.GetId())
		if seen, pinned := revisions[proposal.GetId()]; pinned {
			decision.Revisions[proposal.GetId()] = seen
		}
	}
	return decision
}

// gate does not wait for an absent toolhost: a person is waiting for the answer.
func (c *Client) gate(ctx context.Context, workspace string, request *pb.GateRequest) (*pb.GateResponse, error) {
	toolhost := bus.Toolhost{Bus: c.bus, Workspace: workspace, Waits: func(wait *pb.Notice) error {
		if wait.GetQuiet() { // it is there, and busy
			return nil
		} else if workspace == bus.Repositories {
			return errorf(ErrNoToolhost, "no toolhost may reach %s: start 'errand toolhost --repos GLOB'", request.GetPublish().GetRepository())
		}
		return errorf(ErrNoToolhost, "%s: start 'errand toolhost' beside it", wait.GetText())
	}}
	ask := func() (*pb.GateResponse, error) { return toolhost.Gate(ctx, request) }
	var response *pb.GateResponse
	var err error
	if c.folders != nil {
		response, err = c.folders.Decide(ctx, workspace, request, ask)
	} else {
		response, err = ask()
	}
	if err == nil && response.GetRefusal() != "" {
		err = errorf(ErrRefused, "%s", response.GetRefusal())
	}
	return response, err
}

// chooser finds proposals by id. It reads each task once, however many of its proposals are named.
type chooser struct {
	*Client
	tasks map[string]*taskstate.Fold
}

func (c *Client) chooser() chooser { return chooser{c, map[string]*taskstate.Fold{}} }

// choose returns the proposal with that id and the other half of its move, or those of a run or a task that qualify.
func (c chooser) choose(ctx context.Context, prefix string, qualifies func(*pb.Proposal) bool) ([]*pb.Proposal, error) {
	fold, id, err := c.find(ctx, prefix)
	if err != nil {
		return nil, err
	}
	if proposal := fold.Proposal(id); proposal != nil {
		proposal, err = c.follow(ctx, proposal)
		if partner := c.tasks[proposal.GetTask()].Proposal(proposal.GetPartner()); partner != nil {
			return []*pb.Proposal{proposal, partner}, err
		}
		return []*pb.Proposal{proposal}, err
	}
	if len(fold.Proposals()) == 0 {
		_, _, err = c.reportAndJob(ctx, fold.ID) // it may not exist
	}
	var proposals []*pb.Proposal
	for _, proposal := range fold.Proposals() {
		if id != fold.ID && id != proposal.GetRun() {
			continue
		}
		if proposal, err = c.follow(ctx, proposal); err != nil {
			return nil, err
		} else if qualifies(proposal) {
			proposals = append(proposals, proposal)
		}
	}
	return proposals, err
}

// follow returns a proposal in its current state in the follow-up that took it over, so that its old id keeps working.
func (c chooser) follow(ctx context.Context, proposal *pb.Proposal) (*pb.Proposal, error) {
	for task := proposal.GetCarriedTo(); task != ""; task = proposal.GetCarriedTo() {
		if c.tasks[task] == nil {
			fold, err := taskstate.Read(ctx, c.bus, task, bus.Proposals(task))
			if err != nil {
				return proposal, err
			}
			c.tasks[task] = fold
		}
		successor := c.tasks[task].Proposal(proposal.GetSuccessor())
		if successor == nil { // it was pruned
			break
		}
		proposal = successor
	}
	return proposal, nil
}

func (c chooser) find(ctx context.Context, prefix string) (*taskstate.Fold, string, error) {
	for _, fold := range c.tasks {
		if fold.Proposal(prefix) != nil {
			return fold, prefix, nil
		}
	}
	task, id, err := c.locate(ctx, prefix)
	if err == nil && c.tasks[task] == nil {
		c.tasks[task], err = taskstate.Read(ctx, c.bus, task, bus.Proposals(task))
	}
	return c.tasks[task], id, err
}

// proposals returns the latest state of each proposal on a subject, in the order made.
func (c *Client) proposals(ctx context.Context, subject bus.Subject) ([]*pb.Proposal, error) {
	fold, err := taskstate.Read(ctx, c.bus, "", subject)
	return fold.Proposals(), err
}
