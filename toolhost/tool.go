package toolhost

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Tool is a tool of a program's own. Make one with [Reader] or [Editor].
type Tool struct{ made tools.Tool }

// Reader returns a tool that changes nothing, which every built-in agent gets. Args is a struct
// whose json tags name the arguments and whose jsonschema tags describe them. The model is told
// what handle returns, or its error. After a crash a call may be repeated.
func Reader[Args any](name, description string, handle func(context.Context, *Files, Args) (string, error)) Tool {
	spec := &pb.ToolSpec{Name: name, Description: description, Agents: tool.ForAll}
	return Tool{tools.Reading(spec, tools.Text(func(ctx context.Context, call *tools.Call, args Args) (string, error) {
		output, err := handle(ctx, &Files{call.View}, args)
		return capped(output), err
	}))}
}

// Editor is [Reader] for a tool that changes files, which the lead and build get. Its changes
// enter the run's draft unless it fails, and reach the disk only as reviewed proposals.
func Editor[Args any](name, description string, handle func(context.Context, *Draft, Args) (string, error)) Tool {
	spec := &pb.ToolSpec{Name: name, Description: description, Agents: tool.ForEditors}
	anyChange := func(*pb.Grant, *pb.FileChange) bool { return true }
	return Tool{tools.Drafting(spec, anyChange, func(ctx context.Context, call *tools.Call, args Args) (*pb.ToolResult, error) {
		draft := &Draft{Files{workspace.View{Workspace: call.View.Workspace, Overlay: maps.Clone(call.View.Overlay)}}, map[string]tools.Change{}}
		output, err := handle(ctx, draft, args)
		if err != nil {
			return nil, err
		}
		changes := slices.SortedFunc(maps.Values(draft.changes), func(a, b tools.Change) int { return strings.Compare(a.Path, b.Path) })
		return call.Propose(ctx, capped(output), changes...)
	})}
}

func capped(output string) string {
	return text.Clip(strings.ToValidUTF8(output, "\uFFFD"), tool.MaxBytes)
}

// fits says why a tool cannot be offered beside others, if it cannot.
func (t Tool) fits(others []tools.Tool) error {
	name := t.made.Spec.GetName()
	switch {
	case !bus.ValidName(name):
		return errors.New("a name has 1 to 64 letters, digits, _ or -")
	case slices.Contains(tool.Delegation, name), name == tool.GiveUp, name == tool.RunCheck, name == tool.Shell, name == tool.ReadOutput, name == tool.StopCommand, strings.HasPrefix(name, tool.ServerPrefix),
		slices.ContainsFunc(others, func(other tools.Tool) bool { return other.Spec.GetName() == name }):
		return errors.New("another tool has that name")
	}
	return nil
}

// Files is the workspace as the calling run sees it, with its draft in place. Closed files cannot be reached.
type Files struct{ view workspace.View }

// ReadFile returns a file's content. The error for an absent one is [fs.ErrNotExist].
func (f *Files) ReadFile(name string) ([]byte, error) {
	path, file, err := f.open(name)
	if err == nil && !file.Exists {
		err = fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return file.Content, err
}

func (f *Files) open(name string) (string, workspace.File, error) {
	path, err := f.view.Find(name)
	if err != nil {
		return "", workspace.File{}, err
	}
	file, err := f.view.Read(path)
	if secret.HoldsPrivateKey(file.Content) {
		return "", workspace.File{}, fmt.Errorf("%s holds a private key, so it is closed to tools", path)
	}
	return path, file, err
}

// Draft is [Files] for a tool that changes them. It is not safe for concurrent use.
type Draft struct {
	Files
	changes map[string]tools.Change
}

// WriteFile creates or replaces a file.
func (d *Draft) WriteFile(name string, content []byte) error {
	if len(content) > workspace.MaxFileBytes {
		return fmt.Errorf("%s would be larger than %d MiB", name, workspace.MaxFileBytes>>20)
	}
	return d.change(name, workspace.File{Content: content, Exists: true})
}

// Remove deletes a file.
func (d *Draft) Remove(name string) error { return d.change(name, workspace.File{}) }

func (d *Draft) change(name string, after workspace.File) error {
	path, before, err := d.open(name)
	if err == nil && after.Exists && !before.Exists {
		err = d.view.CanCreate(path)
	}
	if err != nil {
		return err
	}
	if earlier, changed := d.changes[path]; changed {
		before = earlier.Before
	}
	after.Mode = d.view.Mode(path)
	d.changes[path], d.view.Overlay[path] = tools.Change{Path: path, Before: before, After: after, Typed: true}, workspace.Draft(after)
	return nil
}
