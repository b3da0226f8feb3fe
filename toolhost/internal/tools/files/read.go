package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/picture"
	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const (
	// pageBytes leaves room under the cap for the notes that follow a page.
	pageBytes = tool.MaxBytes - 1000
	lineCut   = " [line cut; grep shows the part around a match]"
)

// ReadArgs are the arguments of read_file.
type ReadArgs struct {
	File
	Offset int `json:"offset,omitempty" jsonschema:"first line to return; defaults to 1"`
	Limit  int `json:"limit,omitempty" jsonschema:"how many lines to return; at most 2000"`
}

func readTool() tools.Tool {
	return tools.Reading(&pb.ToolSpec{
		Name: tool.ReadFile, Agents: tool.ForAll,
		Description: "Read a text file, with your own edits in place, or look at an image. Each line starts with its number and a tab, which are not part of the file. " +
			"Long files come in pages: use `offset` for the rest. Read several files in one step when you know which you need.",
	}, func(ctx context.Context, call *tools.Call, args ReadArgs) (*pb.ToolResult, error) {
		place, err := call.Reach(ctx, args.Name())
		if err != nil {
			return nil, err
		}
		defer place.Close()
		args.File = File{FilePath: place.Path}
		output, path, content, err := Read(place.View, args)
		if found, ok := errors.AsType[imageError](err); ok {
			found.path = place.Prefix + found.path
			return show(place.Ctx, call, found)
		}
		if secret.IsSettingsFile(path) { // the workspace's own values are known, but not those of a file from elsewhere
			output = place.View.Secrets().With(secret.Values(string(content))).Mask(output)
		}
		return &pb.ToolResult{Output: output, Seen: &pb.FileVersion{Path: place.Prefix + path, Hash: bus.Hash(content)}}, err
	})
}

func show(ctx context.Context, call *tools.Call, found imageError) (*pb.ToolResult, error) {
	file, err := picture.Fit(found.content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", found.path, err)
	}
	image, err := file.Store(ctx, call.Blobs, call.Task, found.path)
	return &pb.ToolResult{
		Output: fmt.Sprintf("[%s is an image of %s.]", found.path, file),
		Images: []*pb.Image{image}, Seen: &pb.FileVersion{Path: found.path, Hash: bus.Hash(found.content)},
	}, err
}

// Read returns a page of a file for the model, with the file's resolved path and its whole content.
func Read(v workspace.View, args ReadArgs) (output, path string, content []byte, err error) {
	if args.Offset < 0 || args.Limit < 0 {
		return "", "", nil, errors.New("offset and limit cannot be negative; lines count from 1")
	}
	path, file, err := openExisting(v, args.File)
	if err != nil {
		return "", "", nil, err
	}
	text, first := withoutBOM(file.Content), max(args.Offset, 1)
	total := countLines(text)
	switch {
	case total == 0:
		return "[The file is empty.]", path, file.Content, nil
	case first > total:
		return "", "", nil, fmt.Errorf("offset %d is past the end of %s, which has %s", first, path, counted(total, "line"))
	}
	output, last := page(v, text, first, min(cmp.Or(args.Limit, tool.MaxLines), tool.MaxLines))
	if last < total {
		output += fmt.Sprintf("[Lines %d-%d of %d. For the rest, use offset %d.]", first, last, total, last+1)
	}
	return output, path, file.Content, nil
}

// page numbers up to count lines from first, as many as fit, and returns the number of the last.
func page(v workspace.View, text []byte, first, count int) (string, int) {
	for range first - 1 {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	var out strings.Builder
	out.Grow(min(len(text)+len(text)/4, count*128, pageBytes))
	var digits [20]byte
	number := first
	for ; len(text) > 0 && number < first+count; number++ {
		var line []byte
		line, text, _ = bytes.Cut(text, []byte("\n"))
		line = shown(maskedIfLong(v, bytes.TrimSuffix(line, []byte("\r"))))
		if out.Len()+len(digits)+len(line) > pageBytes {
			break
		}
		out.Write(append(strconv.AppendInt(digits[:0], int64(number), 10), '\t'))
		out.Write(line)
		out.WriteByte('\n')
	}
	return out.String(), number - 1
}

// maskedIfLong masks a line that may be cut. Every result is masked as a whole, but by then half a secret could not be recognised.
func maskedIfLong(v workspace.View, line []byte) []byte {
	if len(line) <= maxContextBytes {
		return line
	}
	return []byte(v.Secrets().Mask(string(line)))
}

// shown returns a line within the cap, with U+FFFD for each byte that is not UTF-8.
func shown(line []byte) []byte {
	if len(line) <= tool.MaxLineRunes && utf8.Valid(line) {
		return line
	}
	runes := bytes.Runes(line[:min(len(line), utf8.UTFMax*(tool.MaxLineRunes+1))])
	if len(runes) > tool.MaxLineRunes {
		return []byte(string(runes[:tool.MaxLineRunes]) + lineCut)
	}
	return []byte(string(runes))
}

func withoutBOM(content []byte) []byte { return bytes.TrimPrefix(content, []byte("\ufeff")) }

func countLines(text []byte) int {
	if len(text) == 0 {
		return 0
	}
	return 1 + bytes.Count(text[:len(text)-1], []byte("\n"))
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
