package config

import (
	"crypto/x509"
	"math"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
)

func (d *document) validateFile(f *File) {
	for _, name := range sortedKeys(f.Endpoints) {
		d.validateEndpoint(key{"endpoints", name}, f.Endpoints[name])
	}
	for _, name := range sortedKeys(f.Models) {
		d.validateModel(key{"models", name}, f.Models[name], f.Endpoints)
		if _, exact := f.Models[f.Model]; !exact && strings.EqualFold(f.Model, name) && f.Model != f.Models[name].ID {
			d.report(key{"model"}, "differs from an alias only in letter case: write %q", name)
		}
	}
	d.validateWeb(key{"web"}, f.Web)
	if f.NATS.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(f.NATS.CA)) {
		d.report(key{"nats", "ca"}, "must be a certificate itself, from its BEGIN line to its END line")
	}
	for _, name := range sortedKeys(f.MCP) {
		d.validateServer(key{"mcp", name}, f.MCP[name])
	}
	for _, name := range sortedKeys(f.Forges) {
		d.validateForge(key{"forges", name}, f.Forges[name])
	}
	d.validateShell(key{"shell"}, f.Shell)
	d.validatePolicy(&f.Policy)
	d.cleanGlobs(key{"policy", "max_allow"}, f.Approval.MaxAllow)
	if at := slices.IndexFunc(f.Approval.Approvers, func(name string) bool { return name == "" || name != strings.TrimSpace(name) }); at >= 0 {
		d.report(key{"policy", "approvers"}, "has %q, but each must be a NATS user's name, with no space around it", f.Approval.Approvers[at])
	}
}

func (d *document) validateWeb(at key, w Web) {
	if w.SearxngURL != "" && !IsWebAddress(w.SearxngURL) {
		d.report(at.child("searxng_url"), `must be an http or https address, such as "http://localhost:8888"`)
	}
	if w.SearxngURL != "" && w.BraveAPIKeyEnv != "" {
		d.report(at.child("brave_api_key_env"), "and searxng_url each choose a search provider: keep one")
	}
	d.validateKeyVariable(at.child("brave_api_key_env"), w.BraveAPIKeyEnv)
	d.validateHosts(at.child("allow_hosts"), w.AllowHosts)
}

func (d *document) validatePolicy(p *Policy) {
	for i, glob := range p.Deny {
		// As secrets/**, it would hold at the root alone. In .gitignore it holds at any depth.
		if folder := strings.TrimSuffix(strings.TrimSpace(glob), "/"); folder != "" && !strings.Contains(folder, "/") {
			p.Deny[i] = folder
		}
	}
	d.cleanGlobs(key{"allow"}, p.Allow)
	d.cleanGlobs(key{"deny"}, p.Deny)
	for _, name := range sortedKeys(p.Checks) {
		at, check := key{"checks", name}, p.Checks[name]
		if name == "" || strings.ContainsFunc(name, unicode.IsControl) {
			d.report(at, "needs a name of visible characters, such as [checks.test]")
		}
		if len(check.Command) == 0 || strings.TrimSpace(check.Command[0]) == "" {
			d.report(at.child("command"), `must name a program and its arguments, such as ["go", "test", "./..."]`)
		}
		if len(check.Command) > 0 {
			check.Command[0] = ExpandHome(check.Command[0])
		}
		d.validateAmount(at.child("timeout"), check.Timeout.Seconds())
		d.validateSurroundings(at, check.Caches, check.Env)
	}
}

// cleanGlobs rewrites ./src/ as src/** and refuses what could never match,
// since a deny pattern that matches nothing would protect nothing in silence.
func (d *document) cleanGlobs(at key, globs []string) {
	for i, glob := range globs {
		clean := path.Clean(strings.TrimSpace(glob))
		switch {
		case strings.TrimSpace(glob) == "" || !doublestar.ValidatePattern(clean):
			d.report(at, `has %q, which is not a glob such as "docs/**" or "**/*.go"`, glob)
		case path.IsAbs(clean) || strings.HasPrefix(clean, "~/") || strings.HasPrefix(clean+"/", "../"):
			d.report(at, `has %q, but globs are relative to the workspace, such as "docs/**"`, glob)
		case strings.HasPrefix(clean, "!"):
			d.report(at, "has %q, but a glob cannot be negated", glob)
		case hasBackslashSeparator(clean):
			d.report(at, "has %q, but folders are separated by /", glob)
		case clean == "." || strings.HasSuffix(strings.TrimSpace(glob), "/"):
			globs[i] = path.Join(clean, "**")
		default:
			globs[i] = clean
		}
	}
}

// hasBackslashSeparator tells src\main.go and src\** from an escape such as \[id\].
func hasBackslashSeparator(glob string) bool {
	return slices.ContainsFunc(strings.Split(glob, `\`)[1:], func(rest string) bool {
		return rest == "" || !strings.ContainsAny(rest[:1], "[]{}?!,")
	})
}

func (d *document) validateAmount(at key, amount float64) {
	if amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0) {
		d.report(at, "must be finite and not negative")
	}
}

// validateKeyVariable also refuses what looks like the key itself, because
// later errors print the variable's name.
func (d *document) validateKeyVariable(at key, name string) {
	random := len(name) >= 28 && strings.ContainsFunc(name, unicode.IsLower) && strings.ContainsFunc(name, unicode.IsDigit)
	if name != "" && (random || !isVariableName(name)) {
		d.report(at, `must be the name of an environment variable, such as "MY_API_KEY": not the key itself, and no $`)
	}
}

func isVariableName(name string) bool {
	return name != "" && !unicode.IsDigit(rune(name[0])) && !strings.ContainsFunc(name, func(r rune) bool { return !isWordRune(r) })
}

func isWordRune(r rune) bool {
	return r == '_' || r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// IsWebAddress reports whether text is an http or https URL with a host.
func IsWebAddress(text string) bool {
	address, err := url.Parse(text)
	return err == nil && (address.Scheme == "http" || address.Scheme == "https") &&
		address.Hostname() != "" && !strings.ContainsFunc(text, unicode.IsSpace)
}
