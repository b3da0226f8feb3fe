package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/cmd/errand/internal/ui/term"
	"github.com/errand/errand/cmd/errand/system"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/bus/broker"
	"github.com/errand/errand/internal/model"
	"github.com/errand/errand/internal/tracing"
)

// app is one run of the command: its settings, and what it has opened.
type app struct {
	settings
	print *term.Printer
	// parsed is set once the command line has proved sound.
	parsed bool
	// logsProgress is set where nothing follows the tasks, so that only the log tells of retries and waits.
	logsProgress bool
	// patient is set for a server, which waits for a store that fails to be mended. A command ends, through abort.
	patient bool
	abort   context.CancelCauseFunc

	log zerolog.Logger
	// logTo takes the log of a command, in place of standard error.
	logTo   io.Writer
	bus     *bus.Bus
	client  *client.Client
	config  userConfig
	models  *model.Registry
	tracer  *tracing.Tracer
	closers []func()
	// hosted is the roles that this command runs, if any.
	hosted *system.System
	// onlyDeciding is set for approve, reject and undo.
	onlyDeciding bool

	storeWarnings rate.Sometimes
}

func (a *app) close() {
	for _, release := range slices.Backward(a.closers) {
		release()
	}
}

// withClient wraps a command that only needs the bus. Roles that it hosts on this machine serve it alone.
func (a *app) withClient(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := a.connect(command.Context(), bus.Options{Private: a.local()}); err != nil {
			return err
		}
		return run(command.Context(), args)
	}
}

// connect reaches the cluster, or this machine's broker, starting that if need be.
// A patient connection is a server's, which logs JSON.
func (a *app) connect(ctx context.Context, options bus.Options) (err error) {
	if a.log, err = a.logger(options.Patient); err != nil {
		return err
	}
	a.tracer, err = tracing.FromEnvironment(a.log)
	if err != nil && options.Patient {
		return usage(err)
	} else if err != nil { // the variables may be meant for another program
		a.print.Note("No traces are sent: " + err.Error())
	}
	a.closers = append(a.closers, a.tracer.Close)
	options.URL, options.Embedded, options.Log = a.server, a.local(), a.log
	if a.logTo != nil && a.logLevel == "" { // a conversation shows a lost connection itself
		options.Log = a.log.Level(zerolog.ErrorLevel)
	}
	if a.local() {
		a.patient, options.Patient = a.patient || options.Patient, false // nobody else will start it
		a.bus, err = a.attach(ctx, options)
	} else if options.NATS, err = a.credentials(); err == nil {
		a.bus, err = bus.Connect(ctx, options)
		if err != nil && ctx.Err() == nil {
			err = a.explainConnection(err)
		}
	}
	if err != nil {
		return err
	}
	a.client, a.closers = client.New(a.bus), append(a.closers, a.bus.Close)
	if !a.local() {
		a.client.UseFolders(a.folders())
	}
	return nil
}

func (a *app) attach(ctx context.Context, options bus.Options) (*bus.Bus, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if options.NATS, err = broker.Attach(a.stateDir, self, "broker", "--state-dir", a.stateDir); err != nil {
		return nil, usage(err)
	}
	options.OnUnwritable, options.Sync = a.storeFailed, broker.Syncer(a.stateDir)
	options.NATS = append(options.NATS, nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
		if failed, ok := errors.AsType[broker.StartError](err); ok {
			a.storeFailed(failed)
		}
	}))
	b, err := bus.Connect(ctx, options)
	if broker.HungUp(err) { // it reached a broker in the moment of its idle exit
		b, err = bus.Connect(ctx, options)
	}
	if failed, ok := errors.AsType[broker.StartError](err); ok {
		return nil, failed
	}
	return b, err
}

// storeFailure is the cause with which a failure of the local store ends a command.
type storeFailure struct{ error }

// storeFailed ends a command as Ctrl-C would, so that its task can be resumed. A server only says why it waits.
func (a *app) storeFailed(err error) {
	if !a.patient {
		a.abort(storeFailure{err})
		return
	}
	a.storeWarnings.Do(func() { a.log.Error().Err(err).Msg("waiting for the store") })
}

func (a *app) logger(server bool) (zerolog.Logger, error) {
	log, level := zerolog.New(os.Stderr).With().Timestamp().Logger(), "info"
	if !server {
		log, level = zerolog.New(zerolog.ConsoleWriter{Out: cmp.Or(a.logTo, io.Writer(os.Stderr)), NoColor: true, PartsExclude: []string{zerolog.TimestampFieldName}}), "warn"
	}
	parsed, err := zerolog.ParseLevel(cmp.Or(a.logLevel, level))
	if err != nil {
		return log, usagef("--log-level must be debug, info, warn or error")
	}
	return log.Level(parsed), nil
}

// present prints a result as JSON, or else for people.
func present[Result proto.Message](a *app, result Result, forPeople func(Result)) error {
	if !a.json {
		forPeople(result)
		return nil
	}
	// Zeros are written out, so that a script finds "compactions": 0 rather than nothing.
	return printJSON(protojson.MarshalOptions{EmitDefaultValues: true}, result)
}

func printJSON(options protojson.MarshalOptions, message proto.Message) error {
	options.UseProtoNames = true
	encoded, err := options.Marshal(message)
	if err != nil {
		return err
	}
	var line bytes.Buffer
	if err := json.Compact(&line, encoded); err != nil { // protojson varies its spacing on purpose
		return err
	}
	line.WriteByte('\n')
	_, err = line.WriteTo(os.Stdout)
	return err
}
