package definitions

import (
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/agent/tool"

	"go.yaml.in/yaml/v4"
)

const maxToolsListed = 12

// restrictAll takes away tools. Each key can only narrow what the others left,
// so no order, repetition or damage makes a file grant more than it says.
func (d *definition) restrictAll(doc document) {
	listed := slices.ContainsFunc(doc.fields, func(f field) bool { return meantKey(f.key) == keyTools })
	seen := map[string]bool{}
	for _, f := range doc.fields {
		key := meantKey(f.key)
		switch {
		case restricts(key):
			if canonicalKey(f.key) == "" {
				d.warn("unknown key %.40q is read as %s", f.key, key)
			}
			if seen[key] {
				d.warn("%s is set more than once: only the tools that each allows are kept", key)
			}
			seen[key] = true
			d.restrict(key, f.value)
		case !listed && (strings.Contains(fold(f.key), "tool") || f.key == "<<"):
			d.warn("key %.40q may restrict tools in a way that errand cannot read, so the agent can only read files: list them under tools", f.key)
			d.tools = d.tools.within(readers)
		}
	}
	if doc.doubtful && !listed {
		d.warn("a line seems to restrict tools but is not a key of the front matter, so the agent can only read files: write `tools:` unindented, between two --- lines at the top")
		d.tools = d.tools.within(readers)
	}
	d.warnOfUnknownTools()
}

func (d *definition) restrict(key string, value *yaml.Node) {
	kept, ok := d.keptBy(key, value)
	if !ok {
		d.warn("%s cannot be read, so the agent has no tools: say which it may use, as in `tools: read_file, grep`", key)
		kept = nil
	}
	d.tools = d.tools.within(kept)
}

func (d *definition) keptBy(key string, value *yaml.Node) (kept toolSet, ok bool) {
	switch {
	case key == keyTools && value.Kind == yaml.MappingNode:
		return d.keptBySwitches(fieldsOf(value))
	case key == keyTools:
		return d.keptByList(value)
	case key == keyDisallowed:
		names, ok := namesIn(value)
		for _, name := range names {
			d.denied = d.denied.with(d.toolsDenied(name))
		}
		return d.offer.all().without(d.denied), ok
	case key == keyPermission:
		rules, ok := permissionRules(value)
		return d.apply(rules, d.offer.all()), ok
	default:
		return d.keptByMode(key, value.Value), true
	}
}

func (d *definition) keptByList(value *yaml.Node) (kept toolSet, ok bool) {
	names, ok := namesIn(value)
	if !ok || slices.ContainsFunc(names, negates) || len(names) == 0 && value.Kind != yaml.SequenceNode {
		return nil, false
	}
	for _, name := range names {
		kept = kept.with(d.grant(name))
	}
	return kept, true
}

// grant returns the tools that a name asks for, and notes what there is to warn of.
func (d *definition) grant(name string) toolSet {
	granted := d.toolsNamed(name)
	switch {
	case len(granted) == 1:
		d.named = d.named.with(granted)
	case len(granted) > 1:
	case delegates(name):
		if nameKey(d.name) != Lead {
			d.warn("%.40q is dropped: only the lead starts and directs sub-agents", name)
		}
	case !strings.EqualFold(name, "none"):
		d.unknownTools = append(d.unknownTools, name)
	}
	return granted
}

func (d *definition) warnOfUnknownTools() {
	slices.Sort(d.unknownTools)
	unknown := slices.Compact(d.unknownTools)
	if len(unknown) == 0 {
		return
	}
	var listed []string
	for _, name := range unknown[:min(len(unknown), maxToolsListed)] {
		listed = append(listed, clip(oneLine(name), 60))
	}
	if more := len(unknown) - len(listed); more > 0 {
		listed = append(listed, fmt.Sprintf("and %d more", more))
	}
	warning := "dropped tools that errand lacks: " + strings.Join(listed, ", ")
	if d.dialect == native || len(d.tools) == 0 {
		warning += "; it has " + strings.Join(d.offer.all(), ", ")
	}
	d.warn("%s", warning)
}

// keptByMode reads the keys that say in one word whether an agent may write.
func (d *definition) keptByMode(key, mode string) toolSet {
	var writing, reading []string
	switch key {
	case keySandboxMode:
		writing, reading = []string{"workspacewrite", "dangerfullaccess"}, []string{"readonly"}
	case keyPermissionMode:
		writing = []string{"default", "acceptedits", "auto", "dontask", "bypasspermissions", "alwaysconfirm", "neverconfirm", "confirmrisky"}
		reading = []string{"plan"}
	case keyReadOnly:
		writing, reading = falseWords, trueWords
	}
	if slices.Contains(writing, fold(mode)) {
		return d.offer.all()
	}
	if !slices.Contains(reading, fold(mode)) {
		d.warn("%s %.40q is unknown, so the agent cannot edit", key, mode)
	}
	return readers.with(web, shell, d.offer.served(tool.ServerPrefix+"*").without(d.offer.acting()))
}

// namesIn returns the names in a string or a list of strings.
func namesIn(value *yaml.Node) (names []string, ok bool) {
	items := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		items = value.Content
	}
	for _, item := range items {
		// An unquoted !Write is a YAML tag, and an open bracket would swallow the names after it.
		if item.Kind != yaml.ScalarNode || item.Style&yaml.TaggedStyle != 0 || strings.Count(item.Value, "(") != strings.Count(item.Value, ")") {
			return nil, false
		}
		names = append(names, splitNames(item.Value)...)
	}
	return names, true
}

// negates finds prose such as "all except Write", and the remains of a broken map.
func negates(name string) bool {
	words := []string{"not", "except", "but", "without", "excluding", "never", "deny"}
	return isFalse(name) || slices.Contains(words, fold(name)) || strings.ContainsAny(name[:1], "!-{") || strings.HasSuffix(name, ":")
}

var (
	trueWords  = []string{"true", "yes", "on"}
	falseWords = []string{"false", "no", "off"}
)

func isTrue(word string) bool  { return slices.Contains(trueWords, fold(word)) }
func isFalse(word string) bool { return slices.Contains(falseWords, fold(word)) }
