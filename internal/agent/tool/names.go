package tool

import "slices"

// The names of the tools that code outside their own package refers to: agent files have
// other products' words for them, or reports count them. A new tool needs no entry.
const (
	ReadFile       = "read_file"
	Grep           = "grep"
	Glob           = "glob"
	EditFile       = "edit_file"
	WriteFile      = "write_file"
	DeleteFile     = "delete_file"
	MoveFile       = "move_file"
	RevertFile     = "revert_file"
	Shell          = "shell"
	ReadOutput     = "read_output"
	StopCommand    = "stop_command"
	AskUser        = "ask_user"
	RunCheck       = "run_check"
	UseSkill       = "use_skill"
	WebFetch       = "web_fetch"
	WebSearch      = "web_search"
	SpawnAgent     = "spawn_agent"
	WaitAgents     = "wait_agents"
	MessageAgent   = "message_agent"
	StopAgent      = "stop_agent"
	ReadProposal   = "read_proposal"
	AcceptProposal = "accept_proposal"
	RejectProposal = "reject_proposal"
	GiveUp         = "give_up"
)

// ServerPrefix starts the name of every tool of an MCP server.
const ServerPrefix = "mcp__"

// Delegation is the lead's own tools, which the coordinator carries out.
var Delegation = []string{SpawnAgent, WaitAgents, MessageAgent, StopAgent, ReadProposal, AcceptProposal, RejectProposal}

// The built-in agents, as ToolSpec.Agents names them.
var (
	ForAll         = []string{"lead", "build", "explore"}
	ForEditors     = []string{"lead", "build"}
	ForResearchers = []string{"lead", "explore"}
)

// Edits reports whether any of the tools is one that edits files.
func Edits(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return name == EditFile || name == WriteFile || name == DeleteFile || name == MoveFile
	})
}
