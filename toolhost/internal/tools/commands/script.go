package commands

import (
	"context"
	"errors"
	"time"

	"github.com/errand/errand/internal/agent/loop"
	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/sandbox"
	"github.com/errand/errand/toolhost/internal/tools"
)

const scriptTimeout = 30 * time.Minute

// Script runs a person's command line as an agent's would be run. Nobody reads its output, so it has failed too if a change was not kept.
func (r *Runner) Script(ctx context.Context, call *tools.Call, line string) (*pb.Scripted, error) {
	session := r.Sandbox().Session("")
	defer session.Close()
	outcome, err := r.command(ctx, call, session, sandbox.Command{Line: line, Dir: ".", Timeout: scriptTimeout})
	if errors.Is(err, errCommandStopped) {
		return nil, errors.New("the script was stopped")
	} else if err != nil {
		return nil, err
	}
	result, err := outcome.result(ctx, call)
	scripted := &pb.Scripted{Draft: loop.Drafted(result)}
	switch {
	case !outcome.Passed():
		scripted.Failure = "The script failed:\n" + text.Clip(outcome.Summary(), tool.MaxBytes)
	case len(outcome.Dropped) > 0:
		scripted.Failure = "Not all of the script's changes could be kept:\n" + describeDropped(outcome.Dropped)
	case outcome.Git[".git"].GetUnfinished() != "":
		scripted.Draft, scripted.Failure = nil, "The script left a git "+outcome.Git[".git"].GetUnfinished()+" in progress, so none of its changes were kept."
	case outcome.Discarded:
		scripted.Failure = "None of the script's changes could be kept:\n" + text.Clip(outcome.Summary(), tool.MaxBytes)
	}
	return scripted, err
}
