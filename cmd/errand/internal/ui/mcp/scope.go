package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// task returns the report of the task that an id belongs to, if it is of this session's workspace.
func (s *session) task(ctx context.Context, id string) (*pb.Report, error) {
	current, err := s.client.Report(ctx, id)
	if err == nil && current.GetWorkspace() != s.template.GetWorkspace() {
		return nil, elsewhere(id)
	}
	return current, err
}

func elsewhere(id string) error {
	return fmt.Errorf("%s belongs to another workspace, which this server does not reach", id)
}

// patches returns the diffs that an id stands for, if they are of this session's workspace.
func (s *session) patches(ctx context.Context, id string) ([]*pb.Patch, error) {
	list, err := s.client.PatchesForModel(ctx, id)
	for _, each := range list.GetPatches() {
		if each.GetProposal().GetWorkspace() != s.template.GetWorkspace() {
			return nil, elsewhere(id)
		}
	}
	return list.GetPatches(), err
}

// named returns the proposals of a decision. The id of a run means its undecided ones.
func (s *session) named(ctx context.Context, given []string) (named []*pb.Patch, err error) {
	added := map[string]bool{}
	for _, id := range given {
		ofRun := strings.HasPrefix(id, ids.RunPrefix)
		if !ofRun && !strings.HasPrefix(id, ids.ProposalPrefix) {
			return nil, fmt.Errorf("%q is not a proposal: give each %s id, as get_report lists them, or the id of their run", id, ids.ProposalPrefix)
		}
		patches, err := s.patches(ctx, id)
		if err != nil {
			return nil, err
		}
		for _, patch := range patches {
			if proposal := patch.GetProposal(); !added[proposal.GetId()] && (!ofRun || taskstate.Undecided(proposal)) {
				named, added[proposal.GetId()] = append(named, patch), true
			}
		}
	}
	if len(named) == 0 {
		return nil, errors.New("name at least one undecided proposal")
	}
	return named, nil
}

// seen names proposals at the revisions that were looked at.
func seen(patches []*pb.Patch) (proposals []string) {
	for _, patch := range patches {
		proposals = append(proposals, client.Seen(patch.GetProposal()))
	}
	return proposals
}

func idsOf(patches []*pb.Patch) (proposals []string) {
	for _, patch := range patches {
		proposals = append(proposals, patch.GetProposal().GetId())
	}
	return proposals
}

var errOpened = errors.New("the task's settings are found")

// requireOwnAllowList keeps the caller from writing through the wider allow-list of a task that someone else started.
func (s *session) requireOwnAllowList(ctx context.Context, task string) error {
	var allowed []string
	err := s.client.Events(ctx, client.EventQuery{Task: task}, func(event *pb.Event) error {
		if opened := event.GetTaskOpened(); opened != nil {
			allowed = opened.GetTask().GetAllow()
			return errOpened
		}
		return nil
	})
	if !errors.Is(err, errOpened) {
		return cmp.Or(err, fmt.Errorf("%s has not started yet", task))
	}
	for _, glob := range allowed {
		if !slices.Contains(s.template.GetAllow(), glob) {
			return fmt.Errorf("%s may write %q without asking, and this server may not: leave it to the user", task, glob)
		}
	}
	return nil
}
