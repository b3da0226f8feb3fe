package sandbox

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// destinations are a command's writes that are not kept. Any may be the far end of a move.
type destinations struct {
	// created is a new path. What was moved there may have been edited since, so its content proves nothing.
	created   string
	byContent map[[sha256.Size]byte]string
}

func (d *destinations) add(name string, before, after workspace.File) {
	if !before.Exists {
		d.created = cmp.Or(d.created, name)
	} else if after.Exists {
		d.byContent[sha256.Sum256(after.Content)] = name
	}
}

// keepMovesWhole drops a command's deletions if their content may have gone where it is not kept.
func (d *destinations) keepMovesWhole(l *layer.Layer, outcome *Outcome) {
	lost := lostFiles(outcome.Changes)
	if len(lost) == 0 {
		return
	}
	var files []workspace.File
	to, spared, holding := "", map[string]bool{}, map[string]bool{}
	for _, change := range lost {
		to, files = cmp.Or(to, d.byContent[sha256.Sum256(change.Before.Content)]), append(files, change.Before)
		spared[change.Path] = true
		for dir := path.Dir(change.Path); dir != "."; dir = path.Dir(dir) {
			holding[dir] = true
		}
	}
	to = cmp.Or(to, d.created)
	if to == "" {
		to = l.AmongIgnored(files)
		if to == "" {
			return
		}
	}
	reason := fmt.Sprintf("it may be half of a move to %.200q, which cannot be proposed; to delete a file, use a command that does only that", to)
	outcome.Changes = slices.DeleteFunc(outcome.Changes, func(change Change) bool {
		dropped := holding[change.Path] // a file cannot take the place of a folder that stays, nor a folder that of a file
		for name := change.Path; name != "."; name = path.Dir(name) {
			dropped = dropped || spared[name]
		}
		if dropped {
			outcome.Dropped = append(outcome.Dropped, Dropped{change.Path, reason})
		}
		return dropped
	})
}

// lostFiles returns the deletions whose content no other change has.
func lostFiles(changes []Change) []Change {
	deletions := slices.DeleteFunc(slices.Clone(changes), func(change Change) bool { return change.After.Exists })
	if len(deletions) == 0 {
		return nil
	}
	kept := map[[sha256.Size]byte]bool{}
	for _, change := range changes {
		if change.After.Exists {
			kept[sha256.Sum256(change.After.Content)] = true
		}
	}
	return slices.DeleteFunc(deletions, func(change Change) bool { return kept[sha256.Sum256(change.Before.Content)] })
}
