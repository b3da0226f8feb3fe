package definitions

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	localInstructions, rulesFolder, commandsFolder = "CLAUDE.local.md", ".claude/rules", ".claude/commands"

	maxImportDepth = 4
	// maxAddedBytes bounds the rules and imports of one folder, which every request pays for.
	maxAddedBytes = 2 * maxInstructionsSize
)

type instructionFile struct{ name, content string }

// importOrCode matches code first, so that an @ within it is no import.
var importOrCode = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?s)```.*?```|`[^`\n]*`|(?:^|\\s)@([\\w./-]*\\w)") })

// folderReader gathers one folder's instructions.
type folderReader struct {
	tree
	found    []instructionFile
	warnings []string
	// named has every path that is imported, whether or not it exists.
	named []string
	added int
}

// readFolder returns a folder's instruction file, its local one and its rules, each followed by what it imports.
func readFolder(t tree, dir string) ([]instructionFile, []string) {
	r := gather(t, dir)
	return r.found, r.warnings
}

// Imported returns the paths that the workspace's instructions import. To change one is to instruct agents.
func Imported(s Sources) []string { return gather(s.workspace(), ".").named }

func gather(t tree, dir string) *folderReader {
	name, content, warnings := readInstructions(t, dir)
	r := &folderReader{tree: t, warnings: warnings}
	if content != "" {
		r.take(name, content, 0)
	}
	r.read(path.Join(dir, localInstructions), 0)
	for _, rule := range markdownFiles(t, path.Join(dir, rulesFolder)) {
		r.read(rule, 0)
	}
	return r
}

func markdownFiles(t tree, dir string) (names []string) {
	_ = fs.WalkDir(t.files, dir, func(name string, _ fs.DirEntry, err error) error { // what cannot be listed has none
		if err == nil && strings.EqualFold(path.Ext(name), ".md") {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func (r *folderReader) read(name string, depth int) {
	if slices.ContainsFunc(r.found, func(file instructionFile) bool { return file.name == name }) {
		return
	}
	content, cut, err := readStart(r.tree, name)
	switch {
	case err != nil && !absent(err):
		r.warnings = append(r.warnings, r.shown(name)+" is left out: "+oneLine(cause(err)))
	case cut || r.added+len(content) > maxAddedBytes:
		r.warnings = append(r.warnings, r.shown(name)+" is left out, since the instructions would be too long: shorten them")
	case content != "":
		r.added += len(content)
		r.take(name, content, depth)
	}
}

func (r *folderReader) take(name, content string, depth int) {
	r.found = append(r.found, instructionFile{name, content})
	for _, match := range importOrCode().FindAllStringSubmatch(content, -1) {
		if imported := path.Join(path.Dir(name), match[1]); match[1] != "" && depth < maxImportDepth && fs.ValidPath(imported) {
			if info, err := fs.Stat(r.files, imported); err == nil && info.IsDir() { // a folder is only mentioned
				continue
			}
			r.named = append(r.named, imported)
			r.read(imported, depth+1)
		}
	}
}
