package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/files/search"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const (
	maxPatternBytes = 4000
	// leadBytes of a long line are shown before its match.
	leadBytes  = 200
	maxContext = 20
	// maxContextBytes, for each line of it, lets any one match fit a page.
	maxContextBytes = 500
)

// GrepArgs are the arguments of grep.
type GrepArgs struct {
	Pattern    string `json:"pattern" jsonschema:"RE2 regular expression"`
	Path       string `json:"path,omitempty" jsonschema:"file or folder to search; defaults to the whole workspace"`
	Include    string `json:"include,omitempty" jsonschema:"glob that files must match, such as *.go or src/**/*.{ts,tsx}"`
	Context    int    `json:"context,omitempty" jsonschema:"lines to show before and after each match; at most 20"`
	IgnoreCase bool   `json:"ignore_case,omitempty" jsonschema:"match in any letter case"`
}

func grepTool() tools.Tool {
	return tools.Reading(&pb.ToolSpec{
		Name: tool.Grep, Agents: tool.ForAll,
		Description: "Search file contents with a regular expression. Returns up to 100 matches as `path:line:text`. Skips binary files and what " +
			"`.gitignore` excludes.",
	}, tools.Text(func(ctx context.Context, call *tools.Call, args GrepArgs) (string, error) {
		place, err := call.Reach(ctx, args.Path)
		if err != nil {
			return "", err
		}
		defer place.Close()
		args.Path = place.Path
		output, err := Grep(place.Ctx, place.View, args)
		return relativeTo(place, output), err
	}))
}

// Grep lists the lines that match a regular expression, as path:line:text.
func Grep(ctx context.Context, v workspace.View, args GrepArgs) (string, error) {
	found, err := grep(ctx, v, args)
	if err != nil {
		return "", err
	}
	lines := make([]string, len(found.Hits))
	for i, hit := range found.Hits {
		lines[i] = fmt.Sprintf("%s:%d:%s", hit.Path, hit.Line, excerpt(v, hit))
	}
	if args.Context > 0 {
		surround(v, found.Hits, lines, min(args.Context, maxContext))
	}
	output, count := fit(lines)
	switch {
	case count < len(lines):
		output += fmt.Sprintf("[The first %d matches. For the rest, narrow pattern, path or include.]\n", count)
	case count == 0 && (strings.Contains(args.Pattern, `\n`) || strings.Contains(args.Pattern, "\n")):
		output = "No matches. A pattern is matched against one line at a time.\n"
	case count == 0:
		output = "No matches.\n"
	}
	if n := len(found.Unread); n > 0 && count == len(lines) {
		output += fmt.Sprintf("[Not searched, as UTF-16, too large or unreadable: %s: %s.]", counted(n, "file"), text.Clip(text.List(found.Unread, 5), 500))
	}
	return output, nil
}

func grep(ctx context.Context, v workspace.View, args GrepArgs) (search.Found, error) {
	const limit = tool.MaxHits + 1 // the last shows that there are more
	if err := checkPattern(args.Pattern, args.Include); err != nil {
		return search.Found{}, err
	}
	if args.IgnoreCase {
		args.Pattern = "(?i)" + args.Pattern
	}
	pattern, err := search.Compile(args.Pattern)
	if err != nil {
		return search.Found{}, fmt.Errorf(`%w. The syntax is RE2, without lookaround or backreferences; put \ before a literal ( [ { * + ?`, err)
	}
	dir, folder, err := locate(v, args.Path)
	if err != nil {
		return search.Found{}, err
	}
	if !folder {
		name, file, err := openExisting(v, File{FilePath: dir})
		return search.Found{Hits: pattern.In(ctx, name, file.Content, limit)}, cmp.Or(err, ctx.Err())
	}
	include, err := search.Include(dir, args.Include)
	if err != nil {
		return search.Found{}, err
	}
	return search.Grep(ctx, v, dir, include, pattern, limit)
}

// surround adds to each hit's line those around it, as grep -C writes them. No line is shown twice.
func surround(v workspace.View, hits []search.Hit, lines []string, reach int) {
	var content [][]byte
	shownTo := 0
	for i, hit := range hits {
		if i == 0 || hit.Path != hits[i-1].Path {
			file, _ := v.Read(hit.Path) // one that has gone since has no context
			content, shownTo = slices.Collect(bytes.Lines(withoutBOM(file.Content))), 0
		}
		first, last := max(hit.Line-reach, shownTo+1), hit.Line+reach
		if i+1 < len(hits) && hits[i+1].Path == hit.Path {
			last = min(last, hits[i+1].Line-1)
		}
		var block []string
		if i > 0 && (shownTo == 0 || first > shownTo+1) {
			block = append(block, "--")
		}
		for number := first; number <= last; number++ {
			if number == hit.Line {
				block = append(block, lines[i])
			} else if number <= len(content) {
				block = append(block, fmt.Sprintf("%s-%d-%s", hit.Path, number, text.Clip(string(shown(maskedIfLong(v, bytes.TrimRight(content[number-1], "\r\n")))), maxContextBytes)))
			}
		}
		lines[i], shownTo = strings.Join(block, "\n"), last
	}
}

