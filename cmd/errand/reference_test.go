package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var rewriteReference = flag.Bool("update-reference", false, "rewrite docs/reference.md")

func TestTheReferenceMatchesTheCommands(t *testing.T) {
	var page strings.Builder
	page.WriteString("# Command reference\n\nThis page is generated: `go test ./cmd/errand -run Reference -update-reference`. A flag that several commands share is described at the first.\n")
	described := map[string]bool{}
	var describe func(*cobra.Command)
	describe = func(command *cobra.Command) {
		fmt.Fprintf(&page, "\n## %s\n\n%s.\n", strings.TrimSuffix(command.UseLine(), " [flags]"), command.Short)
		own, shared := pflag.NewFlagSet("", pflag.ContinueOnError), ""
		command.LocalFlags().VisitAll(func(each *pflag.Flag) {
			if key := each.Name + each.Usage; described[key] && !each.Hidden {
				shared += " `--" + each.Name + "`"
			} else if !each.Hidden {
				described[key] = true
				own.AddFlag(each)
			}
		})
		if own.HasFlags() {
			fmt.Fprintf(&page, "\n```\n%s```\n", own.FlagUsages())
		}
		if shared != "" {
			fmt.Fprintf(&page, "\nAs above:%s\n", shared)
		}
		for _, below := range command.Commands() {
			if !below.Hidden {
				describe(below)
			}
		}
	}
	describe(new(app).root())
	const file = "../../docs/reference.md"
	if *rewriteReference {
		if err := os.WriteFile(file, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile(file); err != nil || string(stored) != page.String() {
		t.Errorf("the reference is out of date: run this test with -update-reference (%v)", err)
	}
}
