package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand/internal/text"
)

// takes is the check of a command with that many arguments. cobra's own only counts them.
func takes(count cobra.PositionalArgs) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if count(command, args) != nil {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		return nil
	}
}

// explainFlag says what to type instead of a wrong flag or value.
func explainFlag(command *cobra.Command, err error) error {
	if unknown, is := errors.AsType[*pflag.NotExistError](err); is {
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if nearest := text.Nearest(unknown.GetSpecifiedName(), names); nearest != "" {
			return fmt.Errorf("%w; did you mean --%s?", err, nearest)
		}
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	}
	if invalid, is := errors.AsType[*pflag.InvalidValueError](err); is {
		return fmt.Errorf("--%s takes %s, not %q", invalid.GetFlag().Name, formOf(invalid.GetFlag()), invalid.GetValue())
	}
	return err
}

func formOf(flag *pflag.Flag) string {
	_, inDays := flag.Value.(age)
	switch kind := flag.Value.Type(); {
	case inDays:
		return "a time such as 12h or 30d"
	case kind == "duration":
		return "a time such as 90s, 10m or 2h"
	case kind == "when":
		return "an age such as 7d or 12h, or a date such as 2026-12-01"
	case kind == "float64":
		return "a number such as 2.50"
	case kind == "bool":
		return "true or false"
	case strings.Contains(kind, "int"):
		return "a whole number in digits alone"
	}
	return "a list with commas between"
}
