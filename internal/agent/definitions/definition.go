package definitions

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	maxNameRunes = 100
	maxPoolBytes = 64
	maxWarnings  = 20
)

var errNotText = errors.New("it holds NUL bytes: save it as UTF-8 text")

// A definition is what one file says.
type definition struct {
	dialect                                dialect
	name, description, prompt, model, pool string
	manual                                 bool
	maxSteps                               int32
	expects                                pb.Expectation
	tools                                  toolSet
	offer                                  offer
	// named are the tools that the file asked for by name, and denied those that it refused by name.
	named, denied toolSet
	// denyRead and denyWrite are globs of paths.
	denyRead, denyWrite []string
	unknownTools        []string
	warnings            []string
}

// define reads one agent file. An error is the reason to skip it.
func define(file, text string, from dialect, offered offer) (definition, error) {
	doc, err := parse(file, text)
	if err != nil {
		return definition{}, err
	}
	d := definition{
		dialect: from, name: defaultName(file), prompt: strings.TrimSpace(doc.body),
		expects: pb.Expectation_EXPECTATION_ANSWER, offer: offered, tools: offered.all(), warnings: doc.warnings,
	}
	if d.prompt == "" {
		return d, errors.New("it has no instructions: write the agent's prompt below the front matter (in TOML, as developer_instructions)")
	}
	if len(doc.fields) == 0 && strings.EqualFold(d.name, "readme") {
		return d, errors.New("a README with no front matter is not an agent")
	}
	if strings.ContainsRune(text, utf8.RuneError) {
		d.warn("some characters could not be read: save the file as UTF-8")
	}
	if err := d.setAll(doc.fields); err != nil {
		return d, err
	}
	d.restrictAll(doc)
	if d.name == "" || utf8.RuneCountInString(d.name) > maxNameRunes {
		return d, fmt.Errorf("its name must have 1 to %d characters", maxNameRunes)
	}
	return d, nil
}

func parse(file, text string) (document, error) {
	switch {
	case strings.ContainsRune(text, 0):
		return document{}, errNotText
	case strings.EqualFold(path.Ext(file), ".toml"):
		return parseTOML(text)
	default:
		return parseMarkdown(text), nil
	}
}

func defaultName(file string) string {
	name := strings.TrimSuffix(path.Base(file), path.Ext(file))
	return oneLine(strings.TrimSuffix(name, ".agent")) // Copilot's files end in .agent.md
}

func (d *definition) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); len(d.warnings) < maxWarnings && !slices.Contains(d.warnings, warning) {
		d.warnings = append(d.warnings, warning)
	}
}

// setAll reads the keys that do not concern tools.
func (d *definition) setAll(fields []field) error {
	seen := map[string]bool{}
	for _, f := range fields {
		switch key := meantKey(f.key); {
		case restricts(key):
		case key == "":
			d.warnOfUnknown(f.key)
		case seen[key]:
			d.warn("%s is set more than once: the first counts", key)
		case key == keyDisable && isTrue(f.value.Value):
			return fmt.Errorf("it is turned off by its %s key", key)
		default:
			seen[key] = true
			// Another tool may mean something else by the same key.
			if err := d.set(key, f.value); err != nil && d.dialect == native {
				return err
			} else if err != nil {
				d.warn("%v, so it is ignored", err)
			}
		}
	}
	return nil
}

func (d *definition) warnOfUnknown(key string) {
	if d.dialect != native {
		return
	}
	if near := text.Nearest(key, ownKeys); near != "" {
		d.warn("unknown key %.40q is ignored: did you mean %s?", key, near)
		return
	}
	d.warn("unknown key %.40q is ignored: the keys are %s", key, strings.Join(ownKeys, ", "))
}

