package definitions

import (
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
)

// A toolSet holds tools that a file can grant. Delegation is not among them.
type toolSet uint16

// The bits are in the order of toolOrder.
const (
	readFile toolSet = 1 << iota
	grep
	glob
	editFile
	writeFile
	deleteFile
	runCheck
	webFetch
	webSearch

	readers  = readFile | grep | glob
	editors  = editFile | writeFile | deleteFile
	web      = webFetch | webSearch
	allTools = readers | editors | runCheck | web
)

var toolOrder = []string{
	tool.ReadFile, tool.Grep, tool.Glob, tool.EditFile, tool.WriteFile, tool.DeleteFile,
	tool.RunCheck, tool.WebFetch, tool.WebSearch,
}

func (s toolSet) names() []string {
	var names []string
	for i, name := range toolOrder {
		if s&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// synonyms are the names, folded, that errand and other products have for our tools.
var synonyms = []struct {
	tools toolSet
	names string
}{
	{readFile, "read readfile readmanyfiles view notebookread"},
	{grep, "grep grepsearch searchfilecontent textsearch"},
	{glob, "glob ls list listdir listdirectory filesearch"},
	{grep | glob, "search"},
	{readers, "codebase"},
	{editFile, "edit editfile multiedit replace strreplace patch"},
	{writeFile, "write writefile createfile"},
	{deleteFile, "delete deletefile"},
	{editors, "editfiles applypatch"},
	{readFile | editFile | writeFile, "fileeditor strreplaceeditor"},
	{runCheck, "runcheck runtests"},
	{webFetch, "webfetch fetch"},
	{webSearch, "websearch googlewebsearch"},
	{web, "web"},
}

// copilotGroups are the prefixes of names such as edit/editFiles. Any other prefix is an MCP server's.
var copilotGroups = []string{"read", "search", "edit", "web", "execute"}

// toolsNamed returns the tools that a name stands for: none, if errand has no such tool.
func toolsNamed(name string, from dialect) toolSet {
	if isWildcard(name) {
		return allTools
	}
	if group, member, ok := strings.Cut(name, "/"); ok {
		if !slices.Contains(copilotGroups, strings.ToLower(group)) {
			return 0
		}
		if name = member; member == "*" {
			name = group
		}
	}
	if strings.ContainsAny(name, "(*") {
		return 0 // Edit(docs/**) is narrower than any tool of ours
	}
	name = fold(name)
	if name == "edit" && (from == copilot || from == opencode) {
		return editors
	}
	for _, synonym := range synonyms {
		for known := range strings.FieldsSeq(synonym.names) {
			if name == known {
				return synonym.tools
			}
		}
	}
	return 0
}

// toolsDenied is toolsNamed for a denial, where doubt must take away more and not less.
func toolsDenied(name string, from dialect) toolSet {
	name, _, _ = strings.Cut(name, "(")
	denied := toolsNamed(name, from)
	if denied == 0 && !strings.Contains(name, "/") {
		denied = toolsResembling(name)
	}
	if denied&editors != 0 {
		denied |= deleteFile // other products have no such tool to name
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
			similar |= synonym.tools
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
