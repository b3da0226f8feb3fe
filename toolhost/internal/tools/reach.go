package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/access"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Place is a path that a reading tool can use, in the view that has it.
type Place struct {
	View workspace.View
	Path string
	// Prefix goes before the view's paths when they are shown. It is empty for the workspace.
	Prefix string
	// Ctx is the call's context, which a question to a person renews.
	Ctx context.Context
}

// Close releases a view that is not the workspace's.
func (p Place) Close() {
	if p.Prefix != "" {
		_ = p.View.Close() // it was only read
	}
}

// Reach finds a path for a tool that only reads. Beyond the run's own view, that may be what commands have left in the
// environment, the rest of the repository, or what a person grants.
func (c *Call) Reach(ctx context.Context, name string) (Place, error) {
	environment := c.Environment()
	place := Place{View: environment.Lay(ctx, c.View, name), Path: name, Ctx: ctx}
	if strings.HasPrefix(name, "~/") && !c.View.IsFolder("~") {
		name = filepath.Join(environment.Home(), name[2:])
	}
	_, err := place.View.Find(name)
	if closed, ok := errors.AsType[workspace.SecretError](err); ok {
		place.Ctx, err = c.requireAccess(ctx, filepath.Join(c.View.Dir(), closed.Path), "may hold secrets", err)
		place.View.Workspace = place.View.Opening([]string{closed.Path})
		return place, err
	}
	outside, ok := errors.AsType[workspace.OutsideError](err)
	if !ok {
		place.Path = name
		return place, nil // the tool words any other error
	}
	if dir, rest, found := environment.Private(name); found {
		return c.placeIn(ctx, dir, rest, strings.TrimSuffix(filepath.Clean(name), rest))
	}
	if tracked, found := c.inRepository(ctx, outside.Target, environment.Home()); found {
		return tracked, nil
	}
	return c.reachOutside(ctx, outside, environment.Home())
}

func (c *Call) placeIn(ctx context.Context, dir, rest, prefix string) (Place, error) {
	folder, err := c.View.Beside(dir)
	return Place{workspace.View{Workspace: folder}, rest, strings.TrimSuffix(prefix, "/") + "/", ctx}, err
}

// inRepository finds a tracked file or folder outside a workspace that is a subfolder.
func (c *Call) inRepository(ctx context.Context, target, home string) (Place, bool) {
	top := workspace.RepositoryTop(c.View.Dir())
	path, inside := workspace.Within(top, target)
	if _, holdsHome := workspace.Within(top, home); top == "" || !inside || holdsHome {
		return Place{}, false
	}
	around, err := c.View.Around(top)
	if err != nil {
		return Place{}, false
	}
	up, _ := filepath.Rel(c.View.Dir(), top)
	place := Place{workspace.View{Workspace: around}, path, up + "/", ctx}
	if around.Refusal(path) != "" {
		place.Close()
		return Place{}, false
	}
	return place, true
}

// reachOutside asks for a folder, or for a file alone. It asks whether or not the path exists, so as to tell nothing of that.
func (c *Call) reachOutside(ctx context.Context, outside workspace.OutsideError, home string) (Place, error) {
	target := outside.Target
	fromHere, _ := filepath.Rel(c.View.Dir(), target)
	if _, holdsHome := workspace.Within(target, home); holdsHome || c.View.Denies(fromHere) || !c.View.MayGrant(target) {
		return Place{}, outside
	}
	ctx, err := c.requireAccess(ctx, target, "is outside the workspace", outside)
	if err != nil {
		return Place{}, err
	}
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		return c.placeIn(ctx, target, ".", target)
	}
	return c.placeIn(ctx, filepath.Dir(target), filepath.Base(target), filepath.Dir(target))
}

// requireAccess returns refusal, with what can be done about it, unless a person has granted an absolute path or does so now.
func (c *Call) requireAccess(ctx context.Context, target, why string, refusal error) (context.Context, error) {
	granted, err := c.Access.Granted(ctx)
	if err != nil {
		return ctx, err
	}
	_, inWorkspace := workspace.Within(c.View.Dir(), target)
	for _, path := range granted.GetPaths() {
		// A folder opens no closed file in it.
		if _, inside := workspace.Within(c.grantedPath(path), target); inside && (!inWorkspace || c.grantedPath(path) == target) {
			return ctx, nil
		}
	}
	var allowed bool
	ctx = c.Untimed(func(ctx context.Context) { allowed, err = c.Access.AskPath(ctx, target, why) })
	switch {
	case errors.Is(err, access.ErrNobodyToAsk):
		return ctx, fmt.Errorf("%w. If you need it, tell the user to pass --allow-read %s", refusal, target)
	case err == nil && !allowed:
		return ctx, fmt.Errorf("%w. The user has refused access to it", refusal)
	}
	return ctx, err
}

// grantedPath resolves a granted path, which may be relative to the workspace.
func (c *Call) grantedPath(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(c.View.Dir(), path)
	}
	resolved, _ := workspace.RealPath(path) // one that cannot be resolved grants nothing
	return cmp.Or(resolved, path)
}

// Opened splits granted paths into the closed files that commands may see, and what is outside the workspace.
func (c *Call) Opened(granted *pb.Access) (closed, outside []string) {
	for _, path := range granted.GetPaths() {
		target := c.grantedPath(path)
		if name, inside := workspace.Within(c.View.Dir(), target); inside {
			closed = append(closed, name)
		} else if c.View.MayGrant(target) {
			outside = append(outside, target)
		}
	}
	return closed, outside
}
