package bus

import (
	"context"
	"fmt"
	"time"
)

const retentionKey = "errand.retention"

// Retention returns how long the store keeps finished tasks. Zero, the default, means for ever.
func (b *Bus) Retention(ctx context.Context) (time.Duration, error) {
	info, err := b.logInfo(ctx)
	if err != nil {
		return 0, err
	}
	stored, told := info.Config.Metadata[retentionKey]
	if !told {
		return 0, nil
	}
	retention, err := time.ParseDuration(stored)
	if err != nil {
		return 0, fmt.Errorf("read the store's retention, which --retention sets: %w", err)
	}
	return retention, nil
}

// SetRetention tells every process that shares the store, now or later, how long it keeps finished tasks.
func (b *Bus) SetRetention(ctx context.Context, retention time.Duration) error {
	info, err := b.logInfo(ctx)
	if err != nil || info.Config.Metadata[retentionKey] == retention.String() {
		return err
	}
	info.Config.Metadata[retentionKey] = retention.String()
	return b.updateStream(ctx, *info.Config)
}
