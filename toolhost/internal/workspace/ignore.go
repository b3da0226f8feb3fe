package workspace

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/git-pkgs/gitignore"
	"golang.org/x/sys/unix"
)

// ignoreRules are the patterns in force in one folder. Its methods take absolute paths.
type ignoreRules struct {
	top        string // the folder that paths are matched from
	ignoreCase bool
	files      []ignoreFile // in rising order of precedence
	matcher    *gitignore.Matcher
	tracked    func() []string // sorted; nil outside a repository
}

type ignoreFile struct {
	dir      string
	patterns []byte
}

// rulesAbove gathers the rules that a walk of start inherits, from the top of its repository down.
func (v View) rulesAbove(ctx context.Context, start string) (ignoreRules, error) {
	dir := v.absolute(start)
	top := RepositoryTop(dir)
	rules := ignoreRules{top: v.dir}
	if top != "" {
		rules = v.repositoryRules(ctx, top)
	}
	for at := rules.top; at != dir; {
		var err error
		if rules, err = v.withIgnoreFile(rules, at); err != nil {
			return rules, err
		}
		rest, _ := Within(at, dir)
		next, _, _ := strings.Cut(rest, "/")
		at = filepath.Join(at, next)
		if rules.excludes(at, true) {
			rules.files, rules.matcher = nil, nil
		}
	}
	return rules, nil
}

// RepositoryTop returns the top folder of the repository that holds dir, or "".
func RepositoryTop(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if dir == "/" {
			return ""
		}
	}
}

// repositoryRules returns what holds in a repository before any .gitignore.
func (w *Workspace) repositoryRules(ctx context.Context, top string) ignoreRules {
	settings := w.gitSettings(ctx, top)
	rules := ignoreRules{
		top:        top,
		ignoreCase: settings.ignoreCase,
		tracked:    sync.OnceValue(func() []string { return Tracked(ctx, top) }),
	}
	for _, name := range settings.excludeFiles {
		rules = rules.with(top, readPatterns(name, 0))
	}
	return rules
}

// withIgnoreFile adds the .gitignore of dir, drafted or on disk. Like git, it reads none through a link.
func (v View) withIgnoreFile(rules ignoreRules, dir string) (ignoreRules, error) {
	name := filepath.Join(dir, ".gitignore")
	if path, inside := Within(v.dir, name); inside && v.Drafts(path) {
		file, err := v.Read(path)
		return rules.with(dir, file.Content), err
	}
	return rules.with(dir, readPatterns(name, unix.O_NOFOLLOW)), nil
}

// readPatterns reads a file that may lie above the workspace. One that cannot be read has no patterns.
func readPatterns(name string, flags int) []byte {
	file, err := os.OpenFile(name, readFlags|flags, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	patterns, _ := readOpen(int(file.Fd()), name, nil)
	return patterns.Content
}

func (r ignoreRules) with(dir string, patterns []byte) ignoreRules {
	if len(patterns) == 0 {
		return r
	}
	if r.ignoreCase {
		patterns = bytes.ToLower(patterns)
	}
	r.files = append(slices.Clip(r.files), ignoreFile{r.relative(dir), patterns})
	r.matcher = gitignore.New("")
	for _, file := range r.files {
		r.matcher.AddPatterns(file.patterns, file.dir)
	}
	return r
}

func (r ignoreRules) relative(name string) string {
	path, _ := Within(r.top, name)
	switch {
	case path == ".":
		return ""
	case r.ignoreCase:
		return strings.ToLower(path)
	}
	return path
}

func (r ignoreRules) excludes(name string, folder bool) bool {
	return r.matcher != nil && r.matcher.MatchPath(r.relative(name), folder)
}

// tracks reports whether git tracks a file, or anything in a folder.
func (r ignoreRules) tracks(name string, folder bool) bool {
	if r.tracked == nil {
		return false
	}
	path, _ := Within(r.top, name)
	files := r.tracked()
	if _, found := slices.BinarySearch(files, path); found || !folder {
		return found
	}
	at, _ := slices.BinarySearch(files, path+"/")
	return at < len(files) && strings.HasPrefix(files[at], path+"/")
}
