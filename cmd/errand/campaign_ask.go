package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand/cmd/errand/internal/answers"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/schema"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) campaignAskCommand() *cobra.Command {
	f := new(roundFlags)
	var asCSV bool
	command := &cobra.Command{
		Use:   "ask NAME PROMPT",
		Short: "Ask one read-only question of every repository, and print the answers as a table",
		Long: "Ask one read-only question of every repository, and print the answers as a table, with a column for each property of --output-schema.\n" +
			"The same question again costs nothing where it has been answered. If NAME is a campaign that changes repositories, its list is asked, as NAME-ask.",
		Example:           `  errand campaign ask logging --org github/acme --csv "Which logging library does it use?"`,
		Args:              takes(cobra.ExactArgs(2)),
		ValidArgsFunction: a.completeCampaigns,
		RunE: func(command *cobra.Command, args []string) error {
			ended, err := a.ask(command.Context(), command.Flags(), f, args)
			if err != nil {
				return err
			}
			if table := answers.Table(ended); asCSV {
				err = answers.WriteCSV(os.Stdout, table)
			} else {
				err = present(a, ended, func(*pb.Campaign) { a.print.Answers(ended, table) })
			}
			return cmp.Or(err, error(codeOfRound(ended)))
		},
	}
	a.roundFlags(command, f)
	a.schemaFlag(command.Flags())
	command.Flags().BoolVar(&f.redo, "redo", false, "ask again where there is an answer")
	command.Flags().BoolVar(&asCSV, "csv", false, "print the table as CSV")
	return command
}

func (a *app) ask(ctx context.Context, flags *pflag.FlagSet, f *roundFlags, args []string) (*pb.Campaign, error) {
	request, err := a.readRound(flags, f, args)
	if err != nil {
		return nil, err
	}
	request.Task.ReadOnly, a.logsProgress = true, true
	if request.Task.OutputSchema, err = schema.Load(a.schemaFile); err != nil {
		return nil, usagef("--output-schema %w", err)
	}
	if err := a.connect(ctx, bus.Options{Private: a.local()}); err != nil {
		return nil, err
	}
	earlier, err := a.client.Campaign(ctx, request.GetName())
	if len(request.GetRepositories()) == 0 && request.GetOrganisation() == nil {
		for _, repo := range earlier.GetRepos() {
			request.Repositories = append(request.Repositories, repo.GetUrl())
		}
	}
	if err == nil && !earlier.GetRequest().GetTask().GetReadOnly() {
		request.Name += "-ask"
		earlier, err = a.client.Campaign(ctx, request.GetName())
	}
	if err != nil && !errors.Is(err, client.ErrNotFound) {
		return nil, err
	}
	request.Redo = request.GetRedo() || earlier != nil && !sameWork(request, earlier.GetRequest())
	if ctx, err = a.startRound(ctx, request, a.local()); err != nil {
		return nil, err
	}
	return a.watchRound(ctx, request.GetName(), a.local())
}