// excerpt shows a line from its start or, where that would cut the match off, from just before the match.
func excerpt(v workspace.View, hit search.Hit) string {
	if masked := maskedIfLong(v, hit.Text); !bytes.Equal(masked, hit.Text) {
		hit.Text, hit.Column = masked, min(len(masked)-1, len(v.Secrets().Mask(string(hit.Text[:hit.Column]))))
	}
	if hit.Column < tool.MaxLineRunes/2 || utf8.RuneCount(hit.Text) <= tool.MaxLineRunes {
		return string(shown(hit.Text))
	}
	start := hit.Column - leadBytes
	for start < hit.Column && !utf8.RuneStart(hit.Text[start]) {
		start++
	}
	return "[…] " + string(shown(hit.Text[start:]))
}

// GlobArgs are the arguments of glob.
type GlobArgs struct {
	Pattern string `json:"pattern" jsonschema:"glob such as **/*.go"`
	Path    string `json:"path,omitempty" jsonschema:"folder that the pattern is relative to; defaults to the workspace"`
}

func globTool() tools.Tool {
	return tools.Reading(&pb.ToolSpec{
		Name: tool.Glob, Agents: tool.ForAll,
		Description: "List the files whose paths match a glob, up to 100. `*` stays within a folder and `**` crosses folders. Skips what " +
			"`.gitignore` excludes.",
	}, tools.Text(func(ctx context.Context, call *tools.Call, args GlobArgs) (string, error) {
		start := args.Path
		// The folders that a pattern spells out may lead elsewhere too.
		base, pattern := doublestar.SplitPattern(search.Alternatives(text.Clip(args.Pattern, maxPatternBytes)))
		if path.IsAbs(base) || start == "" {
			start = base
		} else {
			start += "/" + base
		}
		place, err := call.Reach(ctx, start)
		if err != nil {
			return "", err
		}
		defer place.Close()
		if place.Prefix != "" {
			args = GlobArgs{pattern, place.Path}
		}
		output, err := Glob(place.Ctx, place.View, args)
		return relativeTo(place, output), err
	}))
}

func relativeTo(place tools.Place, output string) string {
	if place.Prefix == "" {
		return output
	}
	return "[These paths are in " + place.Prefix + "]\n" + output
}

// Glob lists the files whose paths match a glob.
func Glob(ctx context.Context, v workspace.View, args GlobArgs) (string, error) {
	dir, pattern, err := globStart(v, args)
	if err != nil {
		return "", err
	}
	paths, total, err := search.Glob(ctx, v, dir, pattern, tool.MaxHits)
	if err != nil {
		return "", err
	}
	output, count := fit(paths)
	switch {
	case count < total:
		output += fmt.Sprintf("[The first %d of %d files. For the rest, narrow pattern or path.]\n", count, total)
	case total == 0 && !strings.Contains(pattern, "**"):
		output = "No files match. To look in subfolders too, use **/ in the pattern.\n"
	case total == 0:
		output = "No files match.\n"
	}
	return output, nil
}

// globStart moves the folders that a pattern spells out into the folder to walk.
func globStart(v workspace.View, args GlobArgs) (dir, pattern string, err error) {
	if err := checkPattern(args.Pattern, ""); err != nil {
		return "", "", err
	}
	dir, folder, err := locate(v, args.Path)
	if err != nil {
		return "", "", err
	}
	if !folder {
		return "", "", fmt.Errorf("%s is not a folder", dir)
	}
	base, pattern := doublestar.SplitPattern(search.Alternatives(args.Pattern))
	if !path.IsAbs(base) {
		base = dir + "/" + base
	}
	dir, err = v.Find(strings.TrimPrefix(base, "./"))
	return dir, cmp.Or(pattern, "*"), err
}

func locate(v workspace.View, name string) (path string, folder bool, err error) {
	path, err = v.Find(name)
	if err == nil {
		folder = v.IsFolder(path)
	}
	return path, folder, err
}

func checkPattern(pattern, include string) error {
	switch {
	case pattern == "":
		return tool.Missing("pattern")
	case max(len(pattern), len(include)) > maxPatternBytes:
		return fmt.Errorf("a pattern may have at most %d bytes", maxPatternBytes)
	case !utf8.ValidString(pattern):
		return errors.New("pattern is not valid UTF-8")
	}
	return nil
}

// fit joins as many results as the caps allow, and returns how many that was.
func fit(lines []string) (string, int) {
	var out strings.Builder
	for i, line := range lines {
		if i == tool.MaxHits || out.Len()+len(line) >= pageBytes {
			return out.String(), i
		}
		out.WriteString(line)
		out.WriteByte('\n')
	}
	return out.String(), len(lines)
}
