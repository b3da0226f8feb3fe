// Toolhost serves a folder with a tool of its own, beside errand's. Like every
// edit, what the tool writes is a proposal until it is reviewed.
//
//	go run ./examples/toolhost nats://localhost:4222 DIR STATE_DIR
package main

import (
	"context"
	"go/format"
	"log"
	"os"
	"os/signal"

	"github.com/errand/errand/toolhost"
)

type formatArgs struct {
	Path string `json:"path" jsonschema:"the Go file to format"`
}

func formatFile(_ context.Context, draft *toolhost.Draft, args formatArgs) (string, error) {
	source, err := draft.ReadFile(args.Path)
	if err == nil {
		source, err = format.Source(source)
	}
	if err != nil {
		return "", err
	}
	return "Formatted.", draft.WriteFile(args.Path, source)
}

func serve(ctx context.Context, server, dir, stateDir string) error {
	return toolhost.Serve(ctx, toolhost.Options{
		Server: server, Workspace: "example", Dir: dir, StateDir: stateDir,
		Tools: []toolhost.Tool{toolhost.Editor("format_go", "Format a Go file as gofmt does.", formatFile)},
	})
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: toolhost NATS_URL DIR STATE_DIR")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := serve(ctx, os.Args[1], os.Args[2], os.Args[3])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
