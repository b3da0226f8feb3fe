package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/doctor"
	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/model"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost"
)

func (a *app) doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the set-up, then send a small task through the real system and the model",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			diagnosis, code := new(pb.Diagnosis), exitOK
			for _, part := range []struct {
				name  string
				check func(context.Context) (string, error)
			}{
				{"configuration", a.checkConfiguration}, {"broker", a.checkBroker}, {"roles", a.checkRoles}, {"shell", a.checkShell},
				{"endpoint", a.checkEndpoint}, {"canary", a.checkCanary},
			} {
				detail, err := part.check(command.Context())
				if lack, ok := errors.AsType[missingPart](err); ok {
					diagnosis.Findings = append(diagnosis.Findings, &pb.Finding{Part: part.name, Ok: true, Warning: true, Detail: lack.Error()})
					continue
				}
				if skipped, ok := errors.AsType[notRun](err); ok {
					diagnosis.Findings = append(diagnosis.Findings, &pb.Finding{Part: part.name, Skipped: true, Detail: "not run: " + skipped.Error()})
					continue
				}
				if err != nil {
					detail, code = err.Error(), codeOf(err)
				}
				diagnosis.Findings = append(diagnosis.Findings, &pb.Finding{Part: part.name, Ok: err == nil, Detail: detail})
				if err != nil {
					break // each part needs those before it
				}
			}
			if err := present(a, diagnosis, a.print.Diagnosis); err != nil {
				return err
			}
			return code
		},
	}
	a.hostFlags(command.Flags())
	a.poolFlag(command.Flags())
	return command
}

func (a *app) checkConfiguration(context.Context) (string, error) {
	workspace, err := a.resolveWorkspace("")
	if err == nil {
		err = a.configure(1)
	}
	if err == nil && a.local() {
		_, err = config.LoadWorkspace(workspace.dir, a.stateDir)
		if err == nil {
			err = a.models.Check("")
		}
	}
	if _, missing := os.Stat(a.config.path); missing != nil {
		return "no file, so flags and variables alone apply", usage(err)
	}
	return a.config.path, usage(err)
}

func (a *app) checkBroker(ctx context.Context) (string, error) {
	err := a.connect(ctx, bus.Options{Private: a.local()})
	if a.local() {
		return "the local one, in " + a.stateDir, err
	}
	return "connected, and the store is open", err
}

func (a *app) checkRoles(ctx context.Context) (string, error) {
	if a.local() {
		return "each command runs its own", nil
	}
	var missing error
	need := func(present bool, err error, what string) {
		missing = errors.Join(missing, err)
		if !present && err == nil {
			missing = errors.Join(missing, errors.New(what))
		}
	}
	present, err := a.bus.HasConsumer(ctx, a.bus.Tasks())
	need(present, err, "no coordinator answers: start 'errand coordinator'")
	present, err = a.bus.HasConsumer(ctx, a.bus.Pool(a.pool))
	need(present, err, fmt.Sprintf("no worker is in pool %s: start 'errand worker --pool %[1]s'", a.pool))
	if a.workspace == "" {
		return "a coordinator and a worker answer; give --workspace to look for its toolhost too", missing
	}
	present, err = a.bus.Served(ctx, a.workspace)
	need(present, err, fmt.Sprintf("no toolhost serves workspace %s: start 'errand toolhost --workspace %[1]s --dir DIR'", a.workspace))
	return "a coordinator, a worker and the workspace's toolhost answer", missing
}

// notRun is a check that has neither passed nor failed.
type notRun struct{ error }

// missingPart is a finding that errand works without.
type missingPart struct{ error }

func (a *app) checkShell(ctx context.Context) (string, error) {
	dir := a.workspace
	if !a.local() {
		dir = "."
	}
	workspace, err := a.resolveWorkspace(dir)
	if err != nil {
		return "", missingPart{err}
	}
	detail, err := toolhost.TrySandbox(ctx, *a.toolhostOf(workspace))
	switch {
	case err != nil && !a.local():
		return "", missingPart{fmt.Errorf("for a toolhost on this machine: %w", err)}
	case err != nil:
		return "", missingPart{err}
	}
	return detail, nil
}

func (a *app) checkEndpoint(ctx context.Context) (string, error) {
	if !a.local() {
		return "", notRun{errors.New("the workers hold it, so only the canary can try it")}
	}
	detail, err := a.models.Probe(ctx, "")
	if errors.Is(err, model.ErrNotListed) {
		return detail + "; " + err.Error(), nil // some servers serve it all the same
	}
	return detail, err
}

func (a *app) checkCanary(ctx context.Context) (string, error) {
	if a.bus.Guest() {
		return "", notRun{errors.New("it serves a scratch workspace, which this NATS user may not do; run doctor with a toolhost's credentials")}
	}
	canary, err := doctor.NewCanary()
	if err != nil {
		return "", err
	}
	defer canary.Remove()
	scratch := workspaceRef{"doctor-" + ids.Random(), canary.Dir}
	roles := system.Roles{Toolhost: a.toolhostOf(scratch)}
	if a.local() {
		roles = a.allRoles(scratch)
	}
	roles.Toolhost.Home = ""
	roles.Toolhost.User, roles.Toolhost.UserDir = config.Fixed(&config.File{Shell: config.Shell{Enabled: new(false)}}), "" // the built-in agent, with file tools alone
	if ctx, err = a.host(ctx, roles); err != nil {
		return "", err
	}
	task := a.newTask(scratch)
	task.Limits = doctor.Limits()
	task.Agent, task.Prompt = doctor.Agent, doctor.Prompt
	id, err := a.client.Submit(ctx, task)
	if err != nil {
		return "", err
	}
	ended, err := a.client.Watch(ctx, id, a.print.Progress)
	if err != nil {
		return "", err
	}
	detail, verdict := canary.Judge(ended)
	return detail, errors.Join(verdict, a.bus.Erase(ctx, id)) // it would count in stats, and its proposal would wait for ever
}
