package gate

import (
	"path"

	"github.com/errand/errand/internal/change"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/taskstate"

	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// operation is one request. It takes several transactions if checks have to run between them.
type operation struct {
	*Gate
	Rules
	request *pb.GateRequest
	// tasks are those whose proposals it can change. Only a rewind has more than the request's own.
	tasks []string
	// reported has the ids of the proposals that the response lists.
	reported map[string]bool
	// displaced has the ids of those that an earlier transaction found superseded or in conflict.
	displaced map[string]bool
	checks    checkRuns
}

// transaction is the part of an operation that runs under the target's lock.
// It changes only its own copies of proposals and files, until it is enacted.
type transaction struct {
	*operation
	// unchecked asks for this change to be checked, and the transaction repeated.
	unchecked change.Change
	// approved are the actions to carry out once the files are written.
	approved change.Change
	// rewound are the turns that it takes back.
	rewound []string
	// remark is told beside a response that is no refusal.
	remark string

	proposals proposalSet
	// byPath has the ids of each path's proposals, in the order made.
	byPath map[string][]string
	// changed has the transaction's own copies, and own their ids.
	changed []*pb.Proposal
	own     map[string]bool
	staged  map[string]*stagedFile
}

type stagedFile struct{ disk, next version }

func (t *transaction) run(ctx context.Context, intents *bus.Appender) error {
	if writer := t.request.GetWriter(); writer != 0 {
		if last, err := t.bus.Last(ctx, bus.LeadJournal(t.request.GetTask())); err != nil {
			return err
		} else if last.GetWriter() != writer || last.GetReleased() != nil {
			return errFencedLead
		}
	}
	var turns []string
	if t.request.GetRewind() != nil {
		later, previous, err := t.turnsToRewind(ctx)
		if err != nil {
			return err
		}
		turns, t.tasks = later, slices.DeleteFunc(append([]string{previous}, later...), func(task string) bool { return task == "" })
	}
	stored, err := t.ledgers.across(ctx, t.tasks)
	if err != nil {
		return err
	}
	t.proposals, t.byPath, t.own, t.staged = stored.clone(), map[string][]string{}, map[string]bool{}, map[string]*stagedFile{}
	for _, id := range t.proposals.order {
		path := t.proposals.get(id).GetPath()
		t.byPath[path] = append(t.byPath[path], id)
	}

	t.abandonActions()
	if turns != nil {
		err = t.rewind(ctx, turns)
	} else {
		err = t.operate(ctx)
	}
	if err != nil && !isRefusal(err) {
		return err
	}
	if err := t.measure(ctx, stored); err != nil {
		return err
	}
	// A refusal writes nothing, but may have found a merge or a conflict that is worth recording.
	return cmp.Or(t.commit(ctx, intents), err)
}

// operate changes the transaction's copies. Only an approval, an undo, a commit and an acceptance that is not held stage any write.
func (t *transaction) operate(ctx context.Context) error {
	switch operation := t.request.GetOperation().(type) {
	case *pb.GateRequest_Propose:
		return t.propose(ctx, operation.Propose)
	case *pb.GateRequest_Adopt:
		return t.adopt(ctx, operation.Adopt)
	case *pb.GateRequest_Conclude:
		t.handToPerson()
		return nil
	case *pb.GateRequest_Reject:
		return t.reject(operation.Reject)
	case *pb.GateRequest_Amend:
		return t.amend(ctx, operation.Amend)
	case *pb.GateRequest_Undo:
		return t.undo(ctx, operation.Undo)
	case *pb.GateRequest_Approve:
		return t.approve(ctx, operation.Approve)
	case *pb.GateRequest_Accept:
		commits := t.target.Kind() != taskstate.Folder
		if commits && t.request.GetWriter() == 0 {
			return refuse("on a branch, only the task itself accepts files: approve them instead")
		}
		if err := t.accept(ctx, operation.Accept); err != nil || operation.Accept.GetHold() || commits {
			return err
		}
		return t.writeAccepted(ctx, operation.Accept.GetPartial())
	case *pb.GateRequest_MakeCommit:
		if t.target.Kind() == taskstate.Folder || t.request.GetWriter() == 0 {
			return refuse("only a task with a checkout commits")
		}
		for _, proposal := range t.proposals.where(wrote) { // the request may be a repeat
			t.reported[proposal.GetId()] = true
		}
		return t.writeAccepted(ctx, false)
	}
	return errors.ErrUnsupported
}

// chosen returns a decision's proposals with the other halves of their moves, in the order made, less those that are
// done. It refuses if one has changed since the decider saw it.
func (t *transaction) chosen(decision *pb.Decision, done func(*pb.Proposal) bool) (change.Change, error) {
	wanted := map[string]bool{}
	for _, id := range decision.GetProposals() {
		proposal := t.proposals.get(id)
		if proposal.GetWorkspace() != t.name {
			return nil, refuse("workspace %s has no proposal %s", t.name, id)
		}
		wanted[id], t.reported[id] = true, true
		if seen, named := decision.GetRevisions()[id]; named && seen != proposal.GetRevision() && !done(proposal) {
			return nil, refuse("nothing was decided, because %s (%s) has changed since it was shown. Look at it again", proposal.GetPath(), id)
		}
		if partner := t.proposals.get(proposal.GetPartner()); partner != nil {
			wanted[partner.GetId()], t.reported[partner.GetId()] = true, true
		}
	}
	return t.proposals.where(func(proposal *pb.Proposal) bool { return wanted[proposal.GetId()] && !done(proposal) }), nil
}

// at returns the first proposal for a path that qualifies, or nil.
func (t *transaction) at(path string, qualifies func(*pb.Proposal) bool) *pb.Proposal {
	for _, id := range t.byPath[path] {
		if proposal := t.proposals.get(id); qualifies(proposal) {
			return proposal
		}
	}
	return nil
}

// revise returns the transaction's own copy of a proposal, which is its next revision.
func (t *transaction) revise(proposal *pb.Proposal) *pb.Proposal {
	id := proposal.GetId()
	known := t.proposals.get(id)
	if t.own[id] {
		return known
	}
	if known == nil {
		t.byPath[proposal.GetPath()] = append(t.byPath[proposal.GetPath()], id)
	}
	proposal = proto.CloneOf(cmp.Or(known, proposal))
	proposal.Revision++
	t.proposals.put(proposal, t.proposals.entries[id].sequence)
	t.changed, t.own[id], t.reported[id] = append(t.changed, proposal), true, true
	return proposal
}

// setState moves a proposal to a state, and returns the transaction's own copy of it.
func (t *transaction) setState(proposal *pb.Proposal, state pb.ProposalState, reason string) *pb.Proposal {
	return t.setStateFor(proposal, state, taskstate.Reason{Text: reason})
}

// setStateFor is setState with a reason that has a code.
func (t *transaction) setStateFor(proposal *pb.Proposal, state pb.ProposalState, reason taskstate.Reason) *pb.Proposal {
	proposal = t.revise(proposal)
	t.displaced[proposal.GetId()] = state == superseded || state == conflict
	proposal.State, proposal.ReasonCode, proposal.Reason = state, reason.Code, strings.ToValidUTF8(reason.Text, "\uFFFD")
	if state == applied || state == rejected || state == undone {
		proposal.DecidedBy = t.By
	}
	return proposal
}

// file returns a path as it is on disk, and as this transaction would leave it.
func (t *transaction) file(name string) (*stagedFile, error) {
	if t.staged[name] != nil {
		return t.staged[name], nil
	}
	// Where the task changes a link into a folder or the reverse, nothing lies beyond the link.
	view := workspace.View{Workspace: t.Files, Overlay: workspace.Overlay{}}
	for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
		if len(t.byPath[dir]) > 0 {
			view.Overlay[dir] = workspace.Drafted{}
		}
	}
	if located, err := view.Locate(name); err != nil {
		return nil, err
	} else if located != name {
		return nil, fmt.Errorf("%s now leads through a link, to %s", name, located)
	}
	current, err := readOnDisk(t.target.Files(), name)
	if err != nil {
		return nil, err
	}
	if secret.HoldsPrivateKey(current.Content) { // a merge would store it, and show it to the lead
		return nil, fmt.Errorf("%s now holds a private key, so it is closed", name)
	}
	t.staged[name] = &stagedFile{current, current}
	return t.staged[name], nil
}