func (d *definition) set(key string, value *yaml.Node) error {
	if key == keyModel && value.Kind == yaml.SequenceNode && len(value.Content) > 0 {
		value = value.Content[0] // Copilot lists models in order of preference
	}
	if value.Kind != yaml.ScalarNode {
		return fmt.Errorf("%s must be plain text or in quotes", key)
	}
	text := oneLine(value.Value)
	if text == "" || value.Tag == "!!null" {
		return nil
	}
	switch key {
	case keyName:
		d.name = text
	case keyDescription:
		d.description = text
	case keyModel:
		if !strings.EqualFold(text, "inherit") {
			d.model = text
		}
	case keyMaxSteps:
		return d.setMaxSteps(text)
	case keyExpects:
		return d.setExpects(text)
	case keyManual:
		d.manual = isTrue(text)
	case keyPool:
		return d.setPool(text)
	}
	return nil
}

func (d *definition) setMaxSteps(text string) error {
	steps, err := strconv.ParseInt(text, 10, 32)
	if err != nil || steps < 1 {
		return fmt.Errorf("%s must be a whole number from 1 up, or left out for no limit, not %.40q", keyMaxSteps, text)
	}
	d.maxSteps = int32(steps)
	return nil
}

func (d *definition) setExpects(text string) error {
	switch strings.TrimSuffix(strings.ToLower(text), "s") {
	case "answer":
		d.expects = pb.Expectation_EXPECTATION_ANSWER
	case "proposal":
		d.expects = pb.Expectation_EXPECTATION_PROPOSALS
	default:
		return fmt.Errorf("%s must be answer or proposals, not %.40q", keyExpects, text)
	}
	return nil
}

// setPool admits only what can be one token of a subject.
func (d *definition) setPool(text string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	if len(text) > maxPoolBytes || strings.Trim(text, allowed) != "" {
		return fmt.Errorf("%s must be 1 to %d letters, digits, _ or -, not %.40q", keyPool, maxPoolBytes, text)
	}
	d.pool = text
	return nil
}

// agent returns the definition as it can run on its toolhost.
func (d definition) agent() *pb.Agent {
	d.warnings = slices.Clone(d.warnings)
	if tool.Edits(d.tools) { // other products have no words for these
		d.tools = d.tools.with(revertFile.without(d.denied))
	} else {
		d.tools = d.tools.without(revertFile)
	}
	if slices.Contains(d.tools, tool.WriteFile) {
		d.tools = d.tools.with(moveFile.without(d.denied))
	}
	if slices.Contains(d.tools, tool.ReadFile) {
		d.tools = d.tools.with(useSkill.without(d.denied))
	}
	d.tools = d.tools.without(background).without(askUser)
	if slices.Contains(d.tools, tool.Shell) {
		d.tools = d.tools.with(background)
	}
	if nameKey(d.name) == Lead {
		d.tools = d.tools.with(askUser.without(d.denied))
	}
	granted := d.offer.where(func(spec *pb.ToolSpec) bool { return slices.Contains(d.tools, spec.GetName()) })
	for _, name := range d.named.within(d.tools).without(granted.with(useSkill, background, askUser)) {
		d.warn("%s is left out until it is set up in the configuration file", name)
	}
	if nameKey(d.name) == Lead {
		granted = append(granted, tool.Delegation...)
		if d.expects == pb.Expectation_EXPECTATION_PROPOSALS || d.pool != "" {
			d.warn("expects and pool are ignored: the lead is expected to answer, and runs on the coordinator")
		}
	} else if d.expects == pb.Expectation_EXPECTATION_PROPOSALS && len(granted.within(d.offer.drafting().with(d.offer.acting()))) == 0 {
		d.warn("it expects proposals but has no tool that edits, so every run will be EMPTY")
	}
	return &pb.Agent{
		DenyRead: d.denyRead, DenyWrite: d.denyWrite,
		Name: d.name, Description: d.description, Prompt: d.prompt, Tools: granted, Model: d.model,
		MaxSteps: d.maxSteps, Expects: d.expects, Pool: d.pool, Foreign: d.dialect != native, Manual: d.manual, Warnings: d.warnings,
	}
}
