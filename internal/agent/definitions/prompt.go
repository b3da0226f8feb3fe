package definitions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const maxSummaryRunes = 400

// Instructions returns an agent's system prompt: its own prompt, for the lead
// the agents that it can start, the workspace's instructions, its skills, and where it is. That
// comes last because it differs between tasks, and prompt caches keep only a shared start.
// Allow is the task's own allow-list.
func Instructions(c *pb.Catalog, a *pb.Agent, allow []string) string {
	var text strings.Builder
	text.WriteString(a.GetPrompt())
	if a.GetName() == Lead {
		text.WriteString("\n\n## Agents that you can start\n")
		for _, other := range c.GetAgents() {
			if other.Name != Lead && !other.GetManual() {
				fmt.Fprintf(&text, "\n- `%s` (%s): %s", other.Name, ability(c, other), summary(other))
			}
		}
	}
	if c.GetInstructions() != "" {
		text.WriteString("\n\n## This project's instructions\n\n" + c.GetInstructions())
	}
	if slices.Contains(a.GetTools(), tool.UseSkill) {
		text.WriteString("\n\n## Skills\n\nWhen one of these fits your work, load it with `use_skill` before you begin.\n")
		for _, skill := range listedSkills(c.GetSkills()) {
			fmt.Fprintf(&text, "\n- `%s`: %s", skill.GetName(), skill.GetDescription())
		}
	}
	if c.GetSituation() != "" && len(a.GetTools()) > 0 {
		text.WriteString(loop.SituationHeading + c.GetSituation())
		if a.GetName() == Lead && !slices.Contains(a.GetTools(), tool.AskUser) {
			text.WriteString("\n- Nobody can answer questions while you work: make a reasonable assumption and state it.")
		}
		if CanEdit(c, a.GetTools()) {
			text.WriteString("\n- Approval: " + approval(c.GetCheckout(), slices.Concat(allow, c.GetAllow())))
		}
	}
	return text.String()
}

// maxAllowed bounds the globs that agents are told of.
const maxAllowed = 20

func approval(checkout *pb.Checkout, allow []string) string {
	if checkout != nil {
		return fmt.Sprintf("when the task ends, its accepted changes become one commit on the branch %.200q, with your answer in its message. "+
			"You need not commit. You see them in place meanwhile.", checkout.GetBranch())
	}
	if len(allow) == 0 {
		return "every accepted change waits for the user to approve it. You see it in place meanwhile."
	}
	return "accepted changes are written at once where they match " + text.List(allow, maxAllowed) +
		". Others, and files that instruct agents, wait for the user to approve them. You see them in place meanwhile."
}

func ability(c *pb.Catalog, a *pb.Agent) string {
	var can string
	switch {
	case len(a.Tools) == 0:
		return "no tools: it knows only its brief"
	case CanEdit(c, a.Tools):
		can = "can edit"
	default:
		can = "cannot edit"
	}
	if slices.Contains(a.Tools, tool.Shell) {
		can += ", has a shell"
	}
	return can
}

// CanEdit reports whether an agent with these tools of a catalog can draft a change.
func CanEdit(c *pb.Catalog, granted []string) bool {
	return len(toolSet(granted).within(offer(c.GetTools()).drafting())) > 0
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
