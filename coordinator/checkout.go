package coordinator

import (
	"context"
	"fmt"
	"slices"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/contexts"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (t *task) target() taskstate.TargetKind { return taskstate.TargetOf(t.request.GetCheckout()) }

// isRemote reports whether the task works on a repository that some toolhost has to clone.
func (t *task) isRemote() bool { return t.target() == taskstate.Remote }

// findToolhost asks for a remote repository to be checked out. While no toolhost checks any out, the task waits for one.
func (t *task) findToolhost(ctx context.Context) error {
	if !t.isRemote() {
		return nil
	}
	if read(t, func(fold *taskstate.Fold) bool { return fold.Opened == nil }) {
		var others []string
		err := t.Bus.RepositoryHosts(ctx, func(globs []string) bool {
			others = append(others, globs...)
			if remote.Allowed(globs, t.request.GetCheckout().GetRepository()) {
				others = nil
			}
			return others != nil
		})
		if err != nil {
			return err
		} else if others != nil {
			slices.Sort(others)
			return fmt.Errorf("%w: no toolhost may check this repository out. Their --repos allow %s", taskstate.ErrCannotStart, text.List(slices.Compact(others), 10))
		}
	}
	return t.Bus.AskForCheckout(ctx, t.request)
}

// runScript makes accepted proposals of what the checkout's script changes, and reports whether an agent is still wanted.
func (t *task) runScript(ctx context.Context) (wanted bool, err error) {
	if t.request.GetCheckout().GetScript() == "" {
		return true, nil
	}
	run := ids.Script(t.fold.ID)
	if t.scripted() == nil {
		if err := t.grant(ctx, run, &pb.Agent{Tools: []string{tool.Shell, tool.WriteFile}}, nil); err != nil {
			return false, err
		}
		asking, cancel := contexts.Until(ctx, t.mailbox.Halt.Now())
		defer cancel()
		response, err := t.gate(asking, &pb.GateRequest{Operation: &pb.GateRequest_RunScript{RunScript: &pb.RunScript{Run: run}}})
		switch {
		case t.mailbox.Halt.Reason() != 0:
			return false, ctx.Err()
		case err != nil:
			return false, err
		case response.GetScripted() == nil:
			return false, fmt.Errorf("%w: %s", taskstate.ErrCannotStart, response.GetRefusal())
		}
		// On record first: a script need not do the same twice.
		if err := t.journal.Append(ctx, &pb.Event{Kind: &pb.Event_Scripted{Scripted: response.GetScripted()}}); err != nil {
			return false, err
		}
	}
	if draft := t.scripted().GetDraft(); len(draft) > 0 {
		response, err := t.proposeOnce(ctx, &pb.Propose{Run: run, Draft: draft})
		if err != nil {
			return false, err
		} else if refusal := refusalOf(response); refusal != "" {
			return false, fmt.Errorf("%w: the script's changes were refused: %s", taskstate.ErrCannotStart, refusal)
		}
		if err := t.hold(ctx, response.GetProposals()); err != nil {
			return false, err
		}
	}
	return t.scripted().GetFailure() != "" && t.request.GetPrompt() != "", nil
}

// refusalOf leaves out what an earlier holder of the task went on to commit, or to drop.
func refusalOf(response *pb.GateResponse) string {
	for _, proposal := range response.GetProposals() {
		if proposal.GetState() == pb.ProposalState_PROPOSAL_STATE_REJECTED && !taskstate.NotCommitted(proposal) {
			return proposal.GetPath() + ": " + proposal.GetReason()
		}
	}
	return response.GetRefusal()
}

func (t *task) scripted() *pb.Scripted {
	return read(t, func(fold *taskstate.Fold) *pb.Scripted { return fold.Scripted })
}

// maxScriptedPaths bounds the script's files that an agent is told of.
const maxScriptedPaths = 40

// checkoutBrief tells the first run what has happened before it, and what it is judged by.
func (t *task) checkoutBrief() (brief string) {
	checkout := t.request.GetCheckout()
	if t.isRemote() && t.request.GetReadOnly() {
		return "\n\nThe same is asked about many repositories. This one is " + remote.Name(checkout.GetRepository()) + ". Keep the answer short: it goes into a table."
	}
	if conflicts := read(t, func(fold *taskstate.Fold) []string { return fold.Opened.GetCatalog().GetCheckout().GetConflicts() }); len(conflicts) > 0 {
		brief += "\n\nThese files have conflicts: " + text.List(conflicts, maxScriptedPaths)
	}
	if checkout.GetAmends() || checkout.GetIssue() > 0 {
		brief += "\n\nNobody can answer a question."
	} else if t.isRemote() {
		brief += "\n\nThe same is asked of many repositories. This one is " + remote.Name(checkout.GetRepository()) +
			". If it needs no change, make none, and say so. Nobody can answer a question."
	}
	if check := checkout.GetCheck(); check != "" {
		brief += "\n\nNothing is committed unless this check passes, in a fresh sandbox with your changes in place:\n" + text.Clip(secret.Mask(check), 2000)
	}
	if scripted := t.scripted(); scripted != nil {
		var paths []string
		for _, change := range scripted.GetDraft() {
			paths = append(paths, change.GetPath())
		}
		changed := "It changed nothing."
		if len(paths) > 0 {
			changed = "Its changes are in place, in " + text.List(paths, maxScriptedPaths) + "."
		}
		brief += fmt.Sprintf("\n\nThis script has already run:\n%s\n%s That was not enough. %s", text.Clip(secret.Mask(checkout.GetScript()), 2000), changed, scripted.GetFailure())
	}
	return brief
}
