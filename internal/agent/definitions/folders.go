package definitions

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/text"
)

const (
	maxFileSize  = 1 << 20
	maxTotalSize = 32 << 20 // every task carries the catalog
	maxFolders   = 1000
)

// A dialect is the tool that a file was written for, as far as that changes its meaning.
type dialect int

const (
	native  dialect = iota
	generic         // another tool, with no rules of its own
	copilot
	opencode
	codex
)

type folder struct {
	path    string
	dialect dialect
}

const (
	ownRoot   = ".errand"
	ownFolder = ownRoot + "/agents"
)

// foreignFolders are in order of precedence.
var foreignFolders = []folder{
	{".claude/agents", generic},
	{".github/agents", copilot},
	{".opencode/agents", opencode},
	{".opencode/agent", opencode},
	{".gemini/agents", generic},
	{".openhands/agents", generic},
	{".atlarix/agents", generic},
	{".codex/agents", codex},
}

// personalFolders are those in the home folder.
var personalFolders = []folder{
	{".claude/agents", generic},
	{".copilot/agents", copilot},
	{".config/opencode/agents", opencode},
	{".config/opencode/agent", opencode},
	{".gemini/agents", generic},
	{".codex/agents", codex},
}

// InstructionPaths returns the files and folders that instruct agents, relative to the workspace's root.
func InstructionPaths() []string {
	watched := slices.Concat([]string{ownRoot, localInstructions, rulesFolder, commandsFolder}, InstructionFiles, skillFolders, config.ServerFiles)
	for _, f := range foreignFolders {
		watched = append(watched, f.path)
	}
	return watched
}

// Instructs reports whether a change to a workspace path would instruct agents,
// and so needs a person. It matches at any depth, since a subfolder can be a
// workspace too, and in any letter case, since a file system may ignore it.
func Instructs(name string) bool {
	parts := strings.Split(path.Clean(name), "/")
	for _, watched := range InstructionPaths() {
		wanted := strings.Split(watched, "/")
		for i := 0; i+len(wanted) <= len(parts); i++ {
			if slices.EqualFunc(parts[i:i+len(wanted)], wanted, strings.EqualFold) {
				return true
			}
		}
	}
	return false
}

// A tree is the workspace, its repository, or a folder of the user's.
type tree struct {
	files    fs.FS
	prefix   string // makes a name into the path that the user sees
	readable func(name string) bool
}

func (t tree) shown(name string) string { return strings.ToValidUTF8(t.prefix+name, "\uFFFD") }

// open looks before it opens, because opening a FIFO would wait for a writer.
func (t tree) open(name string, info fs.FileInfo) (fs.File, error) {
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	if !t.readable(name) {
		return nil, errors.New("it is, or links to, a file that agents may not read")
	}
	return t.files.Open(name)
}

func (t tree) read(name string) (string, error) {
	info, err := fs.Stat(t.files, name)
	if err != nil {
		return "", err
	}
	file, err := t.open(name, info)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return text.Read(file, maxFileSize)
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// cause words an error for a message that already names the file.
func cause(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return "cannot be read: " + failure.Err.Error()
	}
	return err.Error()
}

func (l *loader) loadFolder(t tree, f folder) {
	switch info, err := fs.Stat(t.files, f.path); {
	case absent(err):
	case err != nil:
		l.skip(t.shown(f.path), cause(err))
	case !info.IsDir():
		l.skip(t.shown(f.path), "not a folder")
	default:
		l.walk(t, f, info)
	}
}

// walk follows links, which teams use to share agents between tools, and enters each folder once.
func (l *loader) walk(t tree, f folder, info fs.FileInfo) {
	if slices.ContainsFunc(l.visited, func(seen fs.FileInfo) bool { return os.SameFile(seen, info) }) {
		return
	}
	if len(l.visited) == maxFolders {
		l.skip(t.shown(f.path), fmt.Sprintf("past the limit of %d agent folders", maxFolders))
		return
	}
	l.visited = append(l.visited, info)
	entries, err := fs.ReadDir(t.files, f.path)
	if err != nil {
		l.skip(t.shown(f.path), cause(err))
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") { // .gitkeep, and what editors and macOS leave
			l.loadEntry(t, path.Join(f.path, entry.Name()), f.dialect)
		}
	}
}

func (l *loader) loadEntry(t tree, name string, from dialect) {
	info, err := fs.Stat(t.files, name)
	switch extension := strings.ToLower(path.Ext(name)); {
	case err != nil:
	case info.IsDir():
		l.walk(t, folder{name, from}, info)
	case extension == ".md" || extension == ".markdown" || extension == ".toml" && from == codex:
		err = l.loadFile(t, name, from)
	case from == native:
		err = errors.New("an agent file's name ends in .md")
	}
	if err != nil {
		l.skip(t.shown(name), cause(err))
	}
}

func (l *loader) loadFile(t tree, name string, from dialect) error {
	if l.bytesRead > maxTotalSize {
		return fmt.Errorf("past the limit of %d MiB for all agent files together", maxTotalSize>>20)
	}
	text, err := t.read(name)
	if err != nil {
		return err
	}
	l.bytesRead += len(text)
	d, err := define(name, text, from, l.offer)
	if err != nil {
		return err
	}
	l.add(t.shown(name), text, d)
	return nil
}
