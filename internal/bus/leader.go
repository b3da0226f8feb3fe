package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS asks no quorum for a read, and a leader that is cut off goes on answering after another has been elected.
const (
	// heardWithin and the second for which a check holds are less than the 4 seconds of silence that start an election.
	heardWithin = 2 * time.Second
	// stepsDownWithin is how long the old leader may take to notice.
	stepsDownWithin = 20 * time.Second
)

var errDeposed = fmt.Errorf("%w: the server may be cut off from its cluster", errAgain)

// fromLeader returns one message, or nil, from the only server that cannot be behind.
func (b *Bus) fromLeader(ctx context.Context, stream string, request getRequest) (*stored, error) {
	var response apiResponse
	err := b.retryRead(ctx, func() (err error) {
		response, err = b.askLeader(ctx, "STREAM.MSG.GET."+stream, mustJSON(request))
		return err
	})
	if hasCode(err, jetstream.JSErrCodeMessageNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	message := response.Message
	header, _ := nats.DecodeHeadersMsg(message.Header) // most messages have none
	return &stored{message.Subject, message.Sequence, header, message.Data}, nil
}

// logInfo is streamInfo for the log, whose end a deposed leader would not know.
func (b *Bus) logInfo(ctx context.Context) (apiResponse, error) {
	return b.infoFromLeader(ctx, logStream, nil)
}

func (b *Bus) infoFromLeader(ctx context.Context, stream string, request []byte) (info apiResponse, err error) {
	err = b.retry(ctx, func() (err error) {
		info, err = b.askLeader(ctx, "STREAM.INFO."+stream, request)
		return err
	})
	return info, err
}

func (b *Bus) askLeader(ctx context.Context, operation string, request []byte) (apiResponse, error) {
	if err := b.confirmLeader(ctx); err != nil {
		return apiResponse{}, err
	}
	return b.ask(ctx, &nats.Msg{Subject: b.api + operation, Data: request})
}

// confirmLeader fails while a deposed leader might answer. The log stands for all streams, since every user may ask about it.
func (b *Bus) confirmLeader(ctx context.Context) error {
	if b.standalone() {
		return nil
	}
	return b.cachedCheck(ctx, b.leaderCheck, func() error {
		info, err := b.ask(ctx, &nats.Msg{Subject: b.api + "STREAM.INFO." + logStream})
		if err == nil && info.Cluster != nil && !hasQuorum(info.Cluster, info.Time, b.conn.ConnectedServerName()) {
			return errDeposed
		}
		return err
	})
}

// hasQuorum reports whether the leader hears from a majority. A new one must also hear from the
// nearest server, which otherwise may be the old one, and would be the first to answer. Older servers do not say whether a leader is new.
func hasQuorum(cluster *jetstream.ClusterInfo, now time.Time, nearest string) bool {
	isNew, heard, members := cluster.LeaderSince != nil && now.Sub(*cluster.LeaderSince) < stepsDownWithin, 1, 1
	for _, replica := range cluster.Replicas {
		if replica.Pending { // it is being added, and has no vote yet
			continue
		}
		members++
		if replica.Active > 0 && replica.Active < heardWithin { // zero means never
			heard++
		} else if isNew && replica.Name == nearest {
			return false
		}
	}
	return 2*heard > members
}
