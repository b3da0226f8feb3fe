package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

func (a *app) forwardCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "forward TASK PORT",
		Short:             "Print a loopback address that leads to a background command's port, and keep it open",
		Args:              takes(cobra.ExactArgs(2)),
		ValidArgsFunction: a.completeTasks,
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			port, err := strconv.ParseUint(args[1], 10, 16)
			if err != nil || port == 0 {
				return usagef("%q is no port: give a number from 1 to 65535", args[1])
			}
			address, err := a.client.Forward(ctx, args[0], int(port))
			if err != nil {
				return err
			}
			fmt.Println("http://" + address)
			a.print.Note("It serves the draft. Press Ctrl-C to close it.")
			<-ctx.Done()
			return nil
		}),
	}
}
