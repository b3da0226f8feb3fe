package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	pb "github.com/errand/errand/proto/errand/v1"
)

func (a *app) eventsCommand() *cobra.Command {
	var (
		query        client.EventQuery
		run, durable string
		kinds        []string
	)
	command := &cobra.Command{
		Use:   "events",
		Short: "Print the log as JSON Lines, in order and with no gap",
		Args:  cobra.NoArgs,
		RunE: a.withClient(func(ctx context.Context, _ []string) (err error) {
			if err := checkKinds(kinds); err != nil {
				return err
			}
			var workspaceRef *cursor
			if durable != "" {
				if workspaceRef, err = a.openCursor(ctx, durable); err != nil {
					return err
				}
				defer workspaceRef.Close()
				query.After = max(query.After, workspaceRef.sequence)
			}
			err = a.client.Events(ctx, query, func(event *pb.Event) error {
				if strings.HasPrefix(event.GetRun(), run) && (len(kinds) == 0 || slices.Contains(kinds, kindOf(event))) {
					if err := printJSON(protojson.MarshalOptions{}, event); err != nil {
						return err
					}
				}
				return workspaceRef.advance(event.GetSequence())
			})
			if query.Follow && ctx.Err() != nil {
				return nil // that is how following ends
			}
			return err
		}),
	}
	flags := command.Flags()
	flags.StringVar(&query.Task, "task", "", "only this task's events")
	flags.StringVar(&run, "run", "", "only this run's events")
	flags.StringSliceVar(&kinds, "kind", nil, "only these kinds, such as proposal,run_finished,task_closed")
	flags.Uint64Var(&query.After, "after", 0, "only events after this `sequence`")
	flags.BoolVarP(&query.Follow, "follow", "f", false, "go on with new events")
	flags.StringVar(&durable, "durable", "", "keep a cursor under this `name`, and start from where it stopped")
	completeFlag(command, "task", a.completeTasks)
	completeFlag(command, "kind", cobra.FixedCompletions(eventKinds(), cobra.ShellCompDirectiveNoFileComp))
	return command
}

func kindOf(event *pb.Event) string {
	message := event.ProtoReflect()
	if field := message.WhichOneof(message.Descriptor().Oneofs().ByName("kind")); field != nil {
		return string(field.Name())
	}
	return ""
}

func eventKinds() (known []string) {
	fields := new(pb.Event).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields()
	for i := range fields.Len() {
		known = append(known, string(fields.Get(i).Name()))
	}
	return known
}

func checkKinds(kinds []string) error {
	known := eventKinds()
	for _, kind := range kinds {
		if !slices.Contains(known, kind) {
			return usagef("there is no kind of event %q; the kinds: %s", kind, strings.Join(known, ", "))
		}
	}
	return nil
}

// cursor is a durable subscriber's place. It is kept here, since observers may not create consumers.
type cursor struct {
	*os.File
	sequence uint64
}

func (a *app) openCursor(ctx context.Context, name string) (*cursor, error) {
	if !bus.ValidName(name) {
		return nil, usagef("--durable %q must be up to 64 letters, digits, hyphens and underscores", name)
	}
	store, err := a.bus.StoreID(ctx)
	if err != nil {
		return nil, err
	}
	// A sequence means something only in its own store.
	path := filepath.Join(a.stateDir, "subscribers", name+"."+store)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	workspaceRef := &cursor{File: file}
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, cmp.Or(file.Close(), fmt.Errorf("another subscriber named %s is running", name))
	}
	if _, err := fmt.Fscanf(file, "%d", &workspaceRef.sequence); err != nil && !errors.Is(err, io.EOF) {
		return nil, cmp.Or(file.Close(), fmt.Errorf("%s is damaged: put the last sequence handled in it, or remove it to start over", path))
	}
	return workspaceRef, nil
}

// advance is called after an event is printed, so a crash repeats that one and loses none. A nil cursor keeps nothing.
func (c *cursor) advance(sequence uint64) error {
	if c == nil {
		return nil
	}
	_, err := c.WriteAt(fmt.Appendf(nil, "%-20d\n", sequence), 0)
	return err
}
