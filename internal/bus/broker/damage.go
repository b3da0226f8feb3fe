package broker

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/internal/bus"
)

// ErrDamaged means that the store's files are not what was written. No broker starts on them.
var ErrDamaged = errors.New("the store is damaged")

// The files of a stream's folder.
const (
	settingsFile = "meta.inf"
	sumFile      = "meta.sum"
	blocksFolder = "msgs"
	indexFile    = "index.db"
	blockSuffix  = ".blk"
)

// Damage is one file that is not what was written.
type Damage struct {
	Path, Problem string
	stream        string
}

func (d Damage) String() string { return d.Path + " " + d.Problem }

// LostSettings reports whether the damage took what the store was told of its retention.
func (d Damage) LostSettings() bool { return d.stream == bus.LogStream && d.inSettings() }

func (d Damage) inSettings() bool {
	return filepath.Base(d.Path) == settingsFile || filepath.Base(d.Path) == d.stream
}

func streamFolder(store, stream string) string {
	return filepath.Join(store, "jetstream", "$G", "streams", stream)
}

// refuseDamage keeps a server off a damaged store. It would cut the log short, and finished work would look unfinished.
func refuseDamage(store string) error {
	if _, err := os.Stat(filepath.Join(store, repairMark)); err == nil {
		return fmt.Errorf("%w, and its repair was cut short: run 'errand repair' again", ErrDamaged)
	}
	verified := loadVerified(store)
	found, halfMade, err := inspect(store, verified)
	switch {
	case err != nil:
		return err
	case len(found) == 0 && halfMade:
		// No stream has ever had a message, so nothing is lost. The server would make the streams again, but leave a broken checksum in place.
		return os.RemoveAll(streamFolder(store, ""))
	case len(found) == 0:
		verified.save()
		return nil
	}
	return fmt.Errorf("%w: %s. Nothing was changed. Restore the state folder from a backup, or run 'errand repair' to keep all that can be read",
		ErrDamaged, found[0])
}

// inspect reads every stored byte that is not verified, and changes none. A store is half made if it is new, or its creation was cut short.
func inspect(store string, verified *verifiedBlocks) (found []Damage, halfMade bool, err error) {
	var used bool
	for _, stream := range bus.Streams() {
		damage, last, err := inspectStream(store, stream, verified)
		if err != nil {
			return nil, false, fmt.Errorf("read the store: %w", err)
		}
		found, used = append(found, damage...), used || last > 0
	}
	if halfMade = !used && slices.ContainsFunc(found, Damage.inSettings); halfMade {
		found = slices.DeleteFunc(found, Damage.inSettings)
	}
	return found, halfMade, nil
}

// inspectStream also returns the highest sequence that the stream is known to have reached.
func inspectStream(store, stream string, verified *verifiedBlocks) (found []Damage, last uint64, err error) {
	folder := streamFolder(store, stream)
	note := func(path, problem string) { found = append(found, Damage{path, problem, stream}) }
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		note(folder, "is missing")
		return found, 0, nil
	}
	settings, settingsErr := readIfThere(filepath.Join(folder, settingsFile))
	sum, sumErr := readIfThere(filepath.Join(folder, sumFile))
	index, indexErr := readIfThere(filepath.Join(folder, blocksFolder, indexFile))
	paths, listErr := blockPaths(folder)
	if err := cmp.Or(settingsErr, sumErr, indexErr, listErr); err != nil {
		return nil, 0, err
	}
	if !newChecksummer(stream).settingsMatch(settings, sum) {
		note(filepath.Join(folder, settingsFile), "does not match its checksum")
	}
	blocks, err := surveyBlocks(stream, paths, verified)
	if err != nil {
		return nil, 0, err
	}
	for position, read := range blocks {
		// A torn write was never synced, unless records follow it. A power cut can leave a later block with none.
		if read.damaged || read.torn && slices.ContainsFunc(blocks[position+1:], func(later block) bool { return later.last > 0 }) {
			note(paths[position], "has records that cannot be read")
		}
		last = max(last, read.last)
	}
	if indexed := newChecksummer(stream).lastIndexed(index); indexed > last {
		note(filepath.Join(folder, blocksFolder, indexFile), fmt.Sprintf("counts %d records, and only those up to %d are there", indexed, last))
		last = indexed
	}
	return found, last, nil
}

// surveyBlocks reads blocks on every core, and keeps none of their records.
func surveyBlocks(stream string, paths []string, verified *verifiedBlocks) ([]block, error) {
	blocks, cores := make([]block, len(paths)), runtime.GOMAXPROCS(0)
	var readers errgroup.Group
	for first := range cores {
		readers.Go(func() (err error) {
			var buffer bytes.Buffer // one for all its blocks, which spares the collector the whole store
			for at := first; at < len(paths) && err == nil; at += cores {
				blocks[at], err = verified.survey(paths[at], func() (block, error) { return loadBlock(stream, paths[at], &buffer) })
				blocks[at].sound = nil
			}
			return err
		})
	}
	return blocks, readers.Wait()
}

// blockPaths returns a stream's blocks, oldest first.
func blockPaths(folder string) (paths []string, err error) {
	entries, err := os.ReadDir(filepath.Join(folder, blocksFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if path := filepath.Join(folder, blocksFolder, entry.Name()); blockNumber(path) > 0 {
			paths = append(paths, path)
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(blockNumber(a), blockNumber(b)) })
	return paths, nil
}

// blockNumber is zero for a file that is no block.
func blockNumber(path string) int {
	name, isBlock := strings.CutSuffix(filepath.Base(path), blockSuffix)
	if number, err := strconv.Atoi(name); isBlock && err == nil {
		return number
	}
	return 0
}

// loadBlock returns records that last until the buffer is used again.
func loadBlock(stream, path string, buffer *bytes.Buffer) (block, error) {
	file, err := os.Open(path)
	if err != nil {
		return block{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return block{}, err
	}
	buffer.Reset()
	buffer.Grow(int(info.Size()) + bytes.MinRead)
	if _, err := buffer.ReadFrom(file); err != nil {
		return block{}, err
	}
	return newChecksummer(fmt.Sprintf("%s-%d", stream, blockNumber(path))).readBlock(buffer.Bytes()), nil
}

func readIfThere(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}
