package definitions

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// maxInstructionsSize is about 16,000 tokens, which every request of every agent pays.
	maxInstructionsSize = 64 << 10
	maxSummaryRunes     = 400
)

// instructionFiles are in order of precedence.
var instructionFiles = []string{"AGENTS.md", "CLAUDE.md"}

func readInstructions(workspace tree) (text string, warnings []string) {
	for _, name := range instructionFiles {
		text, cut, err := readStart(workspace, name)
		if err != nil && !absent(err) {
			warnings = append(warnings, name+" is left out: "+oneLine(cause(err)))
		}
		if cut {
			warnings = append(warnings, fmt.Sprintf("%s is larger than the limit of %d KiB, so agents get only its start: shorten it", name, maxInstructionsSize>>10))
			text += "\n\n[Cut here. The rest is in " + name + ".]"
		}
		if text != "" {
			return text, warnings
		}
	}
	return "", warnings
}

func readStart(workspace tree, name string) (start string, cut bool, err error) {
	info, err := fs.Stat(workspace.files, name)
	if err != nil {
		return "", false, err
	}
	file, err := workspace.open(name, info)
	if err != nil {
		return "", false, err
	}
	defer file.Close()
	if start, err = text.Read(io.LimitReader(file, maxInstructionsSize), maxInstructionsSize); err != nil {
		return "", false, err
	}
	if strings.ContainsRune(start, 0) {
		return "", false, errNotText
	}
	return strings.TrimSpace(start), info.Size() > maxInstructionsSize, nil
}

// Instructions returns an agent's system prompt: its own prompt, for the lead
// the agents that it can start, and the workspace's instructions.
func Instructions(c *pb.Catalog, a *pb.Agent) string {
	var text strings.Builder
	text.WriteString(a.GetPrompt())
	if a.GetName() == Lead {
		text.WriteString("\n\n## Agents that you can start\n")
		for _, other := range c.GetAgents() {
			if other.Name != Lead {
				fmt.Fprintf(&text, "\n- `%s` (%s): %s", other.Name, ability(other), summary(other))
			}
		}
	}
	if c.GetInstructions() != "" {
		text.WriteString("\n\n## This project's instructions\n\n" + c.GetInstructions())
	}
	return text.String()
}

func ability(a *pb.Agent) string {
	switch {
	case len(a.Tools) == 0:
		return "no tools: it knows only its brief"
	case canEdit(a.Tools):
		return "can edit"
	default:
		return "cannot edit"
	}
}

func canEdit(granted []string) bool {
	return slices.ContainsFunc(granted, func(name string) bool { return slices.Contains(tool.Editors, name) })
}

// summary leaves out the pages of example dialogue that many descriptions end with.
func summary(a *pb.Agent) string {
	text, _, _ := strings.Cut(a.Description, "<example>")
	text = oneLine(strings.ReplaceAll(text, `\n`, " "))
	text = strings.TrimSpace(strings.TrimSuffix(text, "Examples:"))
	return clip(cmp.Or(text, oneLine(clip(a.Prompt, maxSummaryRunes))), maxSummaryRunes)
}

// clip shortens text to at most limit runes and an ellipsis, between words if it can.
func clip(text string, limit int) string {
	start := fmt.Sprintf("%.*s", limit, text)
	if len(start) == len(text) {
		return text
	}
	if space := strings.LastIndexByte(start, ' '); space > len(start)/2 {
		start = start[:space]
	}
	return start + "…"
}

// oneLine makes text safe to show in a list: valid UTF-8 with no control characters.
func oneLine(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return strings.ToValidUTF8(strings.Join(words, " "), "\uFFFD")
}