// stage plans the write of a proposal whose file has been looked at.
func (t *transaction) stage(proposal *pb.Proposal) *pb.Proposal {
	file := t.staged[proposal.GetPath()]
	proposal = t.setState(proposal, applied, "")
	if taskstate.IsGit(proposal) {
		return proposal
	}
	base, next := sidesOf(proposal)
	next = withPermissions(base, file.next, next)
	if file.next.Exists { // so that an undo restores the mode that it really had
		setSides(proposal, file.next, next)
	}
	file.next = next
	return proposal
}

// blobOwner returns where the contents of the transaction's writes are stored.
func (t *transaction) blobOwner(proposal *pb.Proposal) string {
	if len(t.tasks) > 1 {
		return t.proposals.get(t.proposals.order[0]).GetConversation()
	}
	return proposal.GetConversation()
}

// commit records what the transaction means to do, and then does it.
func (t *transaction) commit(ctx context.Context, intents *bus.Appender) error {
	intent := &pb.Intent{Task: t.request.GetTask(), Proposals: t.changed, Rewound: t.rewound}
	for _, path := range slices.Sorted(maps.Keys(t.staged)) {
		if file := t.staged[path]; !file.next.equal(file.disk) {
			write := &pb.FileWrite{Change: &pb.FileChange{Path: path, Base: file.disk.hash, Hash: file.next.hash}, Mode: uint32(cmp.Or(file.disk.Mode, file.next.Mode).Perm())}
			write.Change.BaseMode, write.Change.Mode = patch.Modes(file.disk.File, file.next.File)
			intent.Writes = append(intent.Writes, write)
		}
	}
	_, repeatable := t.request.GetOperation().(*pb.GateRequest_Propose)
	if !writesAnything(intent) && (len(t.changed) <= 1 || repeatable) && len(t.rewound) == 0 {
		return t.record(ctx, t.changed)
	}
	if len(t.changed) > 0 {
		intent.Conversation = t.blobOwner(t.changed[0])
	}
	if writesAnything(intent) {
		if err := t.target.prepare(ctx, intent); err != nil {
			return err
		}
	}
	if err := t.recordIntent(ctx, intents, intent); err != nil {
		return err
	}
	return t.finishIntent(ctx, intents, intent, false)
}
