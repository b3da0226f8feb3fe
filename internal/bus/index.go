package bus

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	pb "github.com/errand/errand/proto/errand/v1"
)

// indexPrefix leaves one token less than a blob has, so every user can read an index and no guest can write one.
const indexPrefix = blobsPrefix + "index."

// reindexAfter is how far the log may grow before an index is worth storing again.
const reindexAfter = 1000

// Indexed has catchUp bring an index from its sequence to the log's end, and stores it if that was far.
// The index is empty if there is none, or if anything has been erased since.
// CatchUp returns the last sequence that it read.
func (b *Bus) Indexed(ctx context.Context, name string, catchUp func(*pb.Index) (uint64, error)) error {
	info, err := b.logInfo(ctx)
	if err != nil {
		return err
	}
	subject, end, erased := indexPrefix+name, info.State.LastSeq, info.State.LastSeq-info.State.Msgs
	kept, err := b.fromLeader(ctx, blobsStream, getRequest{Last: subject})
	if err != nil {
		return err
	}
	index := new(pb.Index)
	if kept == nil || proto.Unmarshal(kept.data, index) != nil || index.GetErased() != erased || index.GetSequence() > end {
		index = &pb.Index{Erased: erased}
	}
	last, err := catchUp(index)
	if err != nil || b.Guest() || end < index.GetSequence()+reindexAfter {
		return err
	}
	index.Sequence = max(end, last)
	if data, err := proto.Marshal(index); err == nil && len(data) <= chunkBytes && b.writable(subject).Err() == nil {
		if _, err := b.ask(ctx, &nats.Msg{Subject: subject, Data: data}); err == nil { // or the next reader tries
			return b.purge(ctx, blobsStream, jetstream.StreamPurgeRequest{Subject: subject, Keep: 1})
		}
	}
	return nil
}
