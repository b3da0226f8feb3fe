// Package ids makes the ids of tasks, runs and proposals. All but a task's are
// derived from what made them, so that a replayed step makes the same one.
package ids

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"
)

// The prefixes of ids.
const (
	TaskPrefix     = "task_"
	RunPrefix      = "run_"
	ProposalPrefix = "prop_"
	QuestionPrefix = "ask_"
	CampaignPrefix = "campaign_"
)

// length gives 60 bits: a store of ten million has one chance in 20,000 of holding a pair.
const length = 12

// Random returns a fresh token.
func Random() string { return strings.ToLower(rand.Text()[:length]) }

// NewTask returns a fresh task id.
func NewTask() string { return TaskPrefix + Random() }

// NewCheck returns a fresh id for an execution of a check.
func NewCheck() string { return RunPrefix + Random() }

// Campaign returns the id under which a campaign is stored.
func Campaign(name string) string { return CampaignPrefix + Digest(name) }

// Script returns the id of the run that a task's script stands in for.
func Script(task string) string { return RunPrefix + Digest(task+"/script") }

// Lead returns the id of a task's own journal, which is its lead's if it has one.
func Lead(task string) string { return RunPrefix + Digest(task) }

// Run returns the id of the sub-agent that the call at a step and position starts.
func Run(task string, step int32, position int) string {
	return RunPrefix + Digest(fmt.Sprint(task, "/", step, "/", position))
}

// Call returns the id of the tool call at a step and position of a run.
func Call(run string, step int32, position int) string {
	return "call_" + Digest(fmt.Sprint(run, "/", step, "/", position))
}

// Proposal returns the id of one file of a run's draft at a step.
func Proposal(run string, step int32, path string) string {
	return ProposalPrefix + Digest(fmt.Sprint(run, "/", step, "/", path))
}

// Merged returns the id of the merge of a proposal onto a file's later content.
func Merged(proposal, base string) string { return ProposalPrefix + Digest(proposal+"/"+base) }

// Carried returns the id that a proposal has in the follow-up that takes it over.
func Carried(proposal, task string) string { return ProposalPrefix + Digest(proposal+"/"+task) }

// Action returns the id of the proposal that a call of a run makes.
func Action(run, call string) string { return ProposalPrefix + Digest(run+"/"+call) }

// Question returns the id of a task's question about a subject, which is asked only once.
func Question(task, subject string) string { return QuestionPrefix + Digest(task+"/"+subject) }

// Digest returns a short hash of any text, fit for a subject or a file name.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10])[:length])
}

// Whole reports whether id is a complete id with the given prefix.
func Whole(id, prefix string) bool {
	token, ok := strings.CutPrefix(id, prefix)
	return ok && len(token) == length && strings.Trim(token, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}
