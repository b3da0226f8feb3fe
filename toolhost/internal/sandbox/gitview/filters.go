package gitview

import (
	"bytes"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// A filter, such as git-crypt or LFS, makes a file differ from what git stores of it. It does not run
// in the sandbox, which has neither its keys nor a network. So git there is told to leave such files alone.

// findFiltered returns the tracked paths whose filter the user's git would run. Settings is the output of git config -z --list.
func (repo *Repository) findFiltered(ctx context.Context, tracked []string, settings string) (filtered []string, err error) {
	hasAttributes := repo.files["info/attributes"] != nil || slices.ContainsFunc(tracked, func(name string) bool { return path.Base(name) == ".gitattributes" })
	settings = "\x00" + settings
	if !strings.Contains(settings, "\x00filter.") || !hasAttributes && !strings.Contains(settings, "\x00core.attributesfile\n") {
		return nil, nil
	}
	ask := workspace.Git(ctx, repo.Top, "check-attr", "-z", "--stdin", "filter")
	ask.Stdin = strings.NewReader(strings.Join(tracked, "\x00"))
	answers, err := output(ask)
	for answer := range slices.Chunk(strings.Split(answers, "\x00"), 3) {
		if len(answer) == 3 && strings.Contains(settings, "\x00filter."+answer[2]+".") {
			filtered = append(filtered, answer[0])
		}
	}
	return filtered, err
}

// IsStoredForm reports whether a workspace path has a filter, and the content is one that git stores.
// A checkout of another commit, or git show, puts that where the file itself belongs.
func (repo *Repository) IsStoredForm(ctx context.Context, name string, content []byte) bool {
	if _, filtered := slices.BinarySearch(repo.filtered, path.Join(repo.Prefix, name)); !filtered || len(content) == 0 {
		return false
	}
	hash := workspace.Git(ctx, repo.Top, "hash-object", "--no-filters", "--stdin")
	hash.Stdin = bytes.NewReader(content)
	object, err := output(hash)
	if err == nil {
		_, err = repo.git(ctx, "cat-file", "-e", strings.TrimSpace(object))
	}
	return err == nil
}
