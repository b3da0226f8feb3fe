package layer

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/toolhost/internal/tempdir"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Touched returns the paths that a command may have changed, sorted, less those that git ignores.
// Whatever is not then kept with Change, the next Show puts back.
func (l *Layer) Touched(ctx context.Context, v workspace.View) ([]string, error) {
	own := workspace.View{Workspace: v.Workspace, Overlay: workspace.Overlay{}}
	maps.Copy(own.Overlay, v.Overlay)
	c := collector{
		Layer: l, view: v, rules: own.Overlay, ignorer: own.Ignorer(), filled: draftedFolders(v), met: map[string]bool{}, touched: map[string]bool{},
	}
	l.wasIgnored, l.ignored, l.left = l.ignored, map[string]bool{}, map[uint64]bool{}
	if err := c.folder(ctx, ".", false); err != nil {
		return nil, err
	}
	for name, old := range l.placed {
		if c.met[name] || old.ignored || old.hides {
			continue
		}
		delete(l.placed, name)
		if !old.onDisk.folder() {
			c.touched[name], l.left[old.stamp.inode] = true, true
			l.origins[name] = old.onDisk
		}
	}
	return slices.Sorted(maps.Keys(c.touched)), ctx.Err()
}

type collector struct {
	*Layer
	view workspace.View
	// rules is the ignorer's overlay, which gets each .gitignore as the command left it.
	rules                workspace.Overlay
	ignorer              *workspace.Ignorer
	filled, met, touched map[string]bool
}

// folder looks through one of the layer's folders. In a replaced one, what the layer lacks is gone.
func (c *collector) folder(ctx context.Context, dir string, replaced bool) error {
	if mode := StampOf(c.path(dir)).perm(); mode&0o700 != 0o700 {
		_ = os.Chmod(c.path(dir), mode|0o700) // if this fails, so does the listing
	}
	entries, err := os.ReadDir(c.path(dir))
	if err != nil {
		return err
	}
	if rules, err := c.read(path.Join(dir, ".gitignore")); err == nil && rules.Exists && !rules.IsLink() {
		c.rules[path.Join(dir, ".gitignore")] = workspace.Draft(rules)
	}
	marked := !c.Copy && opaque(c.path(dir))
	for _, entry := range entries {
		if err := c.entry(ctx, path.Join(dir, entry.Name()), replaced || marked); err != nil {
			return err
		}
	}
	if !marked {
		return ctx.Err()
	}
	if !replaced {
		err = c.lose(ctx, dir)
	}
	return errors.Join(err, unix.Lremovexattr(c.path(dir), opaqueAttribute))
}

func (c *collector) entry(ctx context.Context, name string, replaced bool) error {
	if name == c.Skip {
		return nil
	}
	now := StampOf(c.path(name))
	old, known := c.placed[name]
	if known && !now.folder() && (old.stamp == now && old.source != (source{}) || old.hides && now.whiteout()) {
		c.met[name] = true
		return nil
	}
	onDisk := StampOf(c.view.Dir() + "/" + name)
	folder := now.folder() || now.whiteout() && onDisk.folder()
	if !c.view.Drafts(name) && !c.filled[name] && (!known || old.ignored) && (c.inherited[name] || ignores(ctx, c.ignorer, c.view.Dir(), c.Dir, name, folder)) {
		c.ignored[name] = true
		return nil
	}
	c.met[name] = true
	if _, seen := c.origins[name]; !seen {
		c.origins[name] = old.onDisk
	}
	if now.folder() {
		if !old.onDisk.folder() {
			delete(c.placed, name)
		}
		if closed, _ := c.view.Withholds(name, true); closed {
			tempdir.RemoveTree(c.path(name))
			c.touched[name+"/"] = true
			return nil
		}
		if c.view.Overlay[name].Hash != "" || onDisk.exists() && !onDisk.folder() {
			c.touched[name] = true
		}
		return c.folder(ctx, name, replaced)
	}
	c.placed[name], c.touched[name] = placed{stamp: now}, true
	if onDisk.folder() && !c.Copy {
		return c.lose(ctx, name)
	}
	return nil
}

// ignores also takes the word of a folder that is new in a layer that it is a cache or a virtual environment.
func ignores(ctx context.Context, ignorer *workspace.Ignorer, workspace, layer, name string, folder bool) bool {
	if ignorer.Ignores(ctx, name, folder) {
		return true
	}
	marked := func(mark string) bool { return StampOf(layer + "/" + name + "/" + mark).exists() }
	return folder && !StampOf(workspace+"/"+name).exists() && (marked("CACHEDIR.TAG") || marked("pyvenv.cfg"))
}

// lose touches each file that the view has under a folder and that the layer, which now hides that folder, does not.
func (c *collector) lose(ctx context.Context, dir string) error {
	if _, err := c.view.ReadNoFollow(dir + "/x"); errors.Is(err, workspace.ErrThroughLink) {
		return nil
	}
	return c.view.Walk(ctx, dir, func(entry workspace.Entry) error {
		fixture := entry.Closed && !entry.Type.IsDir()
		switch {
		case entry.Ignored && !c.view.Drafts(entry.Path) && !c.filled[entry.Path], entry.Closed && !fixture:
			return fs.SkipDir
		case !entry.Type.IsDir() && !c.met[entry.Path] && !c.placed[entry.Path].hides:
			c.touched[entry.Path] = true
		}
		return nil
	})
}
