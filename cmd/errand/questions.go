package main

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) questionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "questions",
		Short: "List what this workspace's tasks are waiting to hear from a person",
		Long:  "List what this workspace's tasks are waiting to hear from a person.\n" + onCluster,
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, _ []string) error {
			workspace, err := a.listed()
			if err != nil {
				return err
			}
			questions, err := a.client.Questions(ctx, workspace)
			if err != nil {
				return err
			}
			return present(a, questions, a.print.Questions)
		}),
	}
}

func (a *app) answerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "answer ID TEXT",
		Short: "Answer a question; for access, with yes (this conversation), always (this workspace) or no",
		Args:  takes(cobra.ExactArgs(2)),
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			answer, err := a.readPrompt(args[1])
			if err == nil {
				a.onlyDeciding = true
				err = a.hostGateOf(ctx, args[:1])
			}
			if err == nil {
				err = a.client.Answer(ctx, args[0], answer)
			}
			if err == nil {
				a.print.Note("Answered.")
			}
			return err
		}),
	}
}
