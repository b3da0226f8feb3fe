package taskstate

import (
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
)

// Command is a command line that an agent or a script ran. It is recorded with the same event as a check, since both are shown and stopped alike.
type Command struct{ *pb.Check }

// AsCommand returns the command that an execution records, unless it is a named check.
func AsCommand(execution *pb.Check) (Command, bool) {
	return Command{execution}, execution.GetCommand() != ""
}

// Line returns the command line.
func (c Command) Line() string { return c.GetCommand() }

// Failed reports whether an execution that has ended did not pass.
func Failed(execution *pb.Check) bool {
	return execution.GetState() != pb.CheckState_CHECK_STATE_PASSED
}

// Executions returns every check and command, in the order started. One that a toolhost left unfinished when it died shows as stopped.
func (f *Fold) Executions() []*pb.Check {
	executions := slices.Clone(f.checks.values)
	repeated := map[[2]string]bool{}
	for i, execution := range slices.Backward(executions) {
		if execution.GetBackground() { // it outlives its call and its task, so only its toolhost can say
			continue
		}
		key := [2]string{execution.GetRun(), execution.GetName()}
		outlived := f.Closed != nil && execution.GetStartedAt().AsTime().Before(f.Closed.GetEndedAt().AsTime())
		if execution.GetState() == pb.CheckState_CHECK_STATE_RUNNING && (repeated[key] || outlived) {
			executions[i] = proto.CloneOf(execution)
			executions[i].State = pb.CheckState_CHECK_STATE_STOPPED
		}
		repeated[key] = true
	}
	return executions
}

// Commands returns those that a run has started, in order.
func (f *Fold) Commands(run string) (commands []Command) {
	for _, execution := range f.Executions() {
		if command, ok := AsCommand(execution); ok && command.GetRun() == run {
			commands = append(commands, command)
		}
	}
	return commands
}

// BeforeChange names a check that is run on a checkout without the task's changes, to compare with. It says nothing of those.
const BeforeChange = "before the change"
