package main

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/charmbracelet/x/term"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand/cmd/errand/internal/ui/tui"
	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost"
)

// maxCompletedFiles limits the file names that @ completes.
const maxCompletedFiles = 100_000

func (a *app) chatCommand() *cobra.Command {
	var carryOn bool
	command := &cobra.Command{
		Use:   "chat",
		Short: "Talk with the agents in the terminal; plain 'errand' does the same",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return a.chat(command, carryOn) },
	}
	command.Flags().BoolVarP(&carryOn, "continue", "c", false, "carry on this workspace's last conversation")
	a.taskFlags(command.Flags())
	a.slotsFlag(command.Flags())
	a.uploadFlag(command.Flags())
	return command
}

// chatByDefault gives the bare command the flags of chat, and lists none of them in its help.
func (a *app) chatByDefault(root, chat *cobra.Command) {
	chat.Flags().VisitAll(func(flag *pflag.Flag) {
		hidden := *flag
		hidden.Hidden = flag.Shorthand == ""
		root.Flags().AddFlag(&hidden)
	})
	root.RunE = func(command *cobra.Command, args []string) error {
		if !a.canChat() && !command.Flags().Changed("continue") {
			return command.Help()
		}
		return chat.RunE(command, args)
	}
}

func (a *app) canChat() bool { return a.attended() && term.IsTerminal(os.Stdout.Fd()) }

// logChannel forwards log lines to the conversation, which owns the terminal.
type logChannel chan string

func (n logChannel) Write(line []byte) (int, error) {
	select {
	case n <- string(line):
	default: // a log must not wait for the screen
	}
	return len(line), nil
}

func (a *app) chat(command *cobra.Command, carryOn bool) (err error) {
	if !a.canChat() {
		return usagef("a conversation needs a terminal. In a script, use 'errand run PROMPT', and --continue last to follow up")
	}
	ctx, logged := command.Context(), make(logChannel, 16)
	a.logTo = logged
	if a.local() {
		if err := a.setUpModel(ctx); err != nil {
			return err
		}
	}
	ctx, template, err := a.connectAndStartRoles(ctx, a.slots+1, false)
	if err != nil {
		return err
	}
	here, _ := a.localWorkspace() // prepare has checked it
	options := tui.Options{
		Client: a.client, Template: template, ModelChosen: command.Flags().Changed("model"), Notes: logged,
		Files: func(ctx context.Context) ([]string, error) {
			return toolhost.ListFiles(ctx, *a.toolhostOf(here), maxCompletedFiles)
		},
		Attach: func(name string) (*pb.Attachment, error) {
			attachment, err := attachFrom(here.dir, name)
			if err != nil {
				return nil, err
			}
			return attachment, a.maskAttachments(ctx, here.dir, attachment)
		},
	}
	if a.local() {
		options.Models, options.CheckModel = a.models.Names, a.checkModel
	} else if a.config, err = a.loadConfig(); err != nil {
		return err
	} else { // only the cluster's own processes know its models
		options.Models = func(context.Context, string) ([]string, error) {
			return slices.Sorted(maps.Keys(a.config.file().Models)), nil
		}
		options.CheckModel = func(string) error { return nil }
	}
	if carryOn {
		if options.Continue, err = a.lastTask(ctx, template.GetWorkspace(), true); err != nil {
			return err
		}
	}
	latest, err := tui.Converse(ctx, options, os.Stdin, os.Stdout)
	if latest != nil && (err == nil || errors.Is(err, context.Canceled)) {
		if latest.GetStatus() != pb.Status_STATUS_FINISHED && !a.local() {
			a.print.Note("The turn goes on without you.")
		}
		a.print.Note("To carry on: errand -c")
	}
	return err
}

func (a *app) checkModel(name string) error {
	if err := a.models.Check(name); err != nil || a.maxCost == 0 {
		return err
	}
	return a.models.CheckPrice(name)
}

// attachFrom reads a file as an attachment. A relative name is resolved against dir.
func attachFrom(dir, name string) (*pb.Attachment, error) {
	path := config.ExpandHome(name)
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, name)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // to open a pipe would freeze the conversation
		return nil, fs.ErrNotExist
	}
	attachment, err := readAttachment(path)
	if err == nil {
		attachment.Name = name
	}
	return attachment, err
}
