package report

import (
	"fmt"
	"slices"

	"github.com/errand/errand/internal/taskstate"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
)

// explain words a verdict's shortfall. It is empty if there is none.
func explain(f *taskstate.Fold, verdict taskstate.Verdict) string {
	switch verdict.Shortfall {
	case pb.Shortfall_SHORTFALL_NO_CHANGE:
		return "it was to change something, and no change was accepted or is waiting"
	case pb.Shortfall_SHORTFALL_NO_EVIDENCE:
		return "no tool call of the lead's succeeded"
	case pb.Shortfall_SHORTFALL_NO_RESULTS:
		return "no sub-agent brought a result, and the lead looked at nothing itself"
	case pb.Shortfall_SHORTFALL_PART_UNDONE:
		run := f.SubAgent(verdict.Subject)
		return fmt.Sprintf("the part %q ended %s, and nobody took it up", run.Started.GetDescription(), Outcome(run.Outcome()))
	case pb.Shortfall_SHORTFALL_CHECK:
		return "the required check " + verdict.Subject + " did not pass"
	case pb.Shortfall_SHORTFALL_ACTION_FAILED:
		return "the action " + verdict.Subject + " failed"
	}
	return ""
}

func executionOf(check *pb.Check) *pb.Execution {
	execution := &pb.Execution{Id: check.GetId(), Command: check.GetCommand(), ExitCode: check.ExitCode}
	if check.GetCommand() == "" {
		execution.Check, execution.Command = check.GetName(), check.GetCheckCommand()
	}
	return execution
}

// NotRun is said of changes on which no command or check has run.
const NotRun = "not run since the last edit"

// Tested says what ran after a task's last edit, and whether that ended well. It is empty if the task changed no file.
func Tested(task *pb.Report) (summary string, passed bool) {
	last := task.GetRanAfterLastEdit()
	switch {
	case !slices.ContainsFunc(task.GetProposals(), taskstate.ChangesFile):
		return "", false
	case last == nil:
		return NotRun, false
	}
	what := "`" + text.Brief(last.GetCommand(), 80) + "`"
	if last.GetCheck() != "" {
		what = "check " + last.GetCheck()
	}
	if last.ExitCode == nil {
		return what + " has no exit status, after the last edit", false
	}
	return fmt.Sprintf("%s exited %d after the last edit", what, last.GetExitCode()), last.GetExitCode() == 0
}
