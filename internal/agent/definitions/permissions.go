package definitions

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v4"
)

// A rule allows or denies a tool, as OpenCode's permissions and maps of tools do.
type rule struct{ tool, resource, effect string }

// keptBySwitches reads a map such as {write: false}. To OpenCode it adjusts the
// full set. Anywhere else, a map that turns tools on is taken to list them all.
func (d *definition) keptBySwitches(switches []field) (toolSet, bool) {
	var rules []rule
	start := d.offer.all()
	for _, s := range switches {
		rules = append(rules, rule{s.key, "*", s.value.Value})
		if allows(s.value.Value) {
			d.grant(s.key)
			if d.dialect != opencode {
				start = nil
			}
		}
	}
	if len(rules) == 0 {
		return nil, true
	}
	return d.apply(rules, start), true
}

// permissionRules reads one word for every tool, a map by tool and then by resource, or a list of rules.
func permissionRules(value *yaml.Node) (rules []rule, ok bool) {
	switch value.Kind {
	case yaml.ScalarNode:
		return []rule{{"*", "*", value.Value}}, true
	case yaml.MappingNode:
		for _, tool := range fieldsOf(value) {
			if tool.value.Kind != yaml.MappingNode {
				rules = append(rules, rule{tool.key, "*", tool.value.Value})
				continue
			}
			for _, resource := range fieldsOf(tool.value) {
				rules = append(rules, rule{tool.key, resource.key, resource.value.Value})
			}
		}
		// {deny: [Edit]} is some other product's form.
		return rules, !slices.ContainsFunc(rules, func(r rule) bool { return allows(r.tool) || denies(r.tool) })
	case yaml.SequenceNode:
		for _, item := range value.Content {
			var r struct{ Action, Resource, Effect string }
			if item.Kind != yaml.MappingNode || item.Decode(&r) != nil || r.Action == "" {
				return nil, false
			}
			rules = append(rules, rule{r.Action, cmp.Or(r.Resource, "*"), r.Effect})
		}
		return rules, true
	default:
		return nil, false
	}
}

// apply runs rules in order. A later rule overrides a wildcard, but never a denial by name.
func (d *definition) apply(rules []rule, kept toolSet) toolSet {
	var denied toolSet
	for _, r := range rules {
		concerned := d.toolsDenied(r.tool)
		switch {
		case len(concerned) == 0:
		case slices.Equal(concerned, shell) && strings.Trim(r.resource, "*") != "":
			if !allows(r.effect) {
				d.warn("errand has no rules for single commands, so those under %.40q turn the shell off", r.tool)
				denied = denied.with(shell)
			}
		case r.resource == "" || strings.Trim(r.resource, "*/") != "":
			denied = denied.with(d.applyToResource(r, concerned))
		case allows(r.effect):
			kept = kept.with(d.toolsNamed(r.tool))
		case fold(r.effect) == "ask":
			// Edits are reviewed anyway, but nobody can be asked before a fetch.
			kept = kept.with(d.toolsNamed(r.tool)).without(concerned.within(web))
			if len(concerned.within(web)) > 0 {
				d.warn("errand cannot ask before it uses the web, so `ask` for %.40q turns that off", r.tool)
			}
		default:
			if !denies(r.effect) {
				d.warn("%.40q is set to %.40q, which is taken as deny", r.tool, r.effect)
			}
			kept = kept.without(concerned)
			if !isWildcard(r.tool) {
				denied = denied.with(concerned)
			}
		}
	}
	d.denied = d.denied.with(denied)
	return kept.without(denied)
}

// applyToResource takes in a rule for some paths or addresses. It returns the tools to take away, where errand cannot enforce the rule.
func (d *definition) applyToResource(r rule, concerned toolSet) (denied toolSet) {
	// In the files that have such rules, * crosses folders.
	glob := strings.ReplaceAll(strings.TrimPrefix(r.resource, "./"), "/*", "/**/*")
	if strings.Contains(r.resource, "**") {
		glob = strings.TrimPrefix(r.resource, "./")
	}
	switch {
	case allows(r.effect):
		d.warn("errand grants no tool for single paths or addresses, so the rule that allows %.40q under %.40q is not applied", r.resource, r.tool)
	case len(concerned.within(web)) > 0 || glob == "" || !doublestar.ValidatePattern(glob):
		d.warn("errand cannot apply the rule for %.40q under %.40q, so that tool is turned off", r.resource, r.tool)
		return concerned
	case len(concerned.without(d.offer.drafting())) == 0:
		d.denyWrite = append(d.denyWrite, glob)
	default:
		d.denyRead = append(d.denyRead, glob)
	}
	return nil
}

func allows(effect string) bool { return isTrue(effect) || fold(effect) == "allow" }
func denies(effect string) bool { return isFalse(effect) || fold(effect) == "deny" }
