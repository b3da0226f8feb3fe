package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	pb "github.com/errand/errand/proto/errand/v1"
)

const (
	// format is the version of what is stored. Raise it, with a migration, when an earlier errand would misread the store.
	format    = 2
	formatKey = "errand.format"
	// Protocol is the version of what processes expect of each other. A store records the one that its cluster speaks.
	Protocol    = 2
	protocolKey = "errand.protocol"
)

// ErrProtocol means that this process and the cluster speak different protocols.
var ErrProtocol = errors.New("a cluster's processes must be upgraded together")

// upgradeStore brings an earlier store up to date, and refuses a later one. Only the streams' owner can upgrade.
func (b *Bus) upgradeStore(ctx context.Context, log *jetstream.StreamConfig, patient bool) error {
	return b.retry(ctx, func() error {
		storedFormat, err := strconv.Atoi(log.Metadata[formatKey])
		protocol, _ := strconv.Atoi(cmp.Or(log.Metadata[protocolKey], "1"))
		switch {
		case err != nil || storedFormat > format:
			return fmt.Errorf("the store has format %q and this errand reads up to format %d: upgrade errand", log.Metadata[formatKey], format)
		case protocol > Protocol:
			return fmt.Errorf("%w: it speaks protocol %d and this errand speaks %d, so upgrade this one", ErrProtocol, protocol, Protocol)
		case storedFormat == format && protocol == Protocol:
			return nil
		case !b.Guest():
			return b.migrate(ctx, storedFormat)
		}
		behind := fmt.Errorf("%w: it speaks protocol %d and this errand speaks %d, so upgrade its coordinators and toolhosts first", ErrProtocol, protocol, Protocol)
		if !patient {
			return behind
		}
		info, err := b.logInfo(ctx)
		if err != nil {
			return err
		}
		log = info.Config
		return errors.Join(errAgain, behind)
	})
}

// migrate can be killed at any point and run again, also by two processes at once: the store's numbers change last.
func (b *Bus) migrate(ctx context.Context, storedFormat int) error {
	if err := b.refuseOtherProtocols(ctx); err != nil {
		return err
	}
	if storedFormat == 1 {
		if err := b.mergeNeedsLanes(ctx); err != nil {
			return fmt.Errorf("upgrade the store: %w", err)
		}
	}
	info, err := b.logInfo(ctx)
	if err != nil {
		return err
	}
	info.Config.Metadata[formatKey], info.Config.Metadata[protocolKey] = strconv.Itoa(format), strconv.Itoa(Protocol)
	if err := b.updateStream(ctx, *info.Config); err != nil {
		return fmt.Errorf("upgrade the store: %w", err)
	}
	return b.Sync()
}

// refuseOtherProtocols names the running processes that would misread the upgraded store.
func (b *Bus) refuseOtherProtocols(ctx context.Context) error {
	processes, _, err := b.listProcesses(ctx, pingPatience)
	var others []string
	for _, process := range processes {
		if protocol := cmp.Or(process.GetProtocol(), 1); protocol != Protocol {
			others = append(others, fmt.Sprintf("the %s %s (errand %s, protocol %d)", process.GetRole(), process.GetHolder(), process.GetVersion(), protocol))
		}
	}
	if len(others) > 0 {
		return fmt.Errorf("%w: this errand speaks protocol %d, so first stop %s", ErrProtocol, Protocol, strings.Join(others, ", "))
	}
	return err
}

// needsLane is the suffix of format 1's lanes for jobs that only some processes could run.
const needsLane = "+needs"

// mergeNeedsLanes moves those jobs to their queues' ordinary lanes. An original goes only once its copy is on disk.
func (b *Bus) mergeNeedsLanes(ctx context.Context) error {
	originals := map[string]bool{}
	_, err := b.scan(ctx, jobsStream, jobsPrefix+">", 0, func(message stored) error {
		if !strings.Contains(message.subject, needsLane+".") {
			return nil
		}
		originals[message.subject] = true
		return b.copyJob(ctx, message, strings.Replace(message.subject, needsLane, "", 1))
	})
	if err = cmp.Or(err, b.Sync()); err != nil {
		return err
	}
	for subject := range originals {
		if err := b.purge(ctx, jobsStream, jetstream.StreamPurgeRequest{Subject: subject}); err != nil {
			return err
		}
	}
	return b.manage(ctx, b.deleteNeedsConsumers)
}

// copyJob stores a job under another subject, once: two copies that a journal took for the same job would fence each other for ever.
func (b *Bus) copyJob(ctx context.Context, original stored, subject string) error {
	job := new(pb.Job)
	if err := b.unpack(ctx, original.header, original.data, job); errors.Is(err, ErrDamaged) {
		return nil // whoever took it would have dropped it too
	} else if err != nil {
		return err
	}
	job.OriginalSequence = original.sequence
	msg, err := b.pack(ctx, subject, job.GetTask(), job)
	if err != nil {
		return err
	}
	for {
		copied := false
		last, err := b.scan(ctx, jobsStream, subject, 0, func(message stored) error {
			other := new(pb.Job)
			copied = copied || b.unpack(ctx, message.header, message.data, other) == nil && other.GetOriginalSequence() == original.sequence
			return ctx.Err()
		})
		if copied || err != nil {
			return err
		}
		if _, err := b.storeAfter(ctx, msg, last); !hasCode(err, codeWrongLastMessage) {
			return err
		}
	}
}

func (b *Bus) deleteNeedsConsumers(ctx context.Context) error {
	stream, err := b.js.Stream(ctx, jobsStream)
	if err != nil {
		return err
	}
	var obsolete []string
	names := stream.ConsumerNames(ctx)
	for name := range names.Name() {
		if strings.HasSuffix(name, needsLane) {
			obsolete = append(obsolete, name)
		}
	}
	for _, name := range obsolete {
		if err := stream.DeleteConsumer(ctx, name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
	}
	return names.Err()
}
