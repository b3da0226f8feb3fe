// Package dependencies knows which files say what a project depends on, and which command installs that.
package dependencies

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// manager is one package manager.
type manager struct {
	manifest, lock string
	// settings are other files that it reads.
	settings []string
	// install keeps to the lock file, and advice is what a person would run.
	install, advice string
}

// managers with the same manifest are told apart by their lock files. One without a lock is for a project that has none.
var managers = []manager{
	{"package.json", "pnpm-lock.yaml", []string{"pnpm-workspace.yaml"}, "pnpm install --frozen-lockfile", "pnpm install"},
	{"package.json", "yarn.lock", []string{".yarnrc.yml"}, "yarn install --frozen-lockfile", "yarn install"},
	{"package.json", "package-lock.json", nil, "npm ci", "npm install"},
	{"package.json", "", nil, "npm install --no-package-lock", "npm install"},
	{"pyproject.toml", "uv.lock", nil, "uv sync --frozen", "uv sync"},
	{"go.mod", "go.sum", []string{"go.work"}, "go mod download", "go mod download"},
	{"Cargo.toml", "Cargo.lock", nil, "cargo fetch --locked", "cargo fetch"},
}

// Project is a folder whose dependencies one package manager installs.
type Project struct {
	dir string
	*manager
}

// IsManifest reports whether a file is one that a package manager reads to install.
func IsManifest(name string) bool {
	return slices.ContainsFunc(managers, func(m manager) bool { return m.reads(path.Base(name)) })
}

func (m *manager) reads(base string) bool {
	return base == m.manifest || base == m.lock || slices.Contains(m.settings, base)
}

// ChangedBy returns the projects whose dependencies a change to some paths may alter.
func ChangedBy(v workspace.View, paths []string) (projects []Project) {
	for _, name := range paths {
		if project, found := owner(v, name); found && !slices.Contains(projects, project) {
			projects = append(projects, project)
		}
	}
	// A project with the lock files of two managers goes by the one that has changed.
	lockChanged := func(p Project) bool { return slices.Contains(paths, path.Join(p.dir, p.lock)) }
	all := slices.Clone(projects)
	projects = slices.DeleteFunc(projects, func(p Project) bool {
		return !lockChanged(p) && slices.ContainsFunc(all, func(other Project) bool {
			return other.dir == p.dir && other.manifest == p.manifest && lockChanged(other)
		})
	})
	slices.SortFunc(projects, func(a, b Project) int { return cmp.Or(cmp.Compare(a.dir, b.dir), cmp.Compare(a.install, b.install)) })
	return projects
}

// AtRoot returns the projects in the workspace's own folder.
func AtRoot(v workspace.View) []Project {
	var manifests []string
	for _, m := range managers {
		manifests = append(manifests, m.manifest)
	}
	return ChangedBy(v, manifests)
}

// owner looks for the nearest lock file at or above a manifest, since a monorepo has one for all its packages.
func owner(v workspace.View, name string) (Project, bool) {
	if !IsManifest(name) {
		return Project{}, false
	}
	has := func(name string) bool {
		file, err := v.Entry(name)
		return err == nil && file.Exists
	}
	for dir := path.Dir(name); ; dir = path.Dir(dir) {
		for i, m := range managers {
			if m.reads(path.Base(name)) && m.lock != "" && has(path.Join(dir, m.lock)) && has(path.Join(dir, m.manifest)) {
				return Project{dir, &managers[i]}, true
			}
		}
		if dir == "." {
			break
		}
	}
	at := slices.IndexFunc(managers, func(m manager) bool { return m.lock == "" && m.manifest == path.Base(name) })
	if at < 0 || !has(name) {
		return Project{}, false
	}
	return Project{path.Dir(name), &managers[at]}, true
}

// Files returns the paths of a project's own manifests, which need not all exist.
func (p Project) Files() (paths []string) {
	for _, base := range append([]string{p.manifest, cmp.Or(p.lock, p.manifest)}, p.settings...) {
		paths = append(paths, path.Join(p.dir, base))
	}
	return paths
}

// Install returns the command line that installs some projects' dependencies, from the workspace's own folder.
func Install(projects []Project) string {
	return commandLine(projects, func(p Project) string { return p.install })
}

// Advice is Install as a person would type it.
func Advice(projects []Project) string {
	return commandLine(projects, func(p Project) string { return p.advice })
}

func commandLine(projects []Project, command func(Project) string) string {
	var steps []string
	for _, project := range projects {
		if project.dir == "." {
			steps = append(steps, command(project))
		} else {
			steps = append(steps, fmt.Sprintf("(cd './%s' && %s)", strings.ReplaceAll(project.dir, "'", `'\''`), command(project)))
		}
	}
	return strings.Join(steps, " && ")
}
