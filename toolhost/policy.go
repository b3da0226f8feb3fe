package toolhost

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/patch"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// policy is the user's settings and the workspace's own, at one moment.
type policy struct {
	config.Policy
	settings *settings
	warnings []string
	// broken is why the workspace's file cannot be read. Its deny list is then unknown, so no file is read or written.
	broken error
	// folder is the policy of the person's own folder, if this is that of a checkout of it.
	folder *policy
	// onBranch stands for a task's allow-list that covers everything.
	onBranch bool
	// files refuses what the policy denies.
	files *workspace.Workspace
	// tools are those on offer under these settings.
	tools func() []tools.Tool
	// These are read only when a proposal is about to be written.
	alwaysAllowed, resolvedInstructionPaths, serverPrograms func() []string
	// refreshSecrets looks for settings files that are new.
	refreshSecrets func()
}

func (h *host) loadPolicy() *policy {
	own, err := config.LoadWorkspace(h.files.Dir(), h.StateDir)
	p := &policy{settings: h.settings()}
	p.broken, p.Policy = cmp.Or(p.settings.broken, err), p.settings.Policy
	p.Allow = slices.Concat(p.Allow, h.Allow)
	if h.checkout == nil {
		p.Policy, p.warnings = config.Combine(p.Policy, own)
	} else {
		h.inherit(p, own)
	}
	p.files, err = h.denyingFromAbove(h.files.Denying(p.Deny))
	p.broken = cmp.Or(p.broken, err)
	if h.checkout == nil || h.folder == nil { // a checkout of the folder has the folder's secrets
		files := p.files
		p.files = files.Masking(func() *secret.Masker { return h.secrets.Masker(files) })
		p.refreshSecrets = func() { h.secrets.Refresh(files) }
	} else {
		p.files = p.files.Masking(p.folder.files.Secrets)
		p.refreshSecrets = p.folder.refreshSecrets
	}
	p.serverPrograms = sync.OnceValue(h.serverPrograms)
	p.tools = sync.OnceValue(func() []tools.Tool { return h.offer(p) })
	p.resolvedInstructionPaths = sync.OnceValue(func() []string {
		return append(h.resolvedInstructionPaths(), definitions.Imported(h.sources(p.files, false))...)
	})
	p.alwaysAllowed = sync.OnceValue(func() []string {
		paths, _ := config.AllowedPaths(h.files.Dir(), h.StateDir).Load() // unread, they need a person
		return paths
	})
	return p
}

// The checks that come with a checkout.
const (
	ownCheck        = "campaign"
	hooksCheck      = "git-hooks"
	ownCheckTimeout = 30 * time.Minute
)

// inherit gives a checkout what the person has trusted in their folder. Of its own file, which is never trusted, it takes the deny list.
func (h *host) inherit(p *policy, own *config.WorkspaceFile) {
	if h.folder != nil {
		p.folder = h.folder.loadPolicy()
		p.Policy, p.warnings, p.broken = p.folder.Policy, p.folder.warnings, cmp.Or(p.broken, p.folder.broken)
	}
	if own != nil {
		p.Deny = slices.Concat(p.Deny, own.Policy.Deny)
	}
	p.onBranch = true
	checks := map[string]config.Check{}
	maps.Copy(checks, p.Checks)
	timeout := config.Duration{Duration: ownCheckTimeout}
	if line := h.checkout.GetCheck(); line != "" {
		checks[ownCheck] = config.Check{Command: sandbox.Line(line), Required: true, Timeout: timeout}
	}
	if h.hasCommitHooks { // the gate's own commit runs none, so the same commit is tried in the sandbox first
		commit := []string{"sh", "-c", `git add -A && git commit -q --allow-empty -m "$0"`, cmp.Or(h.checkout.GetTitle(), "Change")}
		checks[hooksCheck] = config.Check{Command: commit, Required: true, Timeout: timeout}
	}
	p.Checks = checks
}

func (p *policy) tool(name string) (tools.Tool, bool) {
	at := slices.IndexFunc(p.tools(), func(offered tools.Tool) bool { return offered.Spec.GetName() == name })
	if at < 0 {
		return tools.Tool{}, false
	}
	return p.tools()[at], true
}

// permit says why a grant does not cover a change, if it does not. Drafted holds for the paths that are changed with it.
func (p *policy) permit(grant *pb.Grant, change *pb.FileChange, drafted func(path string) bool) error {
	makes := func(name string) bool {
		granted, _ := p.tool(name)
		return granted.Makes != nil && granted.Makes(grant, change)
	}
	if !slices.ContainsFunc(grant.GetTools(), makes) {
		return fmt.Errorf("the run was not granted a tool that makes this change to %s", change.GetPath())
	}
	if patch.IsGitPath(change.GetPath()) { // its commits are inspected one by one
		if !slices.Contains(grant.GetTools(), tool.Shell) || !tool.Edits(grant.GetTools()) {
			return errors.New("the run was not granted a tool that commits")
		}
		return nil
	}
	// A link that the draft replaces with a folder no longer leads anywhere.
	view := workspace.View{Workspace: p.files, Overlay: workspace.Overlay{}}
	for dir := path.Dir(change.GetPath()); dir != "." && dir != "/"; dir = path.Dir(dir) {
		if drafted(dir) {
			view.Overlay[dir] = workspace.Drafted{}
		}
	}
	if located, err := view.Locate(change.GetPath()); err != nil {
		return err
	} else if located != change.GetPath() || located == "." {
		return fmt.Errorf("%s is not the file's own path", change.GetPath())
	}
	return tools.InScope(grant, change.GetPath())
}

// needsPerson says why a file is not written without asking, or returns the zero Reason.
func (p *policy) needsPerson(approval approval, grant *pb.Grant, file string) taskstate.Reason {
	if approval.uploaded {
		return taskstate.AlwaysAsks("it is written to your own folder when you approve it")
	}
	instructs := taskstate.AlwaysAsks("it instructs agents")
	within := func(target string) bool {
		return target == "." || strings.HasPrefix(strings.ToLower(file)+"/", strings.ToLower(target)+"/")
	}
	above := func(target string) bool { return strings.HasPrefix(strings.ToLower(target), strings.ToLower(file)+"/") } // as a link, it would lead elsewhere
	if definitions.Instructs(file) || slices.ContainsFunc(definitions.InstructionPaths(), above) {
		return instructs
	}
	if slices.ContainsFunc(p.serverPrograms(), func(program string) bool { return within(program) || above(program) || besideScript(program, file) }) {
		return taskstate.AlwaysAsks("an MCP server runs it outside the sandbox")
	}
	if !tools.Matches(p.Allow, file) {
		if why := approval.whyNotAllowed(file, p.onBranch || tools.Matches(grant.GetAllow(), file), slices.Contains(p.alwaysAllowed(), file)); why.Text != "" {
			return why
		}
	}
	if slices.ContainsFunc(p.resolvedInstructionPaths(), within) { // last, since it walks the workspace
		return instructs
	}
	return taskstate.Reason{}
}

func (p *policy) requiredChecks() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Checks)), func(name string) bool { return !p.Checks[name].Required })
}
