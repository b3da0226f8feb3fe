package config

import (
	"fmt"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/errand/errand/internal/remote"
	"github.com/errand/errand/internal/text"
)

// Campaign is the file of 'campaign run --file'. Each field that is a pointer stands for the flag with its name.
type Campaign struct {
	Prompt    string              `toml:"prompt"`
	Repos     []string            `toml:"repos"`
	AllowHost []string            `toml:"allow_host"`
	Overrides map[string]Override `toml:"override"`

	Org             *string   `toml:"org"`
	Topic           *string   `toml:"topic"`
	Match           *string   `toml:"match"`
	Issues          *string   `toml:"issues"`
	If              *string   `toml:"if"`
	Script          *string   `toml:"script"`
	ScriptFile      *string   `toml:"script_file"`
	Check           *string   `toml:"check"`
	Title           *string   `toml:"title"`
	Base            *string   `toml:"base"`
	Branch          *string   `toml:"branch"`
	Agent           *string   `toml:"agent"`
	Model           *string   `toml:"model"`
	ReasoningEffort *string   `toml:"reasoning_effort"`
	Signoff         *bool     `toml:"signoff"`
	Untrusted       *bool     `toml:"untrusted"`
	Concurrency     *int      `toml:"concurrency"`
	MaxFailures     *int      `toml:"max_failures"`
	MaxSteps        *int      `toml:"max_steps"`
	MaxAgents       *int      `toml:"max_agents"`
	MaxTokens       *int      `toml:"max_tokens"`
	MaxCost         *float64  `toml:"max_cost"`
	Timeout         *Duration `toml:"timeout"`
	Every           *Duration `toml:"every"`
}

// Override has other settings for one repository.
type Override struct {
	Prompt string `toml:"prompt"`
	Script string `toml:"script"`
	Check  string `toml:"check"`
	Base   string `toml:"base"`
	Skip   bool   `toml:"skip"`
}

// LoadCampaign reads and validates a campaign's file. Its paths are relative to the file's own folder.
func LoadCampaign(name string) (*Campaign, error) {
	source, err := text.ReadFile(name, maxFileSize)
	if err != nil {
		return nil, err
	}
	var file Campaign
	doc := document{path: name, text: source}
	if err := decode(&doc, &file); err != nil {
		return nil, err
	}
	beside := func(other string) string {
		other = ExpandHome(other)
		if !filepath.IsAbs(other) {
			other, _ = filepath.Abs(filepath.Join(filepath.Dir(name), other)) // the file was just read by that path
		}
		return other
	}
	if file.ScriptFile != nil {
		file.ScriptFile = new(beside(*file.ScriptFile))
	}
	for i, repository := range file.Repos {
		file.Repos[i] = strings.TrimSpace(repository)
		if !strings.Contains(repository, ":") {
			file.Repos[i] = beside(file.Repos[i])
		}
	}
	doc.validateCampaign(&file)
	return &file, doc.err()
}

// Flags returns the settings that stand for flags, by flag.
func (c *Campaign) Flags() map[string]string {
	flags := map[string]string{}
	for field, value := range reflect.ValueOf(c).Elem().Fields() {
		if value.Kind() == reflect.Pointer && !value.IsNil() {
			flags[strings.ReplaceAll(field.Tag.Get("toml"), "_", "-")] = fmt.Sprint(value.Elem())
		}
	}
	return flags
}

func (d *document) validateCampaign(c *Campaign) {
	flags := c.Flags()
	for _, name := range []string{"concurrency", "max_failures", "max_steps", "max_agents", "max_tokens", "timeout", "every"} {
		if strings.HasPrefix(flags[strings.ReplaceAll(name, "_", "-")], "-") {
			d.report(key{name}, "cannot be negative")
		}
	}
	if c.MaxCost != nil {
		d.validateAmount(key{"max_cost"}, *c.MaxCost)
	}
	if flags["concurrency"] == "0" {
		d.report(key{"concurrency"}, "must be at least 1")
	}
	if c.Script != nil && c.ScriptFile != nil {
		d.report(key{"script_file"}, "and script are both set: keep one")
	} else if c.ScriptFile != nil {
		if _, err := text.ReadFile(*c.ScriptFile, maxFileSize); err != nil {
			d.report(key{"script_file"}, "cannot be read: %v", err)
		}
	}
	if c.Org != nil && len(c.Repos) > 0 {
		d.report(key{"org"}, "and repos are both set: keep one")
	} else if c.Org != nil && !strings.Contains(*c.Org, "/") {
		d.report(key{"org"}, `must be FORGE/NAME, such as "github/acme"`)
	}
	if _, err := path.Match(flags["match"], ""); err != nil {
		d.report(key{"match"}, `must be a glob, such as "service-*"`)
	}
	for i, repository := range c.Repos {
		if _, err := remote.Parse(repository); err != nil {
			d.report(key{"repos"}, "has a wrong entry, number %d: %v", i+1, err)
		}
	}
	for _, host := range c.AllowHost {
		if _, err := ParseHost(host); err != nil {
			d.report(key{"allow_host"}, "has a wrong entry, %q: %v", host, err)
		}
	}
	for name := range c.Overrides {
		called := func(repository string) bool { return remote.Called(repository, name) }
		if len(c.Repos) > 0 && !slices.ContainsFunc(c.Repos, called) {
			d.report(key{"override", name}, "names no repository of the list")
		}
	}
}
