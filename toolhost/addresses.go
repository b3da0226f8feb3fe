package toolhost

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools/web"
)

// mayFetch reports whether a person, a search or a fetched page gave an address to a task, or to an earlier turn of its conversation.
func (p *process) mayFetch(ctx context.Context, task string, address *url.URL) (given bool, err error) {
	for visited := map[string]bool{}; task != "" && !visited[task] && !given && err == nil; {
		visited[task] = true
		subject := bus.TaskLog(task)
		task = ""
		_, err = p.Bus.Read(ctx, subject, 0, func(event *pb.Event) error {
			task = cmp.Or(task, event.GetTaskOpened().GetTask().GetContinues())
			given = slices.ContainsFunc(sourcesOfAddresses(event), func(text string) bool { return web.Mentions(text, address) })
			if given {
				return bus.ErrEnough
			}
			return nil
		})
	}
	return given, err
}

// sourcesOfAddresses returns the texts of an event that no model wrote, and that are not from the workspace.
func sourcesOfAddresses(event *pb.Event) (texts []string) {
	if request := event.GetTaskOpened().GetTask(); request != nil {
		texts = append(texts, request.GetPrompt())
		for _, attachment := range request.GetAttachments() {
			texts = append(texts, attachment.GetText())
		}
	}
	if steer := event.GetSteer(); steer != nil && !steer.GetByLead() {
		texts = append(texts, steer.GetText())
	}
	for _, result := range event.GetToolsRan().GetResults() {
		if (result.GetName() == tool.WebFetch || result.GetName() == tool.WebSearch) && !result.GetFailed() {
			texts = append(texts, web.Quoted(result.GetOutput()))
		}
	}
	return texts
}

// grantedHosts returns the hosts of a task's --allow-host, if its submitter may grant them.
func (p *process) grantedHosts(ctx context.Context, task string, grant *pb.Grant) ([]string, error) {
	if len(grant.GetAllowHosts()) == 0 {
		return nil, nil
	}
	approval, err := p.approvalFor(ctx, task)
	if err != nil || approval.mayApprove(approval.submitter()) != nil {
		return nil, err
	}
	return grant.GetAllowHosts(), nil
}
