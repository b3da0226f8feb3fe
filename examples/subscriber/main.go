// Command subscriber follows a cluster's log and prints each file that errand writes.
//
//	go run ./examples/subscriber nats://127.0.0.1:4222
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/errand/errand/coordinator/client"
	errandv1 "github.com/errand/errand/proto/errand/v1"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: subscriber NATS_URL")
	}
	if err := run(os.Args[1]); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(url string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	errand, err := client.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer errand.Close()
	return printWrites(ctx, errand, os.Stdout)
}

// printWrites starts at the beginning of the log. To carry on after a restart,
// store each event's sequence once it is handled, and pass the last as After.
func printWrites(ctx context.Context, errand *client.Client, to io.Writer) error {
	return errand.Events(ctx, client.EventQuery{Follow: true}, func(event *errandv1.Event) error {
		proposal := event.GetProposal()
		if proposal.GetState() != errandv1.ProposalState_PROPOSAL_STATE_APPLIED {
			return nil
		}
		_, err := fmt.Fprintf(to, "%s wrote %q in %q\n", event.GetTask(), proposal.GetPath(), proposal.GetWorkspace())
		return err
	})
}
