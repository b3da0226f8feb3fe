package bus

import (
	"context"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Erase removes all that is stored of a task. The log goes last, so that an erase cut short is found again.
func (b *Bus) Erase(ctx context.Context, task string) error {
	for _, part := range [][2]string{
		{blobsStream, blobsPrefix + token(task) + ".>"},
		{jobsStream, jobsPrefix + "*.*." + token(task)},
		{logStream, string(TaskLog(task))},
	} {
		if err := b.purge(ctx, part[0], jetstream.StreamPurgeRequest{Subject: part[1]}); err != nil {
			return err
		}
	}
	return nil
}

// EraseBlob removes one content of a task.
func (b *Bus) EraseBlob(ctx context.Context, task, hash string) error {
	return b.purge(ctx, blobsStream, jetstream.StreamPurgeRequest{Subject: blobsPrefix + token(task) + "." + token(hash) + ".*"})
}

// TrimIntents removes all of a workspace's intents but the last event, which may be unfinished work.
func (b *Bus) TrimIntents(ctx context.Context, workspace string) error {
	intents := Intents(workspace)
	if err := b.purge(ctx, logStream, jetstream.StreamPurgeRequest{Subject: string(intents), Keep: 1}); err != nil {
		return err
	}
	// A large intent's blob goes with its task, but the earliest stores have it under the workspace.
	owner, _, _ := intents.split()
	last, err := b.fromLeader(ctx, logStream, getRequest{Last: string(intents)})
	if err != nil || last != nil && strings.HasPrefix(last.header.Get(blobHeader), owner+".") {
		return err
	}
	return b.purge(ctx, blobsStream, jetstream.StreamPurgeRequest{Subject: blobsPrefix + owner + ".>"})
}

// DropPendingWork removes every job and intent, so that no process carries anything on by itself.
func (b *Bus) DropPendingWork(ctx context.Context) error {
	if err := b.purge(ctx, jobsStream, jetstream.StreamPurgeRequest{}); err != nil {
		return err
	}
	return b.purge(ctx, logStream, jetstream.StreamPurgeRequest{Subject: logPrefix + "*.intent"})
}

func (b *Bus) purge(ctx context.Context, stream string, request jetstream.StreamPurgeRequest) error {
	return b.retry(ctx, func() error {
		_, err := b.ask(ctx, &nats.Msg{Subject: b.api + "STREAM.PURGE." + stream, Data: mustJSON(request)})
		return err
	})
}
