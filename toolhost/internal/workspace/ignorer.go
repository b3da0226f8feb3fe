package workspace

import (
	"context"
	"path"
)

// Ignorer says whether git would ignore paths that need not exist. It reads a folder's
// .gitignore from its view when it is first asked about anything in that folder.
type Ignorer struct {
	view    View
	folders map[string]ignoringFolder
}

type ignoringFolder struct {
	rules    ignoreRules
	excluded bool
}

// Ignorer returns one that is for a single goroutine.
func (v View) Ignorer() *Ignorer { return &Ignorer{v, map[string]ignoringFolder{}} }

// Ignores is false for a folder with a tracked file in it.
func (i *Ignorer) Ignores(ctx context.Context, name string, folder bool) bool {
	above := i.folder(ctx, path.Dir(name))
	return i.excludes(above, name, folder) && !above.rules.tracks(i.view.absolute(name), folder)
}

// excludes adds what tools leave in a project that has no .gitignore yet.
func (i *Ignorer) excludes(above ignoringFolder, name string, folder bool) bool {
	base := path.Base(name)
	return above.excluded || above.rules.excludes(i.view.absolute(name), folder) || folder && (base == "node_modules" || base == "__pycache__")
}

func (i *Ignorer) folder(ctx context.Context, dir string) ignoringFolder {
	known, ok := i.folders[dir]
	if ok {
		return known
	}
	// Rules that cannot be read ignore nothing, so the worst is a proposal too many.
	if dir == "." {
		known.rules, _ = i.view.rulesAbove(ctx, dir)
	} else {
		known = i.folder(ctx, path.Dir(dir))
		known.excluded = i.excludes(known, dir, true)
	}
	if !known.excluded {
		known.rules, _ = i.view.withIgnoreFile(known.rules, i.view.absolute(dir))
	}
	i.folders[dir] = known
	return known
}
