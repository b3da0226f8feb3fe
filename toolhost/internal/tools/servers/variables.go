package servers

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// minSecretBytes keeps a value such as "1" from being taken for a secret wherever it occurs.
const minSecretBytes = 8

func (p *Pool) getenv(name string) string {
	for _, variable := range slices.Backward(p.Environ) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// withheld holds for errand's own variables, and for any other with a key's value.
func (p *Pool) withheld(name string) bool {
	value := p.getenv(name)
	return strings.HasPrefix(name, "ERRAND_") || strings.HasPrefix(name, "NATS_") || slices.ContainsFunc(p.Keys(), func(key string) bool {
		return key == name || len(value) >= minSecretBytes && value == p.getenv(key)
	})
}

// inherited is all else: servers fail in a stripped environment, for want of a proxy, a certificate or a version manager.
func (p *Pool) inherited() []string {
	return append([]string{}, slices.DeleteFunc(slices.Clone(p.Environ), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return p.withheld(name)
	})...)
}

var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^{}]*\}`) })

// expander fills in ${NAME}, ${NAME:-default}, ${env:NAME} and the editors' names for folders. It keeps its first error.
type expander struct {
	*server
	err error
	// used has the values that it took from the environment, by name.
	used map[string]string
}

func (s *server) expander() *expander { return &expander{server: s, used: map[string]string{}} }

func (e *expander) expand(template string) string {
	return reference().ReplaceAllStringFunc(template, func(match string) string {
		name, fallback, optional := strings.Cut(strings.TrimPrefix(match[2:len(match)-1], "env:"), ":-")
		places := map[string]string{
			"workspaceFolder": e.pool.Dir, "CLAUDE_PROJECT_DIR": e.pool.Dir, "workspaceFolderBasename": filepath.Base(e.pool.Dir),
			"userHome": e.pool.getenv("HOME"), "pathSeparator": "/", "/": "/",
		}
		var problem string
		switch value := e.pool.getenv(name); {
		case places[name] != "":
			return places[name]
		case strings.HasPrefix(name, "input:"):
			problem = "asks a person, which errand cannot do: define the server in your own configuration"
		case !e.entry.Own && e.pool.withheld(name):
			problem = "is errand's own, and only your own configuration can pass that on"
		case value != "":
			e.used[name] = value
			return value
		case optional:
			return fallback
		default:
			problem = "is not set"
		}
		if e.err == nil {
			e.err = fmt.Errorf("${%.100s} %s", name, problem)
		}
		return ""
	})
}

// redact takes out of a message the values of the server's variables, headers and client secret.
func (s *server) redact(message string) string {
	e := s.expander()
	for _, template := range append([]string{s.entry.URL}, s.entry.Command...) {
		e.expand(template)
	}
	var secrets []string
	for _, template := range slices.Concat(slices.Collect(maps.Values(s.entry.Env)), slices.Collect(maps.Values(s.entry.Headers)), []string{s.entry.ClientSecret}) {
		secrets = append(secrets, strings.Fields(e.expand(template))...)
	}
	for _, secret := range slices.AppendSeq(secrets, maps.Values(e.used)) {
		if len(secret) >= minSecretBytes && !strings.HasPrefix(secret, "/") {
			message = strings.ReplaceAll(message, secret, "[hidden]")
		}
	}
	return message
}
