package toolhost

import (
	"context"
	"io/fs"
	"path"
	"path/filepath"
	"slices"

	"github.com/errand/errand/internal/agent/definitions"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// resolvedInstructionPaths returns the real paths of agents' instruction files and folders, and every link that leads to them. Changing one needs a person.
func (h *host) resolvedInstructionPaths() (found []string) {
	queue := append(definitions.InstructionPaths(), h.instructionSymlinks()...)
	for _, dir := range h.ancestorsInRepository() {
		for _, name := range definitions.InstructionFiles {
			queue = append(queue, filepath.Join(dir, name))
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		links, target, err := h.files.ResolveWithLinks(queue[0])
		known := slices.Contains(found, target)
		found = append(found, links...)
		if err != nil || known {
			continue
		}
		found = append(found, target)
		_ = fs.WalkDir(h.files.FS(), target, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type()&fs.ModeSymlink != 0 {
				queue = append(queue, name)
			}
			return nil // what cannot be read instructs nobody
		})
	}
	return found
}

// instructionSymlinks returns the links that instruct agents at any depth, outside dependencies and ignored folders.
func (h *host) instructionSymlinks() (links []string) {
	_ = workspace.View{Workspace: h.files}.Walk(context.Background(), ".", func(entry workspace.Entry) error {
		switch {
		case entry.Type.IsDir() && (entry.Ignored || holdsDependencies(path.Base(entry.Path))):
			return fs.SkipDir
		case entry.Type&fs.ModeSymlink != 0 && definitions.Instructs(entry.Path):
			links = append(links, entry.Path)
		}
		return nil
	})
	return links
}
