package toolhost

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/tool"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/skills"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// standingTools returns the tools that are the same for as long as the toolhost runs.
func (h *host) standingTools() ([]tools.Tool, error) {
	all := slices.Concat(h.plainTools, []tools.Tool{skills.Tool(h.skillsOf)})
	if h.shellless == nil {
		all = append(all, h.commands.ShellTool(h.User.Shell.AllowHosts))
	}
	for _, own := range h.Tools {
		if err := own.fits(all); err != nil {
			return nil, fmt.Errorf("tool %q: %w", own.made.Spec.GetName(), err)
		}
		all = append(all, own.made)
	}
	return all, nil
}

// offer returns every tool under a policy.
func (h *host) offer(p *policy) []tools.Tool {
	offered := slices.Clip(h.tools)
	if len(p.Checks) > 0 {
		offered = append(offered, h.commands.CheckTool(p.Checks))
	}
	return offered
}

// catalog returns what a task freezes at its start.
func (h *host) catalog(ctx context.Context, p *policy, untrusted bool) *pb.Catalog {
	sources := h.sources(p.files, untrusted)
	if above := h.above(); len(above) > 0 {
		if repository, err := workspace.Open(above[0], h.closed()...); err == nil { // one that cannot be opened instructs nobody
			defer repository.Close()
			guarded, _ := h.denyingFromAbove(repository.Denying(h.User.Deny)) // the policy has read the same files
			sources.Repository = repositoryFiles{guarded, p.files}
			sources.Below, _ = workspace.Within(above[0], h.files.Dir())
		}
	}
	found, skipped := definitions.LoadSkills(sources)
	served, warnings := h.offerServers(ctx, untrusted)
	for _, offered := range slices.Concat(p.tools(), served.Tools) {
		if offered.Spec.GetName() != tool.UseSkill || len(found) > 0 {
			sources.Tools = append(sources.Tools, offered.Spec)
		}
	}
	catalog := definitions.Load(sources)
	for _, skill := range found {
		catalog.Skills = append(catalog.Skills, skill.Skill)
	}
	catalog.Tools, catalog.Checks, catalog.Servers = sources.Tools, slices.Sorted(maps.Keys(p.Checks)), served.Servers
	catalog.Situation, catalog.Allow = h.situation(), slices.Concat(p.Allow, p.alwaysAllowed())
	catalog.Checkout = h.checkout
	catalog.Branch, _ = h.files.Branch()
	catalog.Skipped, catalog.Warnings = append(catalog.Skipped, skipped...), slices.Concat(catalog.Warnings, p.warnings, warnings, served.Warnings)
	if h.shellless != nil {
		catalog.NoShell = h.shellless.Error()
	}
	return catalog
}

func (h *host) skillsOf(call *tools.Call) []*definitions.Skill {
	found, _ := definitions.LoadSkills(h.sources(call.View.Workspace, call.Grant.GetUntrusted()))
	return found
}
