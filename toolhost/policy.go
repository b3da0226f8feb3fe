package toolhost

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// policy is the user's settings and the workspace's own, at one moment.
type policy struct {
	config.Policy
	warnings []string
	// broken is why the workspace's file cannot be read. Its deny list is then unknown, so no file is read or written.
	broken error
	// files refuses what the policy denies.
	files *workspace.Workspace
	// These two are read only when a proposal is about to be written.
	alwaysAllowed, linkedInstructions func() []string
}

func (h *host) loadPolicy() *policy {
	own, err := config.LoadWorkspace(h.files.Dir(), h.StateDir)
	p := &policy{broken: err}
	p.Policy, p.warnings = config.Combine(h.User.Policy, own)
	p.files = h.files.Denying(p.Deny)
	p.linkedInstructions = sync.OnceValue(h.linkedInstructions)
	p.alwaysAllowed = sync.OnceValue(func() []string {
		paths, _ := config.AllowedPaths(h.files.Dir(), h.StateDir).Load() // unread, they need a person
		return paths
	})
	return p
}

func (h *host) catalog(p *policy) *pb.Catalog {
	available := slices.Concat(tool.Readers, tool.Editors, h.web.Tools())
	if len(p.Checks) > 0 {
		available = append(available, tool.RunCheck)
	}
	sources := definitions.Sources{Workspace: p.files.FS(), Available: available, Readable: func(name string) bool {
		_, err := p.files.Resolve(name)
		return err == nil
	}}
	if h.UserDir != "" {
		sources.UserDir = filepath.Join(h.UserDir, "agents")
	}
	catalog := definitions.Load(sources)
	catalog.Checks, catalog.Warnings = slices.Sorted(maps.Keys(p.Checks)), append(catalog.Warnings, p.warnings...)
	return catalog
}

// permit says why a grant does not cover a change, if it does not.
func (p *policy) permit(grant *pb.Grant, change *pb.FileChange) error {
	needs := []string{tool.EditFile, tool.WriteFile}
	switch {
	case change.GetHash() == "":
		needs = []string{tool.DeleteFile}
	case change.GetBase() == "":
		needs = []string{tool.WriteFile}
	}
	if !slices.ContainsFunc(needs, func(tool string) bool { return slices.Contains(grant.GetTools(), tool) }) {
		return fmt.Errorf("the run was not granted %s", needs[0])
	}
	if resolved, err := p.files.Resolve(change.GetPath()); err != nil {
		return err
	} else if resolved != change.GetPath() || resolved == "." {
		return fmt.Errorf("%s is not the file's own path", change.GetPath())
	}
	return inScope(grant, change.GetPath())
}

func inScope(grant *pb.Grant, file string) error {
	if scope := grant.GetScope(); len(scope) > 0 && !matches(scope, file) {
		return fmt.Errorf("%s is outside your scope (%s): leave it, and say in your answer what it needs", file, strings.Join(scope, ", "))
	}
	return nil
}

// needsPerson says why a file is not written without asking, or is empty.
func (p *policy) needsPerson(grant *pb.Grant, file string) string {
	within := func(target string) bool {
		return target == "." || strings.HasPrefix(strings.ToLower(file)+"/", strings.ToLower(target)+"/")
	}
	switch {
	case definitions.Instructs(file) || slices.ContainsFunc(p.linkedInstructions(), within):
		return "it instructs agents, which always needs a person"
	case matches(p.Allow, file), matches(grant.GetAllow(), file), slices.Contains(p.alwaysAllowed(), file):
		return ""
	}
	return "it is not on the allow-list"
}

// matches reports whether a glob covers a file, or names a folder that holds it.
func matches(globs []string, file string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		glob = path.Clean(glob)
		return doublestar.MatchUnvalidated(glob, file) || glob == "." || strings.HasPrefix(file, glob+"/")
	})
}

// linkedInstructions returns where the files and folders that instruct agents really are.
func (h *host) linkedInstructions() []string {
	var targets []string
	for queue := definitions.Watched(); len(queue) > 0; queue = queue[1:] {
		target, err := h.files.Resolve(queue[0])
		if err != nil || slices.Contains(targets, target) {
			continue
		}
		targets = append(targets, target)
		_ = fs.WalkDir(h.files.FS(), target, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type()&fs.ModeSymlink != 0 {
				queue = append(queue, name)
			}
			return nil // what cannot be read instructs nobody
		})
	}
	return targets
}

func (p *policy) requiredChecks() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Checks)), func(name string) bool { return !p.Checks[name].Required })
}

func (h *host) allowAlways(approval *pb.Decision, proposals []*pb.Proposal) error {
	var paths []string
	for _, proposal := range proposals {
		if slices.Contains(approval.GetProposals(), proposal.GetId()) {
			paths = append(paths, proposal.GetPath())
		}
	}
	return config.AllowedPaths(h.files.Dir(), h.StateDir).Add(paths)
}
