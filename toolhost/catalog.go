package toolhost

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/tool"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/ask"
	"github.com/errand/errand/toolhost/internal/tools/skills"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// configured is what one version of the user's settings makes of a workspace.
type configured struct {
	settings *settings
	sandbox  *sandbox.Runner
	// tools are errand's own, less those that depend on the workspace's file.
	tools []tools.Tool
}

func (h *host) configure(s *settings) *configured {
	if known := h.configured.Load(); known != nil && known.settings == s {
		return known
	}
	c := &configured{s, h.runner.With(s.Shell, s.UnsandboxedChecks), slices.Concat(s.plainTools, []tools.Tool{skills.Tool(h.skillsOf), ask.Tool()})}
	if s.noShell == nil {
		c.tools = append(c.tools, h.commands.ShellTools(s.Shell.AllowHosts)...)
	}
	h.configured.Store(c)
	return c
}

// checkOwnTools fails if a tool that a program has brought cannot be offered beside the others.
func (h *host) checkOwnTools() error {
	all := slices.Clip(h.configure(h.settings()).tools)
	for _, own := range h.Tools {
		if err := own.fits(all); err != nil {
			return fmt.Errorf("tool %q: %w", own.made.Spec.GetName(), err)
		}
		all = append(all, own.made)
	}
	return nil
}

// offer returns every tool under a policy.
func (h *host) offer(p *policy) []tools.Tool {
	offered := slices.Clip(h.configure(p.settings).tools)
	for _, own := range h.Tools {
		offered = append(offered, own.made)
	}
	if len(p.Checks) > 0 {
		offered = append(offered, h.commands.CheckTool(p.Checks))
	}
	return offered
}

// catalog returns what a task freezes at its start.
func (h *host) catalog(ctx context.Context, p *policy, untrusted bool) *pb.Catalog {
	sources := h.sources(p.files, untrusted)
	if above := h.ancestorsInRepository(); len(above) > 0 {
		if repository, err := workspace.Open(above[0], h.closed()...); err == nil { // one that cannot be opened instructs nobody
			defer repository.Close()
			guarded, _ := h.denyingFromAbove(repository.Denying(p.settings.Deny)) // the policy has read the same files
			sources.Repository = repositoryFiles{guarded, p.files}
			sources.Below, _ = workspace.Within(above[0], h.files.Dir())
		}
	}
	found, skipped := definitions.LoadSkills(sources)
	served, warnings := h.offerServers(ctx, untrusted)
	for _, offered := range slices.Concat(p.tools(), served.Tools) {
		switch name := offered.Spec.GetName(); {
		case name == tool.UseSkill && len(found) == 0:
		case untrusted && (name == tool.WebFetch || name == tool.WebSearch): // the code under review could have its reviewer send it anywhere
		default:
			sources.Tools = append(sources.Tools, offered.Spec)
		}
	}
	catalog := definitions.Load(sources)
	for _, skill := range found {
		catalog.Skills = append(catalog.Skills, skill.Skill)
	}
	catalog.Tools, catalog.Checks, catalog.Servers = sources.Tools, slices.Sorted(maps.Keys(p.Checks)), served.Servers
	catalog.Situation, catalog.Allow = h.situation(p.settings), slices.Concat(p.Allow, p.alwaysAllowed())
	catalog.Checkout = h.checkout
	catalog.Branch, _ = h.files.Branch()
	catalog.Skipped, catalog.Warnings = append(catalog.Skipped, skipped...), slices.Concat(catalog.Warnings, p.warnings, warnings, served.Warnings)
	if p.settings.noShell != nil {
		catalog.NoShell = p.settings.noShell.Error()
	}
	p.refreshSecrets()
	maskCatalog(p.files.Secrets(), catalog)
	return catalog
}

func (h *host) skillsOf(call *tools.Call) []*definitions.Skill {
	found, _ := definitions.LoadSkills(h.sources(call.View.Workspace, call.Grant.GetUntrusted()))
	return found
}
