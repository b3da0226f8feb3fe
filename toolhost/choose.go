package toolhost

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/forge"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// forgeRequestsAtOnce hides the round trips to a forge.
const forgeRequestsAtOnce = 8

// discover lists a campaign's items. It keeps to the repositories that this toolhost may reach.
func (p *process) discover(ctx context.Context, forges *forge.Forges, request *pb.Discover) (_ []*pb.Item, err error) {
	repositories := request.GetRepositories()
	if request.GetOrganisation() != nil {
		if repositories, err = forges.List(ctx, request.GetOrganisation()); err != nil {
			return nil, err
		}
	}
	repositories = slices.DeleteFunc(repositories, func(url string) bool { return !remote.Allowed(p.Repositories.Globs, url) })
	if len(repositories) == 0 {
		return nil, errors.New("no repository matches, among those that the toolhost may reach")
	}
	items := make([][]*pb.Item, len(repositories))
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(forgeRequestsAtOnce)
	for i, url := range repositories {
		items[i] = []*pb.Item{{Repository: url}}
		if request.GetIssues() == "" {
			continue
		}
		asking.Go(func() error {
			project, err := forges.Project(url)
			if err == nil {
				items[i], err = project.Issues(ctx, url, request.GetIssues())
			}
			if err != nil {
				return fmt.Errorf("%s: %w", remote.Name(url), err)
			}
			return nil
		})
	}
	err = asking.Wait()
	return slices.Concat(items...), err
}

// whyNotPush asks a repository's forge, before anything is spent on it. If there is none, or it does not tell, the clone or the push will.
func (r router) whyNotPush(ctx context.Context) string {
	project, err := r.settings().forges.Project(r.repository)
	if err != nil {
		return ""
	}
	switch repository, err := project.Repository(ctx); {
	case err != nil:
	case repository.Archived:
		return "it is archived"
	case !repository.CanPush:
		return "the token may not push to it"
	}
	return ""
}

// unmetCondition runs a checkout's condition. It says why the repository is skipped, if it is.
func (h *host) unmetCondition(ctx context.Context, p *policy, request *pb.GateRequest) (string, error) {
	if h.checkout.GetCondition() == "" || request.GetWriter() == 0 {
		return "", nil
	}
	ctx, cancel := h.whileAsked(ctx, request)
	defer cancel()
	task := request.GetTask()
	files, err := h.commands.Snapshot(ctx, task, workspace.View{Workspace: p.files})
	if err != nil {
		return "", err
	}
	command := config.Check{Command: sandbox.Line(h.checkout.GetCondition()), Timeout: config.Duration{Duration: ownCheckTimeout}}
	ran, err := h.commands.Check(ctx, &pb.Check{Task: task, Run: ids.Lead(task), Name: "if"}, command, files)
	// The shell's codes for a command that it cannot run are a mistake in the condition, and no answer.
	const cannotExecute, notFound = 126, 127
	switch code := ran.GetExitCode(); {
	case err != nil:
		return "", err
	case ran.ExitCode == nil || code == cannotExecute || code == notFound:
		return "", errors.New(text.Gist("the condition (--if) could not be run:\n" + ran.GetOutput()))
	case code != 0:
		return "the condition (--if) does not hold", nil
	}
	return "", nil
}
