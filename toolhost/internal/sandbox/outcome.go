package sandbox

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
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
	// Git has the new state of each repository that it changed, as in Command. Nil is the real repository's own.
	Git map[string]*pb.GitState
	// Refused are the hosts that it asked for in vain.
	Refused []string
	// Discarded holds if it ended by itself and still none of its changes are kept. A note says why.
	Discarded bool

	output *output
	// keptAt is where later commands find the whole output.
	keptAt string
	// overran is set if it passed the limit on disk.
	overran bool
	// leftProcesses is set if others were still running when it ended.
	leftProcesses bool
}

// Passed reports whether it ended by itself, and well.
func (o Outcome) Passed() bool { return o.ExitCode == 0 && o.CutOff == "" }

// Whole returns all that is kept of the output, as valid UTF-8.
func (o Outcome) Whole() string {
	if o.output == nil {
		return ""
	}
	return o.output.whole()
}

// Summary returns both ends of the output and, unless it passed, how it ended.
func (o Outcome) Summary() string {
	var told string
	if o.output != nil {
		told = o.output.ends(o.keptAt)
	}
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
func explain(outcome Outcome, shown *shown, through *proxy.Proxy) (notes []string) {
	printed := outcome.output.ends("")
	switch refused := text.Clip(strings.Join(outcome.Refused, ", "), 500); {
	case refused != "" && through.Ask != nil:
		notes = append(notes, "The user has not granted access to "+refused+". Do without it.")
	case refused != "":
		notes = append(notes, "There is no network here but for the hosts that the user has granted, and nobody is there to ask. Refused: "+refused+
			". If you need that, tell the user to pass --allow-host.")
	case outcome.Passed() && len(printed) > 4000, !networkFailure().MatchString(printed): // a long success is more likely code about networks
	default:
		notes = append(notes, "There is no network here, except through the proxy in HTTPS_PROXY.")
	}
	if hidden := shown.repositories[0].Hidden; hidden != "" && strings.Contains(strings.ToLower(printed), "not a git repository") {
		notes = append(notes, "Git is hidden here: "+hidden+".")
	}
	if at := slices.IndexFunc(shown.closed, func(name string) bool { return isMissed(printed, name) }); at >= 0 {
		notes = append(notes, fmt.Sprintf("Commands cannot see secrets and denied files, such as %.200q. It exists. If you need it, read_file asks the user to open it.", shown.closed[at]))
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
