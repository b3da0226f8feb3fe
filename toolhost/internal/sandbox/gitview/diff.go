package gitview

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// diffing gives git diff alone a copy of the index, with the files that ListDraft names added. In the index
// itself, checkout would empty them and reset delete them. Another repository has no such list.
const diffing = `errand_index() (
	while [ "$1" != diff ]; do
		case $1 in -C) cd "$2" >&2 || exit; shift;; -c) shift;; --no-pager|-P) ;; *) exit 1;; esac;
		shift;
	done;
	[ -z "${GIT_INDEX_FILE-}" ] && dir=$(command git rev-parse --absolute-git-dir) && [ -s "$dir/drafted" ] && own=$(mktemp -d "$dir/diff.XXXXXX") || exit;
	cp -p "$dir/index" "$own";
	while IFS= read -r name; do if [ -f "$name" ] || [ -L "$name" ]; then printf '%s\n' "$name"; fi; done <"$dir/drafted" |
		GIT_INDEX_FILE=$own/index command git --literal-pathspecs add --intent-to-add --force --pathspec-from-file=- >&2;
	echo "$own";
);
git() (
	if errand_own=$(errand_index "$@" 2>/dev/null); then trap 'rm -rf "$errand_own"' EXIT; export GIT_INDEX_FILE="$errand_own/index"; fi;
	command git "$@";
); `

// WithDraftInDiffs returns a command line in which git diff shows the draft's new files too. Its lines keep their numbers.
func WithDraftInDiffs(line string) string {
	if !strings.Contains(line, "git") || !strings.Contains(line, "diff") {
		return line
	}
	return strings.ReplaceAll(diffing, "\n", " ") + line
}

// ListDraft names, in a folder of Write's, the drafted files that git does not track. Root is where a command has the workspace.
func (repo *Repository) ListDraft(dir, root string, v workspace.View) error {
	var list strings.Builder
	for name, file := range v.Overlay {
		if file.Hash != "" && !repo.tracks(name) && !repo.inSubmodule(v, name) {
			list.WriteString(root + "/" + name + "\n")
		}
	}
	folder, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return errors.Join(folder.RemoveAll("drafted"), folder.WriteFile("drafted", []byte(list.String()), 0o644))
}

func (repo *Repository) tracks(name string) bool {
	_, found := slices.BinarySearch(repo.Tracked, name)
	return found
}

// inSubmodule finds the paths for which git would refuse the whole list.
func (repo *Repository) inSubmodule(v workspace.View, name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if repo.tracks(dir) && !v.Drafts(dir) {
			return true
		}
	}
	return false
}
