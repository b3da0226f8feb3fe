package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// transaction is one operation under the workspace's lock. It changes only its
// own copies of proposals and files, until commit.
type transaction struct {
	*Gate
	Rules
	request *pb.GateRequest
	// concerned has the ids that the response tells of.
	concerned map[string]bool
	// disposed has the ids that this request found superseded or in conflict before its checks were run.
	disposed map[string]bool
	// results has the required checks that were run for this request, by fingerprint.
	results map[string][]*pb.Check
	// unchecked asks for these to be checked and the transaction repeated.
	unchecked []*pb.Proposal

	book    book
	changed []*pb.Proposal
	staged  map[string]*stagedFile
}

// version is a file's content with its hash, which is empty if there is no file.
type version struct {
	workspace.File
	hash string
}

func versionOf(file workspace.File) version {
	if !file.Exists {
		return version{}
	}
	return version{file, bus.Hash(file.Content)}
}

type stagedFile struct{ disk, next version }

func (t *transaction) run(ctx context.Context, intents *bus.Appender) error {
	if writer := t.request.GetWriter(); writer != 0 {
		if last, err := t.bus.Last(ctx, bus.LeadJournal(t.request.GetTask())); err != nil {
			return err
		} else if last.GetWriter() != writer {
			return errFencedLead
		}
	}
	stored, err := t.ledgers.current(ctx, t.request.GetTask())
	if err != nil {
		return err
	}
	t.book = stored.clone()

	err = t.operate(ctx)
	if err != nil && !isRefusal(err) {
		return err
	}
	// A refusal writes nothing, but may have found a merge or a conflict that is worth recording.
	return cmp.Or(t.commit(ctx, intents), err)
}

func (t *transaction) operate(ctx context.Context) (err error) {
	switch operation := t.request.GetOperation().(type) {
	case *pb.GateRequest_Propose:
		return t.propose(ctx, operation.Propose)
	case *pb.GateRequest_Conclude:
		t.conclude()
		return nil
	case *pb.GateRequest_Undo:
		return t.undo(ctx, operation.Undo)
	case *pb.GateRequest_Approve:
		err = t.approve(ctx, operation.Approve)
	case *pb.GateRequest_Accept:
		err = t.accept(ctx, operation.Accept)
	case *pb.GateRequest_Reject:
		err = t.reject(operation.Reject)
	default:
		return errors.New("unknown operation: this toolhost is older than its caller")
	}
	if err != nil || t.unchecked != nil {
		return err
	}
	return t.release(ctx) // any decision may be the last that a run's accepted proposals were held for
}

// chosen returns the proposals of a decision, in the order made.
func (t *transaction) chosen(decision *pb.Decision) ([]*pb.Proposal, error) {
	wanted := map[string]bool{}
	for _, id := range decision.GetProposals() {
		if t.book.get(id).GetWorkspace() != t.name {
			return nil, refuse("workspace %s has no proposal %s", t.name, id)
		}
		wanted[id], t.concerned[id] = true, true
	}
	return t.book.where(func(proposal *pb.Proposal) bool { return wanted[proposal.GetId()] }), nil
}

// change moves a proposal to a state, and returns the transaction's own copy of it.
func (t *transaction) change(proposal *pb.Proposal, state pb.ProposalState, reason string) *pb.Proposal {
	if known := t.book.get(proposal.GetId()); known != nil {
		proposal = known
	}
	if !slices.Contains(t.changed, proposal) {
		proposal = proto.CloneOf(proposal)
		proposal.Revision++
		t.book.put(proposal, t.book.entries[proposal.GetId()].sequence)
		t.changed, t.concerned[proposal.GetId()] = append(t.changed, proposal), true
	}
	t.disposed[proposal.GetId()] = state == superseded || state == conflict
	proposal.State, proposal.Reason = state, strings.ToValidUTF8(reason, "\uFFFD")
	return proposal
}

// file returns a path as it is on disk, and as this transaction would leave it.
func (t *transaction) file(path string) (*stagedFile, error) {
	if t.staged[path] != nil {
		return t.staged[path], nil
	}
	if resolved, err := t.Files.Resolve(path); err != nil {
		return nil, err
	} else if resolved != path {
		return nil, fmt.Errorf("%s now leads through a link, to %s", path, resolved)
	}
	file, err := t.Files.Read(path)
	if err != nil {
		return nil, err
	}
	if workspace.HoldsPrivateKey(file.Content) { // a merge would store it, and show it to the lead
		return nil, fmt.Errorf("%s now holds a private key, so it is closed", path)
	}
	current := versionOf(file)
	t.staged[path] = &stagedFile{current, current}
	return t.staged[path], nil
}

// blob returns a stored content of the task.
func (g *Gate) blob(ctx context.Context, task, hash string, mode uint32) (version, error) {
	if hash == "" {
		return version{}, nil
	}
	content, err := g.bus.Blob(ctx, task, hash)
	return version{workspace.File{Content: content, Mode: fs.FileMode(mode).Perm(), Exists: true}, hash}, err
}

// sides returns a proposal's base and its proposed content.
func (t *transaction) sides(ctx context.Context, proposal *pb.Proposal) (base, next version, err error) {
	if base, err = t.blob(ctx, proposal.GetTask(), proposal.GetBase(), proposal.GetMode()); err == nil {
		next, err = t.blob(ctx, proposal.GetTask(), proposal.GetHash(), proposal.GetMode())
	}
	return base, next, err
}

// apply stages the write of a proposal whose file has been looked at.
func (t *transaction) apply(proposal *pb.Proposal, reason string) *pb.Proposal {
	file := t.staged[proposal.GetPath()]
	proposal = t.change(proposal, applied, reason)
	if file.disk.Exists {
		proposal.Mode = uint32(file.disk.Mode)
	}
	file.next = version{workspace.File{Mode: fs.FileMode(proposal.GetMode())}, proposal.GetHash()}
	return proposal
}

// commit records what the transaction means to do, and then does it.
func (t *transaction) commit(ctx context.Context, intents *bus.Appender) error {
	intent := &pb.Intent{Task: t.request.GetTask(), Proposals: t.changed}
	for _, path := range slices.Sorted(maps.Keys(t.staged)) {
		if file := t.staged[path]; file.next.hash != file.disk.hash {
			intent.Writes = append(intent.Writes, &pb.FileWrite{
				Change: &pb.FileChange{Path: path, Base: file.disk.hash, Hash: file.next.hash}, Mode: uint32(cmp.Or(file.disk.Mode, file.next.Mode)),
			})
		}
	}
	_, repeatable := t.request.GetOperation().(*pb.GateRequest_Propose)
	if len(intent.GetWrites()) == 0 && (len(t.changed) <= 1 || repeatable) {
		return t.record(ctx, intent.GetTask(), t.changed)
	}
	if err := intents.Append(ctx, &pb.Event{Kind: &pb.Event_Intent{Intent: intent}}); err != nil {
		return err
	}
	return t.settle(ctx, intents, intent)
}

// fingerprint stands for the bytes that a group of proposals would write.
func fingerprint(proposals []*pb.Proposal) string {
	var parts []string
	for _, proposal := range proposals {
		parts = append(parts, proposal.GetId(), proposal.GetHash())
	}
	return strings.Join(parts, " ")
}
