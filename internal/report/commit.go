package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	titleBytes = 72
	// sectionBytes keeps a pull request's body within the 65,536 characters that GitHub takes.
	sectionBytes = 8000
)

// Title is the first line of a task's commit, and the title of its pull request.
func Title(task *pb.Task) string {
	asked, _, _ := strings.Cut(strings.TrimSpace(task.GetPrompt()), "\n")
	if sentence, _, more := strings.Cut(asked, ". "); more && len(asked) > titleBytes {
		asked = sentence
	}
	if title := task.GetCheckout().GetTitle(); title != "" {
		return text.Brief(text.Visible(title), 250)
	}
	return text.Brief(text.Visible(cmp.Or(strings.TrimSuffix(asked, "."), "Run "+secret.Mask(task.GetCheckout().GetScript()))), titleBytes)
}

// CommitMessage says what a task was asked and what it did, under a title.
func CommitMessage(f *taskstate.Fold, title string) string {
	task, paragraphs := f.Opened.GetTask(), []string{title}
	add := func(label, content string) {
		content = strings.TrimSpace(content)
		if content != "" && strings.TrimSuffix(content, ".") != title && "Run "+content != title {
			paragraphs = append(paragraphs, label+section(content))
		}
	}
	add("Asked: ", task.GetPrompt())
	add("Script: ", task.GetCheckout().GetScript())
	if main := f.Main(); main != nil {
		add("", main.Answer)
	}
	return strings.Join(append(paragraphs, "Errand-Task: "+f.ID), "\n\n") + "\n"
}

// PullRequestBody says what a task was asked, what it changed and which check passed.
func PullRequestBody(f *taskstate.Fold) string {
	var body strings.Builder
	// A fence keeps a model's words from mentioning people, closing issues or loading images.
	add := func(heading, content string) {
		content = section(strings.TrimSpace(content))
		if content != "" {
			fence := "```"
			for strings.Contains(content, fence) {
				fence += "`"
			}
			fmt.Fprintf(&body, "### %s\n\n%s\n%s\n%[2]s\n\n", heading, fence, content)
		}
	}
	task := f.Opened.GetTask()
	add("What was asked", task.GetPrompt())
	script := "The script that ran"
	if f.Scripted.GetFailure() != "" {
		script += ", and was not enough"
	}
	add(script, task.GetCheckout().GetScript())
	if main := f.Main(); main != nil {
		add("What the agent says it did", main.Answer)
	}
	var files []string
	for _, proposal := range f.Proposals() {
		if proposal.GetCommit() != "" {
			files = append(files, fmt.Sprintf("%s (%s)", proposal.GetPath(), DescribeSize(proposal)))
		}
	}
	add("What changed", strings.Join(files, "\n"))
	if check := task.GetCheckout().GetCheck(); check != "" {
		add("The check that passed on this commit", check)
	} else {
		body.WriteString("The campaign has no check.\n\n")
	}
	fmt.Fprintf(&body, "Made by the errand campaign `%s`, in `%s`.\n", task.GetCampaign(), f.ID)
	return body.String()
}

func section(raw string) string {
	return text.Clip(text.Visible(strings.ReplaceAll(secret.Mask(raw), "\r\n", "\n")), sectionBytes)
}
