package main

import (
	"fmt"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/ui/acp"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost"
)

func (a *app) acpCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "acp",
		Short: "Be an editor's agent, over the Agent Client Protocol on standard input and output",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var opening sync.Mutex
			acp.Serve(command.Context(), func(dir string, servers map[string]config.Server) (*client.Client, *pb.Task, error) {
				opening.Lock()
				defer opening.Unlock()
				own, err := a.forFolder(dir, servers)
				if err != nil {
					return nil, nil, err
				}
				_, template, err := own.connectAndStartRoles(command.Context(), own.slots+1, false)
				if err == nil && own.local() {
					err = own.models.Check("")
				}
				return own.client, template, err
			}, os.Stdin, os.Stdout)
			return nil
		},
	}
	a.taskFlags(command.Flags())
	a.slotsFlag(command.Flags())
	return command
}

// forFolder returns an app of its own for one of an editor's sessions. The user's MCP servers win over the editor's.
func (a *app) forFolder(dir string, servers map[string]config.Server) (own *app, err error) {
	own = &app{settings: a.settings, print: a.print, patient: true, abort: a.abort}
	a.closers = append(a.closers, own.close)
	if own.local() {
		own.workspace = dir
	}
	own.config, err = own.loadConfig()
	if err == nil && len(servers) > 0 {
		file := *own.config.file()
		for name, users := range file.MCP {
			if editors, given := servers[name]; given && !users.Defined() {
				users = editors.With(users)
			}
			servers[name] = users
		}
		file.MCP = servers
		own.config.Source = config.Fixed(&file)
	}
	return own, err
}

func (a *app) loginCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "login SERVER",
		Short: "Sign in to an MCP server with OAuth",
		Args:  takes(cobra.ExactArgs(1)),
		RunE: func(command *cobra.Command, args []string) error {
			here, err := a.localWorkspace()
			if err == nil {
				a.config, err = a.loadConfig()
			}
			if err == nil {
				err = toolhost.SignIn(command.Context(), *a.toolhostOf(here), args[0], func(address string) {
					a.print.Note("Open this address in a browser on this machine:")
					fmt.Println(text.Visible(address))
				})
			}
			if err == nil {
				a.print.Note("Signed in to " + args[0] + ".")
			}
			return err
		},
	}
}
