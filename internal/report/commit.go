package report

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"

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
	if title := task.GetCheckout().GetTitle(); title != "" && task.GetCheckout().GetIssue() > 0 { // anybody can word an issue
		return Inert(text.Brief(text.Visible(title), 250))
	} else if title != "" {
		return text.Brief(text.Visible(title), 250)
	}
	return text.Brief(text.Visible(cmp.Or(strings.TrimSuffix(asked, "."), "Run "+secret.Mask(task.GetCheckout().GetScript()))), titleBytes)
}

// forgeCommands matches up to where a word joiner keeps a forge from reading on: a mention,
// an issue's number or address, a request to skip CI, or one of GitLab's quick actions.
var forgeCommands = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?im)(?P<before>(?:^|\W)@)(?P<after>\w)|(?P<before>[#!]|\bGH-|/(?:issues|pulls?|merge_requests|work_items)/)(?P<after>\d)|` +
		`(?P<before>\[)(?P<after>(?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)|(?P<before>skip-)(?P<after>checks)|(?P<before>^/)(?P<after>[a-z])|` +
		`(?P<before>\b(?:clos|fix|resolv|implement)\w*:? +[A-Z]\w+-)(?P<after>\d)`)
})

// Inert returns words that read the same, and that no forge acts on. A code fence is not enough: GitLab closes issues from inside one.
func Inert(words string) string {
	return forgeCommands().ReplaceAllString(words, "${before}\u2060${after}")
}

// CommitMessage has a title, and outside a campaign also what the task was asked and what it did. In a campaign the pull request tells that.
func CommitMessage(f *taskstate.Fold, title string) string {
	task, paragraphs := f.Opened.GetTask(), []string{title}
	add := func(label, content string) {
		content = strings.TrimSpace(content)
		if content != "" && strings.TrimSuffix(content, ".") != title && task.GetCampaign() == "" {
			paragraphs = append(paragraphs, label+content)
		}
	}
	add("Asked: ", section(task.GetPrompt()))
	if main := f.Main(); main != nil {
		add("", Inert(section(main.Answer)))
	}
	trailers := "Errand-Task: " + f.ID
	if author := task.GetCheckout().GetAuthor(); task.GetCheckout().GetSignoff() {
		trailers += "\nSigned-off-by: " + text.Brief(text.Visible(author.GetName()+" <"+author.GetEmail()+">"), 500)
	}
	return strings.Join(append(paragraphs, trailers), "\n\n") + "\n"
}

// fenced keeps words from loading images or posing as errand's own, as well as from acting on the forge.
func fenced(content string) string {
	fence := "```"
	content = Inert(section(strings.TrimSpace(content)))
	for strings.Contains(content, fence) {
		fence += "`"
	}
	return fence + "\n" + content + "\n" + fence + "\n\n"
}

// PullRequestBody says what a task was asked, what it changed and which check passed, unless a person has words of their own. It ends with who asked and who approved.
func PullRequestBody(f *taskstate.Fold, own, approver string) string {
	var body strings.Builder
	task := f.Opened.GetTask()
	if own != "" {
		body.WriteString(strings.TrimSpace(own) + "\n\n")
	} else {
		describeChange(&body, f)
	}
	if issue := task.GetCheckout().GetIssue(); issue > 0 {
		fmt.Fprintf(&body, "Closes #%d\n\n", issue)
	}
	for i, name := range []string{cmp.Or(f.Submitted.GetBy(), task.GetCheckout().GetAuthor().GetName()), approver} {
		if name != "" {
			fmt.Fprintf(&body, "%s by `%s`. ", []string{"Asked", "Approved"}[i], Inert(strings.ReplaceAll(text.Brief(text.Visible(name), 100), "`", "'")))
		}
	}
	fmt.Fprintf(&body, "Made by the errand campaign `%s`, in `%s`.\n", task.GetCampaign(), f.ID)
	return body.String()
}

func describeChange(body *strings.Builder, f *taskstate.Fold) {
	add := func(heading, content string) {
		if strings.TrimSpace(content) != "" {
			body.WriteString("### " + heading + "\n\n" + fenced(content))
		}
	}
	task := f.Opened.GetTask()
	if task.GetCheckout().GetIssue() == 0 {
		add("What was asked", task.GetPrompt())
	}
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
}

// Reply answers a review. What was done comes from the log, and only the rest from the model.
func Reply(f *taskstate.Fold, commit string) string {
	done := "errand has changed nothing for this."
	if commit != "" {
		done = fmt.Sprintf("errand has pushed %.12s for this.", commit)
	}
	return done + " The agent says:\n\n" + fenced(f.Closed.GetAnswer())
}

func section(raw string) string {
	return text.Clip(text.Visible(strings.ReplaceAll(secret.Mask(raw), "\r\n", "\n")), sectionBytes)
}
