package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/errand/errand/coordinator/client"
	errandv1 "github.com/errand/errand/proto/errand/v1"
)

// Submit a task to a cluster and wait for its report.
func ExampleClient_Watch() {
	ctx := context.Background()
	errand, err := client.Connect(ctx, "nats://127.0.0.1:4222")
	if err != nil {
		log.Fatal(err)
	}
	defer errand.Close()

	id, err := errand.Submit(ctx, &errandv1.Task{Workspace: "shop", Prompt: "How does billing retry a failed charge?"})
	if err != nil {
		log.Print(err)
		return
	}
	report, err := errand.Watch(ctx, id, nil)
	fmt.Println(report.GetOutcome(), report.GetAnswer(), err)
}
