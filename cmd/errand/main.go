// Command errand sends coding sub-agents out over NATS and brings back their
// findings and their proposed changes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/errand/errand/cmd/errand/internal/ui/term"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/version"
)

func main() {
	tuneGC()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(int(execute(ctx)))
}

func execute(ctx context.Context) exitCode {
	a := &app{print: term.New(os.Stdout, os.Stderr, os.Getenv), storeWarnings: rate.Sometimes{Interval: 30 * time.Second}}
	ctx, a.abort = context.WithCancelCause(ctx)
	err := a.root().ExecuteContext(ctx)
	if failure, failed := errors.AsType[storeFailure](context.Cause(ctx)); failed && err != nil {
		err = failure
	}
	a.close()
	if code, silent := errors.AsType[exitCode](err); silent {
		return code
	}
	if err == nil {
		return exitOK
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if errors.Is(err, client.ErrNotFound) && a.local() {
		err = fmt.Errorf("%w. Only this machine's store was searched: for a cluster, pass --config or --server", err)
	}
	a.print.Error(err)
	if !a.parsed {
		return exitUsage
	}
	return codeOf(err)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "errand",
		Short: "Coding sub-agents that finish, show what they did, and survive a crash",
		Example: `  errand
  errand demo
  errand run "How do auth, billing and notifications interact?"
  errand run --agent build --allow 'docs/**' "Fix the broken links in docs/"`,
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.readSettings,
	}
	a.commonFlags(root.PersistentFlags())
	chat := a.chatCommand()
	a.chatByDefault(root, chat)
	root.SetFlagErrorFunc(explainFlag)
	cobra.EnableCommandSorting = false
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Tasks:", []*cobra.Command{chat, a.runCommand(), a.batchCommand(), a.campaignCommand(), a.psCommand(), a.showCommand(), a.outputCommand(), a.watchCommand(), a.sendCommand(), a.questionsCommand(), a.answerCommand(), a.forwardCommand(), a.stopCommand(), a.resumeCommand()}},
		{"Proposals:", []*cobra.Command{a.proposalsCommand(), a.diffCommand(), a.approveCommand(), a.rejectCommand(), a.undoCommand(), a.rewindCommand()}},
		{"Set-up and upkeep:", []*cobra.Command{a.demoCommand(), a.doctorCommand(), a.agentsCommand(), a.contextCommand(), a.trustCommand(), a.loginCommand(), a.statusCommand(), a.statsCommand(), a.eventsCommand(), a.pruneCommand(), a.repairCommand()}},
		{"Servers:", []*cobra.Command{a.clusterCommand(), a.serveCommand(), a.webCommand(), a.mcpCommand(), a.acpCommand(), a.coordinatorCommand(), a.workerCommand(), a.toolhostCommand(), a.brokerCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	return root
}
