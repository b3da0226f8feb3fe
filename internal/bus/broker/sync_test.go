package broker

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/errand/errand/internal/bus"
)

func TestAPowerCutAmidTheFirstSyncLeavesNoDamage(t *testing.T) {
	store := filled(t)
	var order []string
	first := &syncer{stateDir: store, synced: map[string]fileVersion{}, flush: func(file *os.File) error {
		order = append(order, file.Name())
		return nil
	}}
	must(t, first.sync())
	if !slices.Contains(order, filepath.Join(streamFolder(store, bus.LogStream), blocksFolder, "1.blk")) {
		t.Fatalf("the log was not synced: %q", order)
	}
	// The server wrote these as it left, which a power cut does not let it do.
	for _, stream := range bus.Streams() {
		must(t, os.RemoveAll(filepath.Join(streamFolder(store, stream), blocksFolder, indexFile)))
	}
	// A new file that was not synced is empty after the cut.
	for _, name := range slices.Backward(order) {
		if info, err := os.Stat(name); err == nil && !info.IsDir() {
			must(t, os.Truncate(name, 0))
		}
		if err := refuseDamage(store); err != nil {
			t.Fatalf("before %s is synced: %v", name, err)
		}
	}
}

func TestAStoreThatLostPowerBeforeItsFirstSyncStaysUsable(t *testing.T) {
	for _, stream := range bus.Streams() {
		for _, lost := range []string{settingsFile, sumFile} {
			store := t.TempDir()
			use(t, store, func(*bus.Bus) {})
			must(t, os.Truncate(filepath.Join(streamFolder(store, stream), lost), 0))
			use(t, store, func(b *bus.Bus) { tell(t, b, "task", "first") })
			if got := told(t, store); got != "first" {
				t.Errorf("with %s of %s lost, the log has %q", lost, stream, got)
			}
		}
	}
}

func TestAStoreOpensWhoseLatestBytesAPowerCutHasLeftAsZeros(t *testing.T) {
	for _, c := range []struct {
		lost      int64
		nextBlock bool
		want      string
	}{
		{0, false, "first,second,third,fourth"},
		{20, false, "first,second,fourth"},
		{0, true, "first,second,third,fourth"},
		{20, true, "first,second,fourth"},
	} {
		store := filled(t)
		blocks := filepath.Join(streamFolder(store, bus.LogStream), blocksFolder)
		info, err := os.Stat(filepath.Join(blocks, "1.blk"))
		must(t, err)
		must(t, os.Truncate(filepath.Join(blocks, "1.blk"), info.Size()-c.lost))
		must(t, os.Truncate(filepath.Join(blocks, "1.blk"), info.Size()+400))
		must(t, os.Remove(filepath.Join(blocks, indexFile)))
		if c.nextBlock {
			must(t, os.WriteFile(filepath.Join(blocks, "2.blk"), nil, 0o600))
		}
		use(t, store, func(b *bus.Bus) { tell(t, b, "task", "fourth") })
		if got := told(t, store); got != c.want {
			t.Errorf("%+v: the log has %s", c, got)
		}
	}
}

func TestBlocksAreSyncedOldestFirst(t *testing.T) {
	dir := t.TempDir()
	var order []string
	s := &syncer{synced: map[string]fileVersion{}, flush: func(file *os.File) error {
		order = append(order, filepath.Base(file.Name()))
		return nil
	}}
	for _, written := range [][]string{{"8.blk", "9.blk"}, {"9.blk", "10.blk"}} {
		for _, name := range written {
			must(t, os.WriteFile(filepath.Join(dir, name), make([]byte, 1+len(order)), 0o600))
		}
		must(t, s.syncBlocks(dir))
	}
	if want := []string{"8.blk", "9.blk", "9.blk", "10.blk"}; !slices.Equal(order, want) {
		t.Errorf("got %q, want %q", order, want)
	}
}
