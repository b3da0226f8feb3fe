package toolhost

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/errand/errand/internal/agent/definitions"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/files"
	"github.com/errand/errand/toolhost/internal/tools/web"
)

// standingTools returns the tools that are the same for as long as the toolhost runs.
func (h *host) standingTools() ([]tools.Tool, error) {
	pages, err := web.New(h.User.Web, h.Getenv)
	if err != nil {
		return nil, err
	}
	all := slices.Concat(files.Tools(), pages.Tools())
	if h.noShell() == nil {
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
func (h *host) catalog(p *policy) *pb.Catalog {
	sources := definitions.Sources{Workspace: p.files.FS(), Readable: func(name string) bool {
		_, err := p.files.Resolve(name)
		return err == nil
	}}
	for _, offered := range p.tools() {
		sources.Tools = append(sources.Tools, offered.Spec)
	}
	if h.UserDir != "" {
		sources.UserDir = filepath.Join(h.UserDir, "agents")
	}
	catalog := definitions.Load(sources)
	catalog.Tools, catalog.Checks = sources.Tools, slices.Sorted(maps.Keys(p.Checks))
	catalog.Situation, catalog.Allow = h.situation(), slices.Concat(p.Allow, p.alwaysAllowed())
	catalog.Warnings = append(catalog.Warnings, p.warnings...)
	return catalog
}
