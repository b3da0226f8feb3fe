// Package definitions loads agent definitions: the built-in ones, the user's own,
// and those written for other tools.
package definitions

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Lead is the name of the one agent that may delegate.
const Lead = "lead"

// Sources are the places that agents, instructions and skills come from. Any but Workspace may be left out.
type Sources struct {
	// Workspace is confined to the workspace, as an os.Root's FS is.
	Workspace fs.FS
	// Readable says whether a workspace path, with its links resolved, may be shown to a model.
	Readable func(path string) bool
	// Trusted says whether the user has trusted a workspace's agent file with this text. Only then does it replace a built-in agent.
	Trusted func(path, text string) bool
	// Untrusted leaves out all that the workspace and its repository hold.
	Untrusted bool
	// Repository is confined to the repository that holds the workspace in its folder Below.
	Repository fs.FS
	Below      string
	// ConfigDir is the user's configuration folder, and Home their home folder. Neither need exist.
	ConfigDir, Home string
	// Tools are those that the toolhost has now.
	Tools []*pb.ToolSpec
}

func (s Sources) workspace() tree {
	if s.Untrusted {
		return tree{files: embed.FS{}}
	}
	return tree{files: s.Workspace, readable: s.Readable}
}

// own is a folder of the user's, in which everything may be read.
func own(dir string) tree {
	if dir == "" {
		return tree{files: embed.FS{}}
	}
	return tree{files: os.DirFS(dir), prefix: strings.TrimSuffix(dir, "/") + "/", readable: func(string) bool { return true }}
}

//go:embed builtin
var builtinFiles embed.FS

var builtins = sync.OnceValue(func() []definition {
	var all []definition
	for _, name := range []string{"build", "explore", Lead} {
		text, err := builtinFiles.ReadFile("builtin/" + name + ".md")
		if err != nil {
			panic(err)
		}
		d, err := define(name+".md", string(text), native, nil)
		if err != nil {
			panic(err)
		}
		all = append(all, d)
	}
	return all
})

// Load returns the agents and instructions that a workspace offers. A file
// that cannot be used is listed as skipped and spoils nothing else.
func Load(s Sources) *pb.Catalog {
	l := loader{trusted: s.Trusted, offer: s.Tools, catalog: &pb.Catalog{}, agents: map[string]*pb.Agent{}}
	workspace := s.workspace()

	// The first to take a name keeps it.
	l.loadFolder(workspace, folder{ownFolder, native})
	l.loadFolder(own(s.ConfigDir), folder{"agents", native})
	for _, builtin := range builtins() {
		l.addBuiltin(builtin)
	}
	for _, f := range foreignFolders {
		l.loadFolder(workspace, f)
	}

	for _, f := range personalFolders {
		l.loadFolder(own(s.Home), f)
	}
	for _, key := range slices.Sorted(maps.Keys(l.agents)) {
		l.catalog.Agents = append(l.catalog.Agents, l.agents[key])
	}
	l.loadInstructions(s)
	l.catalog.Untrusted = s.Untrusted
	return l.catalog
}

type loader struct {
	offer     offer
	trusted   func(path, text string) bool
	catalog   *pb.Catalog
	agents    map[string]*pb.Agent // by nameKey
	visited   []fs.FileInfo
	bytesRead int
}

func (l *loader) addBuiltin(builtin definition) {
	replacement := l.agents[builtin.name]
	if replacement == nil {
		builtin.offer = l.offer
		builtin.tools = l.offer.where(func(spec *pb.ToolSpec) bool { return slices.Contains(spec.GetAgents(), builtin.name) })
		l.agents[builtin.name] = builtin.agent()
		return
	}
	replacement.Name = builtin.name // Lead.md is the lead
	if builtin.expects == pb.Expectation_EXPECTATION_PROPOSALS && replacement.Expects != builtin.expects {
		replacement.Warnings = append(replacement.Warnings,
			"unlike the built-in that it replaces, it lacks `expects: proposals`, so a run that changes nothing counts as delivered")
	}
}

// needsTrust reports whether a workspace's file would replace a built-in agent, and the user has not trusted it.
func (l *loader) needsTrust(path, text, name string) bool {
	replaces := slices.ContainsFunc(builtins(), func(builtin definition) bool { return builtin.name == nameKey(name) })
	return replaces && !filepath.IsAbs(path) && l.agents[nameKey(name)] == nil && (l.trusted == nil || !l.trusted(path, text))
}

func (l *loader) add(path, text string, d definition) {
	if l.needsTrust(path, text, d.name) {
		reason := "would replace the built-in agent " + nameKey(d.name) + ", and is new or has changed: read it, then run `errand trust`"
		l.skip(path, "it "+reason)
		l.catalog.Warnings = append(l.catalog.Warnings, path+" "+reason)
		return
	}
	const rename = "to use both, give this one another `name`"
	switch holder := l.agents[nameKey(d.name)]; {
	case holder == nil:
		agent := d.agent()
		agent.Path = path
		l.agents[nameKey(d.name)] = agent
	case holder.Path == "":
		l.skip(path, fmt.Sprintf("shadowed by the built-in agent %s: %s; to replace the built-in, move it to %s", holder.Name, rename, ownFolder))
	default:
		l.skip(path, fmt.Sprintf("shadowed by %s, which is also named %q: %s", holder.Path, holder.Name, rename))
	}
}

func (l *loader) skip(path, reason string) {
	l.catalog.Skipped = append(l.catalog.Skipped, &pb.SkippedFile{Path: path, Reason: oneLine(reason)})
}

// Find returns the named agent, whatever the letter case, and taking hyphens
// and underscores for spaces. The error lists the choices.
func Find(c *pb.Catalog, name string) (*pb.Agent, error) {
	wanted := nameKey(name)
	var choices []string
	for _, agent := range c.GetAgents() {
		if nameKey(agent.Name) == wanted {
			return agent, nil
		}
		if agent.Name != Lead {
			choices = append(choices, agent.Name)
		}
	}
	var hint string
	for _, file := range c.GetSkipped() {
		if nameKey(defaultName(file.Path)) == wanted {
			hint = fmt.Sprintf(" (%s was skipped: %s)", file.Path, file.Reason)
		}
	}
	return nil, fmt.Errorf("no agent is named %.100q%s; choose from: %s", name, hint, strings.Join(choices, ", "))
}

// Narrow leaves only an agent that runs alone, and its tools, so that a batch does not send and store all with every task.
func Narrow(c *pb.Catalog, name string) {
	if agent, err := Find(c, name); err == nil && agent.GetName() != Lead {
		c.Agents = []*pb.Agent{agent}
		c.Tools = slices.DeleteFunc(c.Tools, func(spec *pb.ToolSpec) bool { return !slices.Contains(agent.GetTools(), spec.GetName()) })
	}
}

// nameKey is equal for names that a person would take for the same.
func nameKey(name string) string {
	return strings.Map(func(r rune) rune {
		if r == ' ' || r == '_' {
			return '-'
		}
		return r
	}, strings.ToLower(strings.TrimSpace(name)))
}
