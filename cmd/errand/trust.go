package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/toolhost"
)

func (a *app) trustCommand() *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use:   "trust",
		Short: "Show the workspace's own allow-list, checks, MCP servers and replacements for built-in agents, and trust them, so that they take effect",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			workspace, err := a.resolveWorkspace(dir)
			if err != nil {
				return err
			}
			allowed := config.AllowedPaths(workspace.dir, a.stateDir)
			if paths, _ := allowed.Load(); len(paths) > 0 {
				a.print.Note(fmt.Sprintf("You chose \"always allow\" for %s. They are listed in %s", text.Count(len(paths), "path"), allowed))
			}
			files, err := a.trustable(workspace.dir)
			for _, file := range files {
				described := describePolicy(file.Policy)
				if file.Servers != nil {
					described = describeServers(file)
				}
				err = errors.Join(err, a.trust(file, described))
			}
			if err != nil {
				return err
			}
			agents, err := a.trustAgents(command.Context(), workspace)
			if len(files)+agents == 0 && err == nil {
				a.print.Note(workspace.dir + " has no .errand/config.toml, no file of MCP servers and no agent that replaces a built-in one, so there is nothing to trust.")
			}
			return err
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "the folder that a toolhost on this machine serves (default: the workspace)")
	return command
}

// trustable returns the workspace's files that can be read, and what is wrong with the others.
func (a *app) trustable(dir string) (files []*config.WorkspaceFile, problems error) {
	add := func(file *config.WorkspaceFile, err error) {
		problems = errors.Join(problems, err)
		if file != nil {
			files = append(files, file)
		}
	}
	add(config.LoadWorkspace(dir, a.stateDir))
	for _, name := range config.ServerFiles {
		add(config.LoadServerFile(dir, name, a.stateDir))
	}
	return files, usage(problems)
}

// trustAgents trusts the agent files that replace built-in agents, and returns how many there are.
func (a *app) trustAgents(ctx context.Context, workspace workspaceRef) (count int, err error) {
	if a.config, err = a.loadConfig(); err != nil {
		return 0, err
	}
	texts, err := toolhost.ReplacingAgents(ctx, *a.toolhostOf(workspace))
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		file, failure := config.AgentFile(workspace.dir, name, texts[name], a.stateDir)
		if failure == nil {
			indented := strings.ReplaceAll(strings.TrimSpace(texts[name]), "\n", "\n  ")
			failure = a.trust(file, fmt.Sprintf("agent %q, which replaces a built-in one:\n  %s\n", name, indented))
		}
		err = errors.Join(err, failure)
	}
	return len(texts), err
}

func (a *app) trust(file *config.WorkspaceFile, described string) error {
	if a.json { // standard output is then for JSON alone
		a.print.Note(described)
	} else {
		fmt.Print(text.Visible(described))
	}
	if err := file.Trust(a.stateDir); err != nil {
		return err
	}
	a.print.Note("Trusted " + file.Path + " as it is now. If it changes, it needs trusting again.")
	return nil
}

func describeServers(file *config.WorkspaceFile) string {
	var described strings.Builder
	for _, name := range slices.Sorted(maps.Keys(file.Servers)) {
		if server := file.Servers[name]; server.URL != "" {
			fmt.Fprintf(&described, "server %q: %q\n  headers: %q\n", name, server.URL, server.Headers)
			if server.ClientID != "" { // like a header, it can send a variable's value away
				fmt.Fprintf(&described, "  OAuth client: %q, with the secret %q\n", server.ClientID, server.ClientSecret)
			}
		} else {
			fmt.Fprintf(&described, "server %q, which runs with your rights: %q\n  environment: %q\n", name, server.Command, server.Env)
		}
	}
	if len(file.Programs) > 0 {
		fmt.Fprintf(&described, "they run these files, and a change to one needs trusting again: %q\n", file.Programs)
	}
	for _, problem := range file.Problems {
		described.WriteString(problem + "\n")
	}
	return described.String()
}

// describePolicy quotes every value, so that none can pass for another line.
func describePolicy(policy config.Policy) string {
	var described strings.Builder
	fmt.Fprintf(&described, "allow: %q\ndeny: %q\n", policy.Allow, policy.Deny)
	for _, name := range slices.Sorted(maps.Keys(policy.Checks)) {
		check := policy.Checks[name]
		fmt.Fprintf(&described, "check %q: %q\n  required: %t\n", name, check.Command, check.Required)
		if len(check.Setup) > 0 {
			fmt.Fprintf(&described, "  setup: %q\n", check.Setup)
		}
		if len(check.Caches) > 0 {
			fmt.Fprintf(&described, "  may read: %q\n", check.Caches)
		}
		if len(check.Env) > 0 {
			fmt.Fprintf(&described, "  environment: %q\n", check.Env)
		}
	}
	return described.String()
}
