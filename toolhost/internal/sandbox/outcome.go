package sandbox

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/toolhost/internal/sandbox/proxy"
)

// Outcome is how a command or a check ended.
type Outcome struct {
	ExitCode int
	// CutOff names the limit at which it was stopped, or is empty.
	CutOff string
	// Notes say what the sandbox had to do with it.
	Notes   []string
	Changes []Change
	Dropped []Dropped
	// Discarded holds if it ended by itself and still none of its changes are kept. A note says why.
	Discarded bool

	output *output
	// keptAt is where later commands find the whole output.
	keptAt string
	// overran is set if it passed the limit on disk.
	overran bool
}

// Passed reports whether it ended by itself, and well.
func (o Outcome) Passed() bool { return o.ExitCode == 0 && o.CutOff == "" }

// Whole returns all that is kept of the output, as valid UTF-8.
func (o Outcome) Whole() string { return o.output.whole() }

// Summary returns both ends of the output and, unless it passed, how it ended.
func (o Outcome) Summary() string {
	told := o.output.ends(o.keptAt)
	switch {
	case o.CutOff != "":
		told += "[" + o.CutOff + "]\n"
	case o.ExitCode != 0:
		told += fmt.Sprintf("[Failed: exit status %d.]\n", o.ExitCode)
	}
	if len(o.Notes) > 0 {
		told += "[" + strings.Join(o.Notes, "]\n[") + "]\n"
	}
	return told
}

var networkFailure = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)network is unreachable|could not resolve|couldn't resolve|name resolution|name or service not known|no such host|` +
		`EAI_AGAIN|ENOTFOUND|ENETUNREACH|UnknownHost|unknown host|dial (tcp|udp)[^\n]*lookup|failed to lookup address|dns error`)
})

// explain says where the sandbox may be why a command failed. A pipeline can hide that from the exit code.
func explain(outcome Outcome, shown shown, through *proxy.Proxy) (notes []string) {
	printed := outcome.output.ends("")
	switch {
	case through != nil && len(through.Refused()) > 0:
		notes = append(notes, "There is no network here but for the hosts in allow_hosts under [shell], which only the user can set. Refused: "+
			text.Clip(strings.Join(through.Refused(), ", "), 500))
	case outcome.Passed() && len(printed) > 4000, !networkFailure().MatchString(printed): // a long success is more likely code about networks
	case through != nil:
		notes = append(notes, "There is no network here, except through the proxy in HTTPS_PROXY.")
	default:
		notes = append(notes, "There is no network here, so only what is installed or cached can be used. The user can list hosts in allow_hosts under [shell].")
	}
	if strings.Contains(strings.ToLower(printed), "not a git repository") && shown.repository.Hidden != "" {
		notes = append(notes, "Git is hidden here: "+shown.repository.Hidden+".")
	}
	if at := slices.IndexFunc(shown.closed, func(name string) bool { return isMissed(printed, name) }); at >= 0 {
		notes = append(notes, fmt.Sprintf("Commands cannot see secrets and denied files, such as %.200q. It exists, and only the user can use it.", shown.closed[at]))
	}
	if outcome.Passed() {
		return notes
	}
	if strings.Contains(strings.ToLower(printed), "read-only file system") {
		notes = append(notes, "In this sandbox only the workspace, the home folder and /tmp can be written.")
	}
	return notes
}

var missingFile = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)no such file|not found|ENOENT|(not|n't) (exist|find|open|read|load)|missing`)
})

// isMissed reports whether a command's output complains that a closed file is absent. It may name the file from any folder.
func isMissed(printed, name string) bool {
	return path.Base(name) != ".git" && strings.Contains(printed, path.Base(name)) && missingFile().MatchString(printed)
}
