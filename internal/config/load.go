package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/errand/errand/internal/text"
)

const (
	maxFileSize = 1 << 20
	maxProblems = 10
)

// Dir returns the user's configuration folder, or "" for a user with no home.
// A relative folder is ignored, as XDG requires: it would let the current
// directory, perhaps a stranger's repository, supply the user's own settings.
func Dir(getenv func(string) string) string {
	if base := ExpandHome(getenv("XDG_CONFIG_HOME")); filepath.IsAbs(base) {
		return filepath.Join(base, "errand")
	}
	if home := getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, ".config", "errand")
	}
	return ""
}

// Load reads and validates the user's file. Unless it must exist, a missing
// file is an empty one. The error has a line for each problem.
func Load(path string, mustExist bool) (*File, error) {
	source, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && !mustExist {
		return &File{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read configuration: %w", err)
	}
	defer source.Close()
	text, err := text.Read(source, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var file File
	doc := document{path: path, text: text}
	if err := decode(&doc, &file); err != nil {
		return nil, err
	}
	doc.validateFile(&file)
	if err := doc.err(); err != nil {
		return nil, err
	}
	return &file, nil
}

// A key is the path to a value, such as {"models", "small", "id"}.
type key []string

func (k key) child(name string) key { return append(slices.Clip(k), name) }

func (k key) String() string {
	parts := slices.Clone(k)
	for i, part := range parts {
		if part == "" || strings.ContainsFunc(part, func(r rune) bool { return r != '-' && !isWordRune(r) }) {
			parts[i] = fmt.Sprintf("%.80q", part)
		}
	}
	return strings.Join(parts, ".")
}

// A document is one file's text and what is wrong with it. Its messages never
// quote a line of the file, which might hold a key.
type document struct {
	path, text string
	problems   []problem
}

type problem struct {
	line    int
	message string
}

// decode fills target. It checks the shape first, because the decoder's own
// errors speak of Go types and stop at the first.
func decode[T File | Policy | Campaign](d *document, target *T) error {
	var tree map[string]any
	if err := toml.Unmarshal([]byte(d.text), &tree); err != nil {
		return d.syntaxError(err)
	}
	d.checkTable(nil, tree, reflect.TypeFor[T]())
	if err := d.err(); err != nil {
		return err
	}
	if err := toml.Unmarshal([]byte(d.text), target); err != nil {
		return d.syntaxError(err)
	}
	return nil
}

func (d *document) syntaxError(err error) error {
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	located, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: not valid TOML: %s", d.path, cause)
	}
	line, column := located.Position()
	text := strings.Split(d.text, "\n")[line-1]
	// The parser names only the first byte of a character that looks like plain ASCII.
	switch r, _ := utf8.DecodeRuneInString(text[min(column-1, len(text)):]); {
	case strings.ContainsRune(text, 0):
		cause = "NUL bytes: save the file as UTF-8"
	case r > unicode.MaxASCII && unicode.IsSpace(r):
		cause = fmt.Sprintf("a special space (%U): type a plain one", r)
	case r > unicode.MaxASCII && unicode.Is(unicode.Quotation_Mark, r):
		cause = fmt.Sprintf(`a curly quote (%c): type a straight one (")`, r)
	}
	return fmt.Errorf("%s:%d:%d: not valid TOML: %s", d.path, line, column, cause)
}

func (d *document) report(at key, format string, args ...any) {
	if len(d.problems) < maxProblems {
		d.problems = append(d.problems, problem{d.lineOf(at), at.String() + " " + fmt.Sprintf(format, args...)})
	}
}

func (d *document) err() error {
	slices.SortStableFunc(d.problems, func(a, b problem) int { return a.line - b.line })
	errs := make([]error, len(d.problems))
	for i, p := range d.problems {
		errs[i] = fmt.Errorf("%s:%d: %s", d.path, p.line, p.message)
	}
	return errors.Join(errs...)
}

// lineOf returns the line that sets a key or, failing that, its closest parent.
func (d *document) lineOf(wanted key) int {
	var (
		parser       unstable.Parser
		table        key
		offset, best int
	)
	parser.Reset([]byte(d.text))
	for best < len(wanted) && parser.NextExpression() {
		expression := parser.Expression()
		if expression.Kind != unstable.KeyValue {
			table = nil
		}
		at, start := slices.Clip(table), 0
		for parts := expression.Key(); parts.Next(); {
			at, start = append(at, string(parts.Node().Data)), int(parts.Node().Raw.Offset)
		}
		if expression.Kind != unstable.KeyValue {
			table = at
		}
		shared := 0
		for shared < min(len(at), len(wanted)) && strings.EqualFold(at[shared], wanted[shared]) {
			shared++
		}
		if shared > best {
			best, offset = shared, start
		}
	}
	return 1 + strings.Count(d.text[:offset], "\n")
}
