package commands

import (
	"fmt"
	"maps"
	"slices"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/dependencies"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// setups returns the ways to prepare a check's ignored files, best first. Each is kept under a hash of all that an agent could
// have put in its sight, so no draft can leave a forged tool for another.
func (r *Runner) setups(check config.Check, files Snapshot) []sandbox.Setup {
	whole := sandbox.Setup{Program: check.Setup, View: files.View, Key: fmt.Sprint(r.Workspace, files.Sources, files.Ignored, check.Env)}
	if len(check.Setup) > 0 {
		return []sandbox.Setup{whole}
	}
	manifests := workspace.View{Workspace: files.View.Workspace, Overlay: workspace.Overlay{}}
	maps.Copy(manifests.Overlay, files.View.Overlay)
	maps.DeleteFunc(manifests.Overlay, func(name string, _ workspace.Drafted) bool { return !dependencies.IsManifest(name) })
	projects := dependencies.ChangedBy(files.View, slices.Collect(maps.Keys(manifests.Overlay)))
	changed := len(projects) > 0
	if !changed {
		projects = dependencies.AtRoot(files.View)
	}
	if len(projects) == 0 {
		return nil
	}

	paths := slices.Collect(maps.Keys(manifests.Overlay))
	for _, project := range projects {
		paths = append(paths, project.Files()...)
	}
	contents := map[string]string{}
	for _, name := range paths {
		file, _ := manifests.Entry(name) // one that cannot be read counts as absent
		contents[name] = workspace.Draft(file).Hash
	}
	program := []string{"/bin/sh", "-c", dependencies.Install(projects)}
	narrow := sandbox.Setup{Program: program, View: manifests, Key: fmt.Sprint(r.Workspace, contents, check.Env), Optional: true}
	whole.Program, whole.Optional = program, true
	switch {
	case changed && len(manifests.Overlay) < len(files.View.Overlay): // an install script may need the draft's other files
		return []sandbox.Setup{narrow, whole}
	// A checkout of the person's folder has none of their installs. Nor has the folder itself those of a change that was just approved.
	case changed, r.Commit != "" && !bus.IsCheckout(r.Workspace), r.Sandbox().HasSetup(narrow):
		return []sandbox.Setup{narrow}
	}
	return nil
}
