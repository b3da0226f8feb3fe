package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/errand/errand/internal/ids"
)

const (
	jobsStream  = "ERRAND_JOBS"
	logStream   = "ERRAND_LOG"
	blobsStream = "ERRAND_BLOBS"

	storeKey = "errand.store"

	ownerAPI = "$JS.API."
	// guestAPI is where an account without JetStream imports the parts that it may use.
	guestAPI = "ERRANDJS."
)

var errNoJetStream = errors.New("JetStream is not available to this NATS user: start nats-server with -js, or use the accounts of deploy/nats")

// LogStream is the stream that has the events, and what the store remembers of itself.
const LogStream = logStream

// Streams returns the names of the store's streams.
func Streams() []string { return []string{jobsStream, blobsStream, logStream} }

// streamConfigs lists the log last: once it exists, all do.
func streamConfigs(options Options) []jetstream.StreamConfig {
	base := jetstream.StreamConfig{
		Storage:  jetstream.FileStorage,
		Replicas: cmp.Or(options.Replicas, 1),
		MaxBytes: cmp.Or(options.MaxBytes, -1),
		// The default would silently erase a live run's journal when full.
		Discard:     jetstream.DiscardNew,
		AllowDirect: true,
		DenyDelete:  true,
		// The least allowed. Nothing sends a message id, and a starting server reads this much of the log again.
		Duplicates: 100 * time.Millisecond,
	}
	jobs, blobs, log := base, base, base
	jobs.Name, jobs.Subjects, jobs.Retention, jobs.MaxBytes = jobsStream, []string{jobsPrefix + ">"}, jetstream.WorkQueuePolicy, -1
	blobs.Name, blobs.Subjects = blobsStream, []string{blobsPrefix + ">"}
	log.Name, log.Subjects = logStream, []string{logPrefix + ">"}
	log.RePublish = &jetstream.RePublish{Source: logPrefix + ">", Destination: feedPrefix + ">"}
	log.Metadata = map[string]string{formatKey: strconv.Itoa(format), protocolKey: strconv.Itoa(Protocol), storeKey: ids.Random()}
	return []jetstream.StreamConfig{jobs, blobs, log}
}

func (b *Bus) openStore(ctx context.Context, options Options) error {
	log, err := b.findLog(ctx, options.Patient)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound) && !b.Guest():
		return b.createStreams(ctx, options)
	case err != nil:
		return fmt.Errorf("open the store: %w", err)
	}
	if err := b.checkStreams(ctx, options); err != nil {
		return err
	}
	if err := b.upgradeStore(ctx, log.Config, options.Patient); err != nil {
		return err
	}
	if !b.Guest() && (options.Replicas != 0 || options.MaxBytes != 0) {
		return b.resizeStreams(ctx, options)
	}
	return nil
}

