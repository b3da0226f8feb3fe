package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/google/renameio/v2"

	"github.com/errand/errand/internal/bus"
)

// repairMark is a file that keeps brokers off a store whose repair has begun and not ended.
const repairMark = "repairing"

// Repaired is what a repair found.
type Repaired struct {
	Damage []Damage
	// Copy is the folder that has the files as they were. It is empty if the store was sound.
	Copy string
}

// Repair copies a damaged store aside, and leaves in its place the records that are sound.
// Before any other process can open it, finish must end whatever work a lost record might let happen twice.
func Repair(ctx context.Context, stateDir string, finish func(*bus.Bus) error) (repaired Repaired, err error) {
	lock, _, err := acquire(ctx, stateDir)
	if err != nil {
		return repaired, err
	} else if lock == nil {
		return repaired, fmt.Errorf("a broker has the store open, and found it sound: to check it again, end every errand command and wait %s", IdleExit)
	}
	defer lock.Close()

	mark := filepath.Join(stateDir, repairMark)
	_, err = os.Stat(mark)
	cutShort := err == nil
	repaired.Damage, _, err = inspect(stateDir, nil)
	if err != nil || len(repaired.Damage) == 0 && !cutShort {
		return repaired, err
	}
	if repaired.Copy, err = copyAside(stateDir); err != nil {
		return repaired, bus.Unwritable("copy the damaged store: " + err.Error())
	}
	if err := os.WriteFile(mark, nil, 0o600); err != nil {
		return repaired, err
	}
	for _, damage := range repaired.Damage {
		if err := damage.remove(stateDir); err != nil {
			return repaired, err
		}
	}
	err = alone(ctx, stateDir, func(b *bus.Bus) error {
		if slices.ContainsFunc(repaired.Damage, Damage.LostSettings) { // the default might erase what was meant to be kept
			if err := b.SetRetention(ctx, 0); err != nil {
				return err
			}
		}
		return finish(b)
	})
	if err != nil {
		return repaired, err
	}
	return repaired, os.Remove(mark)
}

func copyAside(stateDir string) (string, error) {
	folder, err := os.MkdirTemp(stateDir, "damaged-"+time.Now().Format(time.DateOnly)+"-")
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(filepath.Join(folder, "jetstream"), os.DirFS(filepath.Join(stateDir, "jetstream"))); err != nil {
		return "", errors.Join(err, os.RemoveAll(folder))
	}
	return folder, nil
}

// remove leaves a block its sound records. Settings and indexes are made anew when the store is opened.
func (d Damage) remove(store string) error {
	if err := os.Remove(filepath.Join(streamFolder(store, d.stream), blocksFolder, indexFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if blockNumber(d.Path) == 0 {
		return os.RemoveAll(d.Path)
	}
	read, err := loadBlock(d.stream, d.Path, new(bytes.Buffer))
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.Path, bytes.Join(read.sound, nil), 0o600, renameio.WithTempDir(filepath.Dir(d.Path)))
}

// alone runs work on a server that no other process can reach.
func alone(ctx context.Context, store string, work func(*bus.Bus) error) error {
	broker, _, err := start(store)
	if err != nil {
		return err
	}
	defer broker.Shutdown()
	b, err := bus.Connect(ctx, bus.Options{NATS: []nats.Option{nats.InProcessServer(broker)}, Embedded: true})
	if err != nil {
		return err
	}
	defer b.Close()
	return work(b)
}
