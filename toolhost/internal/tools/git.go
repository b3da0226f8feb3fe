package tools

import (
	"context"
	"errors"
	"slices"

	"github.com/errand/errand/internal/agent/tool"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/history"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// InspectCommits works out what a draft's entry does to a repository, and says why a run may not do that, if it may not.
// Earlier are commits that other runs made, to which this run's scope does not apply.
func InspectCommits(ctx context.Context, files *workspace.Workspace, grant *pb.Grant, entry string, state *pb.GitState, earlier []string) (history.Inspection, error) {
	repository, err := history.Open(files, entry)
	if err != nil {
		return history.Inspection{}, err
	}
	found, err := repository.Inspect(ctx, state)
	if checkout := grant.GetCheckout(); err == nil && checkout != nil {
		err = history.OnlyAdvances(found.Change, checkout.GetBranch())
	}
	// A person's script has no tool that reads, and may word its commits as it likes.
	if err == nil && grant.GetCheckout().GetRepository() != "" && slices.Contains(grant.GetTools(), tool.ReadFile) && found.ActsOnForge() {
		err = errors.New("a commit message may not name an issue or a person, or skip CI: the forge would act on that")
	}
	for _, commit := range found.Change.GetCommits() {
		for _, path := range commit.GetPaths() {
			if err == nil && !slices.Contains(earlier, commit.GetHash()) {
				err = InScope(grant, path)
			}
		}
	}
	return found, err
}
