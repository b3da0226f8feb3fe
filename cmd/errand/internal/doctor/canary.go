// Package doctor is the canary: a task so small that any working model can do
// it, and that no broken tool loop can.
package doctor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/report"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// The canary's task.
const (
	Agent  = "build"
	Prompt = "Read " + firstFile + ". It names a second file: read that too. " +
		"Then use edit_file to change the word draft in the second file to final, and answer Done."
	firstFile = "a.txt"
)

const modelAdvice = "; use a model trained for tool calls, and see docs/models.md for the server's set-up"

// Limits keep a canary that goes wrong cheap.
func Limits() *pb.Limits {
	return &pb.Limits{Steps: 12, Tokens: 100_000, Time: durationpb.New(5 * time.Minute)}
}

// Canary is a scratch workspace whose second file has a name that only the first one tells.
type Canary struct {
	Dir    string
	second string
}

// NewCanary makes the workspace.
func NewCanary() (*Canary, error) {
	dir, err := os.MkdirTemp("", "errand-doctor-")
	if err != nil {
		return nil, err
	}
	c := &Canary{dir, "note-" + ids.Random()[:6] + ".txt"}
	return c, errors.Join(
		os.WriteFile(filepath.Join(dir, firstFile), []byte("The second file is "+c.second+"\n"), 0o600),
		os.WriteFile(filepath.Join(dir, c.second), []byte("status: draft\n"), 0o600),
	)
}

// Remove deletes the workspace.
func (c *Canary) Remove() { _ = os.RemoveAll(c.Dir) } // it is in the temporary folder

// Judge says what the run did, or how far it got and what to do.
func (c *Canary) Judge(task *pb.Report) (string, error) {
	if task.GetError() != "" || len(task.GetRuns()) == 0 {
		return "", fmt.Errorf("it ended %s: %s", report.Outcome(task.GetOutcome()), task.GetError())
	}
	run := task.GetRuns()[0]
	var failure string
	switch {
	case run.GetToolCalls() == 0:
		failure = "the model called no tool"
	case !slices.Contains(run.GetReadPaths(), firstFile):
		failure = "the model called tools, but never read the file that it was told to"
	case !slices.Contains(run.GetReadPaths(), c.second):
		failure = "the model read the first file and did not go on to the second"
	case !slices.ContainsFunc(task.GetProposals(), func(proposal *pb.Proposal) bool { return proposal.GetPath() == c.second }):
		failure = "the model read both files but made no edit"
	case run.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED:
		failure = "the model made the edit but never answered"
	default:
		return fmt.Sprintf("%s read two files in turn and proposed one edit, in %s and %s", run.GetModel(),
			text.Count(run.GetSteps(), "step"), text.Count(run.GetInputTokens()+run.GetOutputTokens(), "token")), nil
	}
	return "", fmt.Errorf("%s (%s)%s", failure, report.Ending(run), modelAdvice)
}
