package gate

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// held holds for a proposal that is accepted and has not been released.
func held(proposal *pb.Proposal) bool {
	return proposal.GetAccepted() && proposal.GetState() == proposed
}

// release writes what the task has accepted and nobody else need see, and passes the rest to a person.
func (t *transaction) release(ctx context.Context, partial bool) error {
	if t.Check != nil {
		return t.releaseChecked(ctx, partial)
	}
	group, err := t.fitting(ctx, held)
	if err != nil {
		return err
	}
	obstacles, err := t.obstacles(ctx, group)
	if err != nil {
		return err
	}
	for _, proposal := range group {
		obstacle := obstacles[proposal.GetId()]
		if partner := t.book.get(proposal.GetPartner()); obstacle == "" && obstacles[partner.GetId()] != "" {
			obstacle = "it is one move with " + partner.GetPath() + ", which needs approval"
		}
		t.writeUnless(proposal, obstacle, nil)
	}
	return nil
}

// releaseChecked treats all that the task has accepted as one change, since it is together that it is checked.
func (t *transaction) releaseChecked(ctx context.Context, partial bool) error {
	group, err := t.fitting(ctx, taskstate.Waiting)
	if err != nil || len(group) == 0 {
		return err
	}
	runs := map[string]bool{}
	for _, proposal := range group {
		runs[proposal.GetRun()] = true
	}
	var shared string
	for _, other := range t.book.where(func(other *pb.Proposal) bool {
		return runs[other.GetRun()] && taskstate.Undecided(other) && !taskstate.Waiting(other) && !taskstate.IsAction(other)
	}) {
		partial, shared = partial || other.GetState() == proposed, "it goes with "+other.GetPath()+", which is undecided"
	}
	if partial {
		t.hold(group, "accepted; the required checks run once the rest of the change is in")
		return nil
	}
	checks := t.checksOn(group, true)
	if checks == nil {
		t.hold(group, "accepted; the required checks are running")
		return nil
	}
	obstacles, err := t.obstacles(ctx, group)
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(group, func(proposal *pb.Proposal) bool { return obstacles[proposal.GetId()] != "" }); at >= 0 {
		shared = "it was checked together with " + group[at].GetPath() + ", which needs approval"
	}
	for i, proposal := range group {
		t.writeUnless(proposal, cmp.Or(failures(checks), obstacles[proposal.GetId()], shared), copyFor(i, checks))
	}
	return nil
}

// fitting returns the proposals that qualify and can be written over their files.
func (t *transaction) fitting(ctx context.Context, qualifies func(*pb.Proposal) bool) ([]*pb.Proposal, error) {
	for _, proposal := range t.book.where(qualifies) {
		if _, err := t.fits(ctx, proposal); err != nil {
			return nil, err
		}
	}
	return t.book.where(qualifies), nil // the others are superseded or in conflict now
}

// obstacles says, by id, why proposals need a person.
func (t *transaction) obstacles(ctx context.Context, group []*pb.Proposal) (map[string]string, error) {
	found := map[string]string{}
	if t.branch != nil && t.branch.Remote() {
		return found, nil
	}
	for _, proposal := range group {
		grant, err := t.Grant(ctx, proposal.GetRun())
		if err != nil {
			return nil, err
		}
		if caution := t.caution(proposal); caution != "" {
			found[proposal.GetId()] = caution + ", and that " + taskstate.AlwaysAsks
		} else {
			found[proposal.GetId()] = t.NeedsPerson(grant, proposal.GetPath())
		}
	}
	return found, nil
}

// caution says what about a proposal no allow-list covers, or is empty.
func (t *transaction) caution(proposal *pb.Proposal) string {
	switch {
	case proposal.GetAddsMask():
		return "it has the mask of a secret where a value belongs"
	case proposal.GetAddsSecret():
		return "it adds a secret"
	}
	return t.Files.Caution(proposal.GetPath())
}

func (t *transaction) hold(group []*pb.Proposal, reason string) {
	for _, proposal := range group {
		if held(proposal) && proposal.GetReason() != reason {
			t.change(proposal, proposed, reason)
		}
	}
}

// writeUnless stages a proposal's write, or passes it to a person. Checks, if any, replace those on record.
func (t *transaction) writeUnless(proposal *pb.Proposal, obstacle string, checks []*pb.Check) {
	sameChecks := checks == nil || slices.EqualFunc(checks, proposal.GetChecks(), func(a, b *pb.Check) bool { return a.GetId() == b.GetId() })
	switch {
	case obstacle == "":
		proposal = t.apply(proposal)
	case proposal.GetState() == awaiting && proposal.GetReason() == obstacle && sameChecks:
		return // a new revision would void what a person is looking at
	default:
		proposal = t.change(proposal, awaiting, obstacle)
	}
	if !sameChecks {
		proposal.Checks = checks
	}
}
