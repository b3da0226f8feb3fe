package search

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/errand/errand/toolhost/internal/workspace"
)

// maxBraces bounds the alternatives of a glob, whose cost multiplies.
const maxBraces = 8

// Glob returns the first files under dir whose paths from there match pattern, up to limit, and how many match in all.
func Glob(ctx context.Context, v workspace.View, dir, pattern string, limit int) (paths []string, total int, err error) {
	if err := validate(pattern); err != nil {
		return nil, 0, err
	}
	glob, anyDepth, depth := workspace.NewGlob(pattern), strings.Contains(pattern, "**"), strings.Count(pattern, "/")
	err = v.Walk(ctx, dir, func(entry workspace.Entry) error {
		name := below(dir, entry.Path)
		switch {
		case entry.Ignored || entry.Closed:
			return fs.SkipDir
		case entry.Type.IsDir():
			if !anyDepth && strings.Count(name, "/") >= depth {
				return fs.SkipDir
			}
		case glob.Match(name) && listed(v, entry):
			total++
			if total <= limit {
				paths = append(paths, entry.Path)
			}
		}
		return nil
	})
	return paths, total, err
}

// listed leaves out special files, and links to where tools may not go.
func listed(v workspace.View, entry workspace.Entry) bool {
	if entry.Type == fs.ModeSymlink {
		_, err := v.Resolve(entry.Path)
		return err == nil
	}
	return entry.Type.IsRegular()
}

// Include returns a test for the files of a search under dir. The glob may match
// a file's name, its path from dir, or its path in the workspace. An empty one matches all.
func Include(dir, pattern string) (func(path string) bool, error) {
	pattern = Alternatives(strings.TrimPrefix(pattern, "./"))
	glob := workspace.NewGlob(pattern)
	return func(name string) bool {
		return pattern == "" || glob.Match(path.Base(name)) || glob.Match(below(dir, name)) || glob.Match(name)
	}, validate(pattern)
}

// Alternatives makes one glob of several with commas between, as in "*.yml, *.toml". A name with a comma in it still matches.
func Alternatives(pattern string) string {
	var parts []string
	depth, start := 0, 0
	for i, r := range pattern + "," {
		switch {
		case r == '{' || r == '[':
			depth++
		case r == '}' || r == ']':
			depth--
		case r == ',' && depth == 0 && !strings.HasSuffix(pattern[:i], `\`):
			parts, start = append(parts, pattern[start:i]), i+1
		}
	}
	if len(parts) < 2 {
		return pattern
	}
	whole := strings.Join(parts, `\,`)
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	return "{" + strings.Join(append(parts, whole), ",") + "}"
}

func below(dir, name string) string {
	if dir == "." {
		return name
	}
	return name[len(dir)+1:]
}

func validate(glob string) error {
	if !doublestar.ValidatePattern(glob) {
		return fmt.Errorf("%q is not a valid glob; close each [ and {, or put \\ before it", glob)
	}
	if strings.Count(glob, "{") > maxBraces {
		return fmt.Errorf("a glob may have at most %d pairs of braces", maxBraces)
	}
	return nil
}