// checkStreams fails for a stream that a lone server has lost or could not open, since a request would wait for it for good.
// A cluster is left alone: its servers hear of a new stream one after another.
func (b *Bus) checkStreams(ctx context.Context, options Options) error {
	if b.Guest() || b.conn.ConnectedClusterName() != "" {
		return nil
	}
	for _, config := range streamConfigs(options) {
		var missing bool
		err := b.retry(ctx, func() error {
			_, err := b.ask(ctx, &nats.Msg{Subject: b.api + "STREAM.INFO." + config.Name})
			missing = errors.Is(err, jetstream.ErrStreamNotFound)
			if missing {
				return nil
			}
			return err
		})
		if missing && b.embedded { // the local broker does not start if anything is lost with it
			err = b.createStream(ctx, config, options)
		} else if missing {
			err = fmt.Errorf("%w: the server has no stream %s: see its log, and restore its store from a backup", ErrDamaged, config.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findLog also learns whether this connection is the streams' owner or a guest from another account.
func (b *Bus) findLog(ctx context.Context, patient bool) (info apiResponse, err error) {
	if err := b.useAPI(ownerAPI); err != nil {
		return info, err
	}
	err = b.retry(ctx, func() (err error) {
		if !b.Connected() { // a patient connection, whose server is not known yet
			return errDisconnected
		} else if err := checkVersion(b.NATSVersion()); err != nil {
			return err
		}
		info, err = b.ask(ctx, &nats.Msg{Subject: b.api + "STREAM.INFO." + logStream})
		disabled := hasCode(err, jetstream.JSErrCodeJetStreamNotEnabledForAccount) || hasCode(err, jetstream.JSErrCodeJetStreamNotEnabled)
		switch {
		case disabled && !b.Guest():
			return cmp.Or(b.useAPI(guestAPI), errAgain)
		case errors.Is(err, errNoResponders) && b.conn.ConnectedClusterName() == "":
			return errNoJetStream
		case errors.Is(err, jetstream.ErrStreamNotFound) && b.Guest() && patient:
			return fmt.Errorf("%w: no coordinator or toolhost has created the streams yet", errAgain)
		case errors.Is(err, jetstream.ErrStreamNotFound):
			return jetstream.ErrStreamNotFound // here alone it is an answer, and no reason to wait
		}
		return err
	})
	return info, err
}

// NATSVersion is that of the server in reach, if one is.
func (b *Bus) NATSVersion() string { return b.conn.ConnectedServerVersion() }

// checkVersion refuses a server that lacks batched direct gets. It would answer with one message, and a read would wait for the rest.
func checkVersion(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && (major < 2 || major == 2 && minor < 11) {
		return fmt.Errorf("errand needs nats-server 2.11 or later, and this one is %s: upgrade it", version)
	}
	return nil
}

func (b *Bus) useAPI(prefix string) (err error) {
	b.api = prefix
	b.js, err = jetstream.NewWithAPIPrefix(b.conn, prefix)
	return err
}

// Guest reports whether this connection is from an account that imports only parts of the bus.
func (b *Bus) Guest() bool { return b.api == guestAPI }

func (b *Bus) streamInfo(ctx context.Context, name string) (info apiResponse, err error) {
	err = b.retry(ctx, func() (err error) {
		info, err = b.ask(ctx, &nats.Msg{Subject: b.api + "STREAM.INFO." + name})
		return err
	})
	return info, err
}

// StoreID tells this store from any other, so that a sequence kept elsewhere can be known to be one of its own.
func (b *Bus) StoreID(ctx context.Context) (string, error) {
	info, err := b.logInfo(ctx)
	if err != nil {
		return "", err
	}
	return info.Config.Metadata[storeKey], nil
}

// Oldest returns when the log's first event was stored. It costs the same in a log of any size.
func (b *Bus) Oldest(ctx context.Context) (time.Time, error) {
	info, err := b.logInfo(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return info.State.FirstTime, nil
}

// End returns the sequence of the log's latest event.
func (b *Bus) End(ctx context.Context) (uint64, error) {
	info, err := b.logInfo(ctx)
	if err != nil {
		return 0, err
	}
	return info.State.LastSeq, nil
}

func (b *Bus) createStreams(ctx context.Context, options Options) error {
	for _, config := range streamConfigs(options) {
		if err := b.createStream(ctx, config, options); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bus) createStream(ctx context.Context, config jetstream.StreamConfig, options Options) error {
	err := b.manage(ctx, func(ctx context.Context) error {
		_, err := b.js.CreateStream(ctx, config)
		return err
	})
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another process got there first, with other settings
		err = b.resizeStream(ctx, config, options)
	}
	if err != nil {
		return fmt.Errorf("create stream %s: %w", config.Name, err)
	}
	return nil
}

func (b *Bus) resizeStreams(ctx context.Context, options Options) error {
	for _, config := range streamConfigs(options) {
		if err := b.resizeStream(ctx, config, options); err != nil {
			return fmt.Errorf("configure stream %s: %w", config.Name, err)
		}
	}
	return nil
}

func (b *Bus) resizeStream(ctx context.Context, wanted jetstream.StreamConfig, options Options) error {
	info, err := b.streamInfo(ctx, wanted.Name)
	if err != nil {
		return err
	}
	config := *info.Config
	config.Replicas = cmp.Or(options.Replicas, config.Replicas)
	if options.MaxBytes != 0 {
		config.MaxBytes = wanted.MaxBytes
	}
	switch {
	case config.Replicas == info.Config.Replicas && config.MaxBytes == info.Config.MaxBytes:
		return nil
	case config.MaxBytes > 0 && info.State.Bytes > uint64(config.MaxBytes): // the server would erase the difference
		return fmt.Errorf("it holds %d bytes, more than --max-store-bytes: run 'errand prune' first", info.State.Bytes)
	}
	return b.updateStream(ctx, config)
}

func (b *Bus) updateStream(ctx context.Context, config jetstream.StreamConfig) error {
	return b.manage(ctx, func(ctx context.Context) error {
		_, err := b.js.UpdateStream(ctx, config)
		return err
	})
}

// checkRoom refuses new work at nine tenths of a stream's limit, so that running tasks can finish.
func (b *Bus) checkRoom(ctx context.Context) error {
	return b.cachedCheck(ctx, b.roomCheck, func() error {
		for _, name := range []string{logStream, blobsStream} {
			info, err := b.streamInfo(ctx, name)
			if err != nil {
				return err
			}
			if limit := info.Config.MaxBytes; limit > 0 && info.State.Bytes >= uint64(limit)/10*9 {
				return ErrFull
			}
		}
		return nil
	})
}
