package toolhost

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// maxGuidedFolders bounds the folders whose instructions come with one result. The others' come when they are next touched.
const maxGuidedFolders = 5

// ancestorsInRepository returns the folders of the repository that lie above the workspace, from its root down.
func (h *host) ancestorsInRepository() (dirs []string) {
	top := workspace.RepositoryTop(h.files.Dir())
	for dir := h.files.Dir(); top != "" && dir != top; {
		dir = filepath.Dir(dir)
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	return dirs
}

// denyingFromAbove adds the deny lists of the folders above, so that starting in a subfolder opens nothing.
func (h *host) denyingFromAbove(files *workspace.Workspace) (*workspace.Workspace, error) {
	for _, dir := range h.ancestorsInRepository() {
		if _, inside := workspace.Within(dir, files.Dir()); !inside { // files may be the repository's own
			break
		}
		sources := []string{dir}
		if h.checkout != nil && h.folder != nil { // the person's own copy may be newer, or not committed
			up, _ := filepath.Rel(h.files.Dir(), dir)
			sources = append(sources, filepath.Join(h.folder.files.Dir(), up))
		}
		for _, source := range sources {
			if file, err := config.LoadWorkspace(source, h.StateDir); err != nil {
				return files, err
			} else if file != nil {
				files = files.DenyingFrom(dir, file.Policy.Deny)
			}
		}
	}
	return files, nil
}

// repositoryFiles are read for the instructions above the workspace. A link among them leads to nothing that the workspace's rules deny.
type repositoryFiles struct{ repository, workspace *workspace.Workspace }

func (r repositoryFiles) Open(name string) (fs.File, error) {
	if target, err := r.repository.Resolve(name); err == nil && target != name {
		if seen, _ := filepath.Rel(r.workspace.Dir(), filepath.Join(r.repository.Dir(), target)); r.workspace.Denies(seen) {
			return nil, &fs.PathError{Op: "open", Path: name, Err: errors.New("it links to a file on the deny list")}
		}
	}
	return r.repository.FS().Open(name)
}

func (h *host) sources(files *workspace.Workspace, untrusted bool) definitions.Sources {
	return definitions.Sources{Workspace: files.FS(), Untrusted: untrusted, ConfigDir: h.UserDir, Home: h.Home, Trusted: h.trustsAgent, Readable: func(name string) bool {
		_, err := files.Resolve(name)
		return err == nil
	}}
}

// trustsAgent goes by the person's own folder, also for a checkout of it. Nobody has trusted a remote repository.
func (h *host) trustsAgent(name, text string) bool {
	if h.folder == nil {
		return false
	}
	file, err := config.AgentFile(h.folder.files.Dir(), name, text, h.StateDir)
	return err == nil && file.Trusted
}

// ReplacingAgents returns the text of each of a folder's agent files that would replace a built-in agent, by path.
func ReplacingAgents(ctx context.Context, c Config) (map[string]string, error) {
	h, policy, err := c.inspect(ctx)
	if err != nil {
		return nil, err
	}
	defer h.files.Close()
	found, sources := map[string]string{}, h.sources(policy.files, false)
	sources.Trusted = func(name, text string) bool {
		found[name] = text
		return true
	}
	definitions.Load(sources)
	return found, nil
}

// personalSkills returns the folders of the user's own skills, whose scripts commands may run.
func (c Config) personalSkills() (dirs []string) {
	skills, _ := definitions.LoadSkills(definitions.Sources{Untrusted: true, Home: c.Home})
	for _, skill := range skills {
		dirs = append(dirs, path.Dir(skill.GetPath()))
	}
	return dirs
}

// guidance returns the instructions of the folders that a call is the run's first to touch. They are
// read from the disk: a drafted instruction has not been seen by a person.
func (h *host) guidance(access runAccess, request *pb.ToolRequest, result *pb.ToolResult) (found []*pb.Guidance) {
	touched := []string{path.Dir(result.GetSeen().GetPath())}
	for _, change := range loop.Drafted(result) {
		touched = append(touched, path.Dir(change.GetPath()))
	}
	for _, argument := range []string{"path", "workdir"} {
		if name := gjson.Get(request.GetCall().GetArguments(), argument).Str; name != "" && result.GetSeen() == nil {
			if dir, err := access.policy.files.Resolve(name); err == nil {
				touched = append(touched, dir)
			}
		}
	}
	sources, looked := h.sources(access.policy.files, access.grant.GetUntrusted()), map[string]bool{}
	for _, dir := range touched {
		parts := strings.Split(dir, "/")
		for depth := 1; dir != "." && depth <= len(parts) && !holdsDependencies(parts[depth-1]); depth++ {
			folder := path.Join(parts[:depth]...)
			if looked[folder] || slices.Contains(request.GetGuided(), folder+"/") || len(found) == maxGuidedFolders {
				continue
			}
			looked[folder] = true
			if !hasInstructions(filepath.Join(h.files.Dir(), folder)) {
				continue
			}
			if guidance := definitions.FolderInstructions(sources, folder); guidance != nil {
				found = append(found, guidance)
			}
		}
	}
	return found
}

// holdsDependencies reports whether a folder's name says that others wrote what is in it.
func holdsDependencies(name string) bool { return name == "node_modules" || name == "vendor" }

// hasInstructions spares most folders the resolving of two paths.
func hasInstructions(dir string) bool {
	return slices.ContainsFunc(definitions.InstructionFiles, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}
