package sandbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/sandbox/gitview"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

var (
	errIndexOnly  = errors.New("only git's index has this change, and that is proposed only once you commit it")
	errSubmodule  = errors.New("a change to a submodule's commit cannot be proposed")
	errNoContents = errors.New("git's index has other content for it than the file, which the command left as it was")
)

// collectIndex adds what a command did to git's index alone, as with git rm --cached, git add -f or update-index --chmod.
// For a commit, that is a deletion, a new file or a new mode. In a person's folder it needs a commit.
func (s *Session) collectIndex(ctx context.Context, v workspace.View, repo *gitview.Repository, command Command, outcome *Outcome) {
	forCommit := s.runner.branch != ""
	earlier, now, err := s.noteIndex(ctx, repo)
	if err != nil {
		outcome.Dropped = append(outcome.Dropped, Dropped{".git/index", "it cannot be read: " + err.Error()})
	}
	if _, moved := outcome.Git[repo.Path]; now == nil || !forCommit && (moved || command.Git[repo.Path] != nil) {
		return
	}
	staged := slices.DeleteFunc(repo.Staged(now), func(entry gitview.StagedChange) bool { return earlier[entry.Path] == entry.After })
	if len(staged) == 0 {
		return
	}
	changes := map[string]Change{}
	for _, change := range outcome.Changes {
		changes[change.Path] = change
	}
	ignorer := v.Ignorer()
	for _, entry := range staged {
		name, inside := workspace.Within(v.Dir(), filepath.Join(repo.Top, entry.Path))
		if !inside {
			outcome.Dropped = append(outcome.Dropped, Dropped{entry.Path, "it is outside the workspace"})
			continue
		}
		change, changed := changes[name]
		if !changed {
			change, err = s.unchanged(v, name)
			if err != nil || slices.ContainsFunc(outcome.Dropped, func(d Dropped) bool { return d.Path == name }) {
				continue
			}
		}
		var forced bool
		if entry.Before.Mode == "" && !change.After.Exists && ignorer.Ignores(ctx, name, false) {
			change.After, err = s.layer.Ignored(v, name)
			forced = change.After.Exists
		} else if entry.Before.Mode == "" && !changed && !forCommit && !v.Drafts(name) {
			forced = ignorer.Ignores(ctx, name, false)
		}
		after, conflict := asStaged(entry, change.After, changed || v.Drafts(name) || !forCommit)
		err = cmp.Or(err, conflict)
		if err == nil && !forced && layer.Same(after, change.After) {
			continue
		}
		if err == nil && !forCommit {
			err = errIndexOnly
		} else if err == nil && command.Refuse != nil {
			err = command.Refuse(name)
		}
		if err != nil {
			outcome.Dropped = append(outcome.Dropped, Dropped{name, err.Error()})
		} else {
			changes[name] = Change{name, change.Before, after}
		}
	}
	maps.DeleteFunc(changes, func(_ string, change Change) bool { return layer.Same(change.Before, change.After) })
	outcome.Changes = slices.SortedFunc(maps.Values(changes), func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
}

// noteIndex returns the index as it was when it was last noted, and as it is now. Both are nil if it has not changed.
func (s *Session) noteIndex(ctx context.Context, repo *gitview.Repository) (earlier, now map[string]gitview.IndexEntry, err error) {
	folder, stamp := s.git[repo.Path], layer.StampOf(filepath.Join(s.gitDir(repo), "index"))
	if folder == nil || folder.stamp == stamp {
		return nil, nil, nil
	}
	earlier = folder.staged
	if now, err = repo.ReadIndex(ctx, s.gitDir(repo)); err != nil {
		return nil, nil, err
	}
	folder.staged, folder.stamp = now, stamp
	return earlier, now, nil
}

// unchanged returns a path that the command left alone, as a change that is none.
func (s *Session) unchanged(v workspace.View, name string) (Change, error) {
	if reason := v.Refusal(name); reason != "" {
		return Change{}, errors.New(reason)
	}
	file, err := v.Entry(name)
	return Change{name, file, file}, err
}

// asStaged returns a file as the index would have it committed. With edited, new content in the index may be an earlier state of the file.
func asStaged(entry gitview.StagedChange, file workspace.File, edited bool) (workspace.File, error) {
	const executable, submodule = "100755", gitview.SubmoduleMode
	switch modeChanged := entry.After.Mode != entry.Before.Mode && (entry.Before.Mode != "" || entry.After.Mode == executable); {
	case entry.Before.Mode == submodule || entry.After.Mode == submodule:
		return file, errSubmodule
	case entry.After.Mode == "":
		return workspace.File{}, nil
	case !file.Exists || file.IsLink():
	case entry.After.Object != entry.Before.Object && entry.Before.Mode != "" && !edited:
		return file, errNoContents
	case modeChanged && entry.After.Mode == executable && file.Mode&0o100 == 0:
		file.Mode |= 0o111
	case modeChanged && entry.After.Mode != executable:
		file.Mode &^= 0o111
	}
	return file, nil
}
