package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/cluster"
	"github.com/errand/errand/internal/config"
)

func (a *app) clusterCommand() *cobra.Command {
	group := &cobra.Command{
		Use:   "cluster",
		Short: "Write the files of a team's cluster, and add or remove its people",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	group.AddCommand(a.clusterInitCommand(), a.addUserCommand(), &cobra.Command{
		Use:   "remove-user DIR NAME",
		Short: "Take a person's login away",
		Args:  takes(cobra.ExactArgs(2)),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := cluster.RemoveUser(config.ExpandHome(args[0]), args[1]); err != nil {
				return usage(err)
			}
			a.print.Note(args[1] + " keeps their access until the reload. " + reloadAdvice(args[0]))
			return nil
		},
	})
	return group
}

func (a *app) clusterInitCommand() *cobra.Command {
	options := cluster.Options{Retention: 90 * 24 * time.Hour}
	command := &cobra.Command{
		Use:   "init DIR --host HOST:PORT",
		Short: "Write a NATS configuration with TLS and an encrypted store, and a file for each role",
		Args:  takes(cobra.ExactArgs(1)),
		RunE: func(_ *cobra.Command, args []string) error {
			listen, err := cluster.Init(config.ExpandHome(args[0]), options)
			if err != nil {
				return usage(err)
			}
			kept := "for ever"
			if options.Retention > 0 {
				kept = fmt.Sprintf("for %g days", options.Retention.Hours()/24)
			}
			a.print.Note(fmt.Sprintf("The cluster listens on %s, with TLS. Finished work is kept %s. Nobody can approve their own change. Next:\n"+
				"  errand cluster add-user %[3]s NAME [--approver]\n  nats-server -c %[3]s/nats.conf\n  errand serve --config %[3]s/toolhost.toml --uploads", listen, kept, args[0]))
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Host, "host", "", "the `HOST:PORT` that clients connect to")
	flags.StringVar(&options.Listen, "listen", "", "the server's `address` (default: --host if that is an IP address, else all)")
	flags.StringSliceVar(&options.Servers, "servers", nil, "the host `names` of three servers in containers, for Compose or Kubernetes")
	flags.Var(age{&options.Retention}, "retention", "erase finished work after this long; 0 keeps it")
	flags.Lookup("retention").DefValue = "90d"
	return command
}

func (a *app) addUserCommand() *cobra.Command {
	var approver bool
	command := &cobra.Command{
		Use:   "add-user DIR NAME",
		Short: "Write NAME.toml, which is all that a person needs to connect",
		Args:  takes(cobra.ExactArgs(2)),
		RunE: func(_ *cobra.Command, args []string) error {
			file, err := cluster.AddUser(config.ExpandHome(args[0]), args[1], approver)
			if err != nil {
				return usage(err)
			}
			a.print.Note(fmt.Sprintf("Give %s to %s alone. Its password also signs them in to the page.\n%s", file, args[1], reloadAdvice(args[0])))
			return nil
		},
	}
	command.Flags().BoolVar(&approver, "approver", false, "they may approve other people's changes")
	return command
}

func reloadAdvice(dir string) string {
	return "If the server is running, reload it, and copy toolhost.toml to any toolhost elsewhere:\n  nats-server --signal reload=" + filepath.Join(dir, cluster.PidFile)
}
