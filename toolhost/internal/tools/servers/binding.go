package servers

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
)

// An action runs in the process of whoever approves it, whose variables may differ from those of the task's.
// So it is bound to all that chose its server when it was proposed.

var (
	// selecting matches the inherited variables that, by their names, tell a program what to connect to, or as whom.
	selecting = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(^PG|(^|_)DB(_|$)|URL|URI$|HOST$|ENDPOINT|SERVER$|ADDR(ESS)?$|DSN|DATABASE|PROFILE$|REGION|PROJECT(_ID)?$|ACCOUNT|TENANT|` +
			`(^|_)ORG|CONTEXT$|CLUSTER|NAMESPACE|(^|_)ENV(IRONMENT)?$|STAGE$|TARGET$|CONFIG$|TOKEN$|KEY(_ID)?$|SECRET$|PASSWORD$|CREDENTIALS$)`)
	})
	// ofTerminal matches those among them that differ between any two terminals.
	ofTerminal = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(DBUS_|SSH_|XDG_|VSCODE_|ITERM_|KITTY_|WEZTERM_|KONSOLE_|WT_|STARSHIP_|NVIM|CONDA_|VIRTUAL_ENV$|BASH_ENV$|ENV$)`)
	})
)

// digests returns a digest of the server's settings, and one of each variable that they refer to or that it may go by.
func (s *server) digests() map[string]string {
	e := s.expander()
	for _, template := range slices.Concat([]string{s.entry.URL}, s.entry.Command, slices.Collect(maps.Values(s.entry.Env)), slices.Collect(maps.Values(s.entry.Headers))) {
		e.expand(template)
	}
	values := map[string]string{"its settings": fmt.Sprintf("%q %q %q %q", s.entry.URL, s.entry.Command, s.entry.Env, s.entry.Headers)}
	for name, value := range e.used {
		values["$"+name] = value
	}
	if s.entry.URL == "" {
		for _, variable := range s.pool.inherited() {
			name, value, _ := strings.Cut(variable, "=")
			if _, replaced := s.entry.Env[name]; !replaced && value != "" && selecting().MatchString(name) && !ofTerminal().MatchString(name) {
				values["$"+strings.ToValidUTF8(name, "\uFFFD")] = value
			}
		}
	}
	for name, value := range values {
		// Slow and short, since it goes into the log and the value may be a password.
		digest, _ := pbkdf2.Key(sha256.New, value, []byte(s.entry.Name+name), 10_000, 4) // it fails only for a length out of range
		values[name] = hex.EncodeToString(digest)
	}
	return values
}

// Differences names what sets a tool's server apart from the one that an action was proposed for.
func Differences(action *pb.Action, tool tools.Tool) (names []string) {
	proposed, now := action.GetServerDigests(), tool.ServerDigests()
	if len(proposed) == 0 { // format 1 did not record them
		return nil
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(proposed)), slices.Collect(maps.Keys(now))) {
		if proposed[name] != now[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
