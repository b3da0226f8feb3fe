package definitions

import (
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// maxInstructionsSize, for one file, is about 16,000 tokens, which every request of every agent pays.
const maxInstructionsSize = 64 << 10

// InstructionFiles are in order of precedence.
var InstructionFiles = []string{"AGENTS.md", "CLAUDE.md"}

// loadInstructions joins the user's own, and the repository's from its root down to the workspace.
func (l *loader) loadInstructions(s Sources) {
	var texts []string
	add := func(t tree, dir string, shown func(name string) string) {
		found, warnings := readFolder(t, dir)
		l.catalog.Warnings = append(l.catalog.Warnings, warnings...)
		for _, file := range found {
			texts, l.catalog.InstructionFiles = append(texts, file.content), append(l.catalog.InstructionFiles, shown(file.name))
		}
	}
	add(own(s.ConfigDir), ".", own(s.ConfigDir).shown)
	if s.Repository != nil && !s.Untrusted {
		parts := strings.Split(s.Below, "/")
		for depth := range parts {
			// An agent could change a file of the workspace unasked, so none is imported from above.
			above := tree{files: s.Repository, readable: func(name string) bool { return !strings.HasPrefix(name, s.Below+"/") }}
			add(above, path.Join(parts[:depth]...), func(name string) string {
				shown, _ := filepath.Rel(s.Below, name) // both are relative
				return shown
			})
		}
	}
	add(s.workspace(), ".", s.workspace().shown)
	if len(texts) > 1 {
		for i, name := range l.catalog.InstructionFiles {
			texts[i] = "From " + name + ":\n\n" + texts[i]
		}
	}
	l.catalog.Instructions = strings.Join(texts, "\n\n")
}

// FolderInstructions returns those of one folder below the workspace's root, or nil.
func FolderInstructions(s Sources, dir string) *pb.Guidance {
	name, content, _ := readInstructions(s.workspace(), dir)
	if content == "" {
		return nil
	}
	return &pb.Guidance{Source: dir + "/", Text: fmt.Sprintf("The project's instructions for %s/, from %s:\n\n%s", dir, name, content)}
}

func readInstructions(t tree, dir string) (name, content string, warnings []string) {
	for _, base := range InstructionFiles {
		name = path.Join(dir, base)
		content, cut, err := readStart(t, name)
		if err != nil && !absent(err) {
			warnings = append(warnings, t.shown(name)+" is left out: "+oneLine(cause(err)))
		}
		if cut {
			warnings = append(warnings, fmt.Sprintf("%s is larger than the limit of %d KiB, so agents get only its start: shorten it", t.shown(name), maxInstructionsSize>>10))
			content += "\n\n[Cut here. The rest is in " + t.shown(name) + ".]"
		}
		if content != "" {
			return name, content, warnings
		}
	}
	return "", "", warnings
}

func readStart(workspace tree, name string) (start string, cut bool, err error) {
	info, err := fs.Stat(workspace.files, name)
	if err != nil {
		return "", false, err
	}
	file, err := workspace.open(name, info)
	if err != nil {
		return "", false, err
	}
	defer file.Close()
	if start, err = text.Read(io.LimitReader(file, maxInstructionsSize), maxInstructionsSize); err != nil {
		return "", false, err
	}
	if strings.ContainsRune(start, 0) {
		return "", false, errNotText
	}
	return strings.TrimSpace(start), info.Size() > maxInstructionsSize, nil
}
