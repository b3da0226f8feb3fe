package definitions

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// A toolSet holds the names of tools that a file can grant. Delegation is not among them.
type toolSet []string

func (s toolSet) with(others ...toolSet) toolSet {
	joined := slices.Concat(append(others, s)...)
	slices.Sort(joined)
	return slices.Compact(joined)
}

func (s toolSet) without(other toolSet) toolSet {
	return slices.DeleteFunc(slices.Clone(s), func(name string) bool { return slices.Contains(other, name) })
}

func (s toolSet) within(other toolSet) toolSet { return s.without(s.without(other)) }

// The tools that other products have words for.
var (
	readFile, grep, glob            = toolSet{tool.ReadFile}, toolSet{tool.Grep}, toolSet{tool.Glob}
	editFile, writeFile, deleteFile = toolSet{tool.EditFile}, toolSet{tool.WriteFile}, toolSet{tool.DeleteFile}
	moveFile, revertFile            = toolSet{tool.MoveFile}, toolSet{tool.RevertFile}
	shell, runCheck                 = toolSet{tool.Shell}, toolSet{tool.RunCheck}
	webFetch, webSearch             = toolSet{tool.WebFetch}, toolSet{tool.WebSearch}

	useSkill, askUser = toolSet{tool.UseSkill}, toolSet{tool.AskUser}
	background        = toolSet{tool.ReadOutput, tool.StopCommand}

	readers = readFile.with(grep, glob)
	editors = editFile.with(writeFile, deleteFile, moveFile)
	web     = webFetch.with(webSearch)
)

// An offer is the tools that a toolhost has, in the order that agents get them.
type offer []*pb.ToolSpec

// where returns the names of the tools that qualify.
func (o offer) where(qualifies func(*pb.ToolSpec) bool) (names toolSet) {
	for _, spec := range o {
		if qualifies(spec) {
			names = append(names, spec.GetName())
		}
	}
	return names
}

// all adds errand's own tools that are not set up, so that a file that names one can be told so.
func (o offer) all() toolSet {
	return o.where(func(*pb.ToolSpec) bool { return true }).with(readers, editors, revertFile, shell, runCheck, web)
}

// drafting returns the tools that change files. The shell keeps no change for an agent that has none of them.
func (o offer) drafting() toolSet {
	return o.where(func(spec *pb.ToolSpec) bool { return spec.GetEffect() == pb.Effect_EFFECT_DRAFTS }).with(editors).without(shell)
}

func (o offer) acting() toolSet {
	return o.where(func(spec *pb.ToolSpec) bool { return spec.GetEffect() == pb.Effect_EFFECT_ACTS })
}

// served returns the MCP tools that a name such as mcp__tracker, mcp__tracker__get_* or tracker/create stands for.
func (o offer) served(name string) toolSet {
	if server, member, ok := strings.Cut(name, "/"); ok {
		name = tool.ServerPrefix + server + "__" + member
	}
	return o.where(func(spec *pb.ToolSpec) bool {
		matched, _ := path.Match(name, spec.GetName())
		return strings.HasPrefix(name, tool.ServerPrefix) && (matched || strings.HasPrefix(spec.GetName(), name+"__"))
	})
}

// synonyms are the names, folded, that errand and other products have for our tools.
var synonyms = []struct {
	tools toolSet
	names string
}{
	{readFile, "read readfile readmanyfiles view notebookread"},
	{grep, "grep grepsearch searchfilecontent textsearch"},
	{glob, "glob ls list listdir listdirectory filesearch"},
	{grep.with(glob), "search"},
	{readers, "codebase"},
	{editFile, "edit editfile multiedit replace strreplace patch"},
	{writeFile, "write writefile createfile"},
	{deleteFile, "delete deletefile"},
	{editors, "editfiles applypatch"},
	{readFile.with(editFile, writeFile), "fileeditor strreplaceeditor"},
	{moveFile, "move movefile renamefile"},
	{revertFile, "revertfile"},
	{shell, "shell bash terminal execute runcommands runinterminal runshellcommand runterminalcmd executebash"},
	{background, "bashoutput killbash killshell"},
	{askUser, "askuser askuserquestion"},
	{runCheck, "runcheck runtests"},
	{useSkill, "useskill skill activateskill"},
	{webFetch, "webfetch fetch"},
	{webSearch, "websearch googlewebsearch"},
	{web, "web"},
}

// copilotGroups are the prefixes of names such as edit/editFiles. Any other prefix is an MCP server's.
var copilotGroups = []string{"read", "search", "edit", "web", "execute"}

// toolsNamed returns the tools that a name stands for: none, if errand has no such tool.
func (d *definition) toolsNamed(name string) toolSet {
	if isWildcard(name) {
		return d.offer.all()
	}
	if spec := tool.Find(d.offer, name); spec != nil {
		return toolSet{spec.GetName()}
	}
	if served := d.offer.served(name); len(served) > 0 {
		return served
	}
	if group, member, ok := strings.Cut(name, "/"); ok {
		if !slices.Contains(copilotGroups, strings.ToLower(group)) {
			return nil
		}
		name = member
		if member == "*" {
			name = group
		}
	}
	if strings.ContainsAny(name, "(*") {
		return nil // Edit(docs/**) is narrower than any tool of ours
	}
	name = fold(name)
	if name == "edit" && (d.dialect == copilot || d.dialect == opencode) {
		return editors
	}
	for _, synonym := range synonyms {
		for known := range strings.FieldsSeq(synonym.names) {
			if name == known {
				return synonym.tools
			}
		}
	}
	return nil
}

// toolsDenied is toolsNamed for a denial, where doubt must take away more and not less.
func (d *definition) toolsDenied(name string) toolSet {
	name, _, _ = strings.Cut(name, "(")
	denied := d.toolsNamed(name)
	if len(denied) == 0 && !strings.Contains(name, "/") {
		denied = toolsResembling(name)
	}
	if len(denied.within(editors)) > 0 && !slices.Equal(denied, moveFile) {
		// Other products have no words for the rest of the tools that change files.
		denied = denied.with(d.offer.drafting().without(editFile.with(writeFile, revertFile)))
	}
	return denied
}

// toolsResembling returns the tools that a misspelt name, or a prefix such as web*, may mean.
func toolsResembling(name string) (similar toolSet) {
	folded := fold(name)
	for _, synonym := range synonyms {
		known := strings.Fields(synonym.names)
		hasPrefix := func(known string) bool { return strings.HasPrefix(known, folded) }
		if text.Nearest(folded, known) != "" || strings.HasSuffix(name, "*") && slices.ContainsFunc(known, hasPrefix) {
			similar = similar.with(synonym.tools)
		}
	}
	return similar
}

func isWildcard(name string) bool { return name == "*" || strings.EqualFold(name, "all") }

func delegates(name string) bool {
	return slices.Contains(tool.Delegation, name) || slices.Contains([]string{"task", "agent", "subagent"}, fold(name))
}

// splitNames splits "Read, Bash(git add:*) Grep" into three, and drops stray quotes and brackets.
func splitNames(text string) []string {
	depth := 0
	names := strings.FieldsFunc(strings.ToValidUTF8(text, ""), func(r rune) bool {
		switch r {
		case '(':
			depth++
		case ')':
			depth = max(depth-1, 0)
		}
		return depth == 0 && (unicode.IsSpace(r) || unicode.Is(unicode.Quotation_Mark, r) || strings.ContainsRune(",;|[]`，、", r))
	})
	return slices.DeleteFunc(names, func(name string) bool { return name == "-" })
}
