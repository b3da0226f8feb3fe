package definitions

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"
)

// A document is an agent file taken apart.
type document struct {
	fields   []field
	body     string
	warnings []string
	// doubtful is set when a line seems to restrict tools but did not become a field.
	doubtful bool
}

// A field is a key as written, and its value. Keys may repeat.
type field struct {
	key   string
	value *yaml.Node
}

// colourCodes come with text that was copied from a terminal.
var colourCodes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;]*m`) })

// parseMarkdown reads any text. Where the front matter is damaged it keeps what it can and warns.
func parseMarkdown(text string) document {
	var doc document
	if strings.ContainsRune(text, '\x1b') {
		text = colourCodes().ReplaceAllString(text, "")
	}
	lines := strings.Split(text, "\n")
	start, fenced := findStart(lines)
	if start < 0 {
		return document{body: text, doubtful: slices.ContainsFunc(lines, looksLikeRestriction)}
	}
	var above []string
	if fenced {
		above = lines[:start-1]
		if !slices.ContainsFunc(above, func(line string) bool { return hasText(line) && !isFence(line) }) {
			above = nil
		}
	}
	if slices.ContainsFunc(above, hasText) {
		doc.warnings = append(doc.warnings, "there is text above the front matter: start the file with ---")
	}
	if !fenced {
		doc.warnings = append(doc.warnings, "the front matter has no opening --- line")
	}
	below := doc.readFrontMatter(lines[start:], indentOf(lines[max(start-1, 0)]))
	if again, _ := findStart(below); again >= 0 { // a second block, or keys that a stray --- cut off
		doc.doubtful = doc.doubtful || slices.ContainsFunc(below[again:again+findLooseEnd(below[again:])], looksLikeRestriction)
	}
	doc.body = strings.Join(slices.Concat(above, below), "\n")
	return doc
}

// readFrontMatter reads the fields at the start of lines and returns the lines after them.
func (doc *document) readFrontMatter(lines []string, fenceIndent int) []string {
	end := slices.IndexFunc(lines, func(line string) bool {
		return indentOf(line) <= fenceIndent && (isFence(line) || strings.TrimSpace(line) == "...")
	})
	if end < 0 {
		end = slices.IndexFunc(lines, isFence)
	}
	// The --- that was found may be a rule in the prompt of a file that forgot its own.
	if loose := findLooseEnd(lines); end < 0 || loose < end && isPrompt(lines[:loose], lines[loose:end]) {
		doc.warnings = append(doc.warnings, "the front matter has no closing --- line, so it was taken to end with its last key")
		doc.readFields(lines[:loose])
		doc.doubtful = doc.doubtful || slices.ContainsFunc(lines[loose:], looksLikeRestriction)
		return lines[loose:]
	}
	doc.readFields(lines[:end])
	return lines[end+1:]
}

func (doc *document) readFields(lines []string) {
	lines = straighten(lines)
	var ok bool
	doc.fields, ok = parseYAML(lines)
	if !ok {
		doc.warnings = append(doc.warnings, "the front matter is not valid YAML, so it was read key by key (a value with a colon in it needs quotes)")
		doc.fields = recoverFields(lines)
	}
	doc.doubtful = lostRestriction(lines, doc.fields)
}

// parseYAML reads a mapping into nodes, which keeps repeated keys and expands no aliases.
func parseYAML(lines []string) ([]field, bool) {
	if !slices.ContainsFunc(lines, func(line string) bool { return hasText(line) && !isComment(line) }) {
		return nil, true
	}
	var root yaml.Node
	if err := yaml.Load([]byte(strings.Join(lines, "\n")+"\n"), &root, yaml.WithUniqueKeys(false)); err != nil {
		return nil, false
	}
	if len(root.Content) != 1 || root.Content[0].Kind != yaml.MappingNode {
		return nil, false
	}
	return fieldsOf(root.Content[0]), true
}

func fieldsOf(mapping *yaml.Node) []field {
	var fields []field
	for pair := range slices.Chunk(mapping.Content, 2) {
		fields = append(fields, field{pair[0].Value, pair[1]})
	}
	return fields
}

func scalar(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// parseTOML reads a Codex agent, whose prompt is one of its keys.
func parseTOML(text string) (document, error) {
	var table map[string]any
	if err := toml.Unmarshal([]byte(text), &table); err != nil {
		reason := strings.TrimPrefix(err.Error(), "toml: ")
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := located.Position()
			reason = fmt.Sprintf("line %d: %s", line, reason)
		}
		return document{}, errors.New("not valid TOML: " + reason)
	}
	var doc document
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if prompt, ok := table[key].(string); ok && fold(key) == "developerinstructions" {
			doc.body = prompt
			continue
		}
		value := &yaml.Node{}
		if err := value.Encode(table[key]); err != nil {
			return document{}, fmt.Errorf("key %q: %w", key, err)
		}
		doc.fields = append(doc.fields, field{key, value})
	}
	return doc, nil
}
