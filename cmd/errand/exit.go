package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/taskstate"
	pb "github.com/errand/errand/proto/errand/v1"
)

// exitCode, returned as an error, ends a command that has already said all there is to say.
type exitCode int

// Where several apply, the lowest that is not zero wins.
const (
	exitOK exitCode = iota
	exitFailed
	exitUsage
	exitUndelivered
	exitAwaiting
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

func (c exitCode) and(other exitCode) exitCode {
	if c == exitOK || other == exitOK {
		return max(c, other)
	}
	return min(c, other)
}

// usageError is wrong usage or configuration: nothing was started.
type usageError struct{ error }

func usage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

func usagef(format string, args ...any) error { return usage(fmt.Errorf(format, args...)) }

func codeOf(err error) exitCode {
	if _, wrong := errors.AsType[usageError](err); wrong || errors.Is(err, client.ErrInvalid) {
		return exitUsage
	}
	return exitFailed
}

func codeOfTask(task *pb.Report) exitCode {
	switch {
	case task.GetOutcome() == pb.Outcome_OUTCOME_FAILED:
		return exitFailed
	case task.GetOutcome() != pb.Outcome_OUTCOME_DELIVERED:
		return exitUndelivered
	case slices.ContainsFunc(task.GetProposals(), taskstate.Undecided):
		return exitAwaiting
	}
	return exitOK
}
