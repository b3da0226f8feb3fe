// Package tool defines the tools as models see them: names, descriptions,
// arguments and output caps. The toolhost and the coordinator carry them out.
package tool

import (
	"embed"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/errand/errand/internal/agent/loop"
)

// The names of the tools.
const (
	ReadFile       = "read_file"
	Grep           = "grep"
	Glob           = "glob"
	EditFile       = "edit_file"
	WriteFile      = "write_file"
	DeleteFile     = "delete_file"
	RunCheck       = "run_check"
	WebFetch       = "web_fetch"
	WebSearch      = "web_search"
	SpawnAgent     = "spawn_agent"
	WaitAgents     = "wait_agents"
	MessageAgent   = "message_agent"
	StopAgent      = "stop_agent"
	ReadProposal   = "read_proposal"
	AcceptProposal = "accept_proposal"
	RejectProposal = "reject_proposal"
)

// The tools by kind.
var (
	Readers    = []string{ReadFile, Grep, Glob}
	Editors    = []string{EditFile, WriteFile, DeleteFile}
	Web        = []string{WebFetch, WebSearch}
	Delegation = []string{SpawnAgent, WaitAgents, MessageAgent, StopAgent, ReadProposal, AcceptProposal, RejectProposal}
)

// ReadOnly reports whether calls of a tool may run side by side.
func ReadOnly(name string) bool {
	return slices.Contains(Readers, name) || slices.Contains(Web, name)
}

//go:embed descriptions
var descriptions embed.FS

var definitions = sync.OnceValue(func() map[string]loop.Tool {
	all := map[string]loop.Tool{}
	for _, tool := range []loop.Tool{
		define[ReadArgs](ReadFile), define[GrepArgs](Grep), define[GlobArgs](Glob),
		define[EditArgs](EditFile), define[WriteArgs](WriteFile), define[DeleteArgs](DeleteFile),
		define[CheckArgs](RunCheck), define[FetchArgs](WebFetch), define[SearchArgs](WebSearch),
		define[SpawnArgs](SpawnAgent), define[WaitArgs](WaitAgents), define[MessageArgs](MessageAgent),
		define[StopArgs](StopAgent), define[ReadProposalArgs](ReadProposal),
		define[AcceptArgs](AcceptProposal), define[RejectArgs](RejectProposal),
	} {
		all[tool.Name] = tool
	}
	return all
})

// Define returns the named tools for a model, given the names of the workspace's checks.
func Define(names, checks []string) []loop.Tool {
	defined := make([]loop.Tool, 0, len(names))
	for _, name := range names {
		tool, known := definitions()[name]
		if !known {
			continue // granted by a later version
		}
		if name == RunCheck {
			tool.Description += " The checks: " + strings.Join(checks, ", ") + "."
		}
		defined = append(defined, tool)
	}
	return defined
}

func define[Args any](name string) loop.Tool {
	schema := must(jsonschema.For[Args](nil))
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{} // some servers insist on the key
	}
	if schema.Properties["file_path"] != nil {
		delete(schema.Properties, "path")
		schema.PropertyOrder = slices.DeleteFunc(schema.PropertyOrder, func(key string) bool { return key == "path" })
	}
	// Gemini refuses additionalProperties and lists of types such as ["null", "string"].
	schema.AdditionalProperties = nil
	for _, property := range schema.Properties {
		if n := len(property.Types); n > 0 {
			property.Type, property.Types = property.Types[n-1], nil
		}
	}
	description := must(descriptions.ReadFile("descriptions/" + name + ".md"))
	return loop.Tool{Name: name, Description: strings.TrimSpace(string(description)), Schema: must(json.Marshal(schema))}
}

// must is for work on compiled-in input, which the tests cover.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
