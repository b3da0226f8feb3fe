package toolhost

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/access"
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

// accessOf returns a run's way to a person. Its task's own --allow-host and --allow-read count if the submitter may grant them.
func (h *host) accessOf(task, run string, grant *pb.Grant, p *policy) access.Run {
	return access.Run{Bus: h.Bus, Task: task, ID: run, Grant: grant, Saved: h.savedAccess(), Masker: p.files.Secrets, Given: func(ctx context.Context) (*pb.Access, error) {
		if len(grant.GetAllowHosts())+len(grant.GetAllowRead()) == 0 {
			return new(pb.Access), nil
		}
		approval, err := h.approvalFor(ctx, &pb.GateRequest{Task: task})
		if err != nil || approval.mayApprove(approval.submitter()) != nil {
			return new(pb.Access), err
		}
		given := &pb.Access{Hosts: slices.Clone(grant.GetAllowHosts())}
		if h.mayOpenFiles() {
			given.Paths = slices.Clone(grant.GetAllowRead())
		}
		return given, nil
	}}
}

// mayOpenFiles is false on a cluster's toolhost that names no approvers: its disk is not every submitter's to open.
func (p *process) mayOpenFiles() bool { return !p.Shared || p.settings().Approval.Approvers != nil }

func (h *host) savedAccess() config.AllowedFile {
	return config.GrantedAccess(cmp.Or(h.folder, h).files.Dir(), h.StateDir)
}

// answer records a person's answer to a question. Granting access is an approval.
func (h *host) answer(ctx context.Context, d decision, request *pb.GateRequest) (*pb.GateResponse, error) {
	err := access.Answer(ctx, h.Bus, request.GetTask(), request.GetAnswer(), d.by, h.savedAccess(), func(wanted *pb.Access, always bool) error {
		switch {
		case len(wanted.GetPaths()) > 0 && !h.mayOpenFiles():
			return errors.New("a cluster's toolhost opens files only for the approvers in its [policy], and this one names none. Answer no")
		case always && !d.selfApproval():
			return errors.New("this toolhost allows no self-approval, so nothing can be granted for good: answer yes instead")
		}
		return d.mayApprove(d.by)
	})
	if err != nil {
		return refusal(ctx, err)
	}
	return new(pb.GateResponse), nil
}
