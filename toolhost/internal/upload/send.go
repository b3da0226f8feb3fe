// Package upload copies a person's folder to a toolhost. Contents travel in requests, and are not stored on the bus.
package upload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/secret"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// The limits of one folder.
const (
	maxFiles = 100_000
	maxBytes = 1 << 30
	// batchBytes keeps a request within one NATS message.
	batchBytes = 400 << 10
	// partOverhead is more than a part's hash and offset take.
	partOverhead = 100
)

var errTooLarge = fmt.Errorf("an upload takes up to %d files and %d MiB, and this folder has more. Nothing was sent: ignore what agents do not need, or upload a folder within it", maxFiles, maxBytes>>20)

// Summary says what an upload came to.
type Summary struct {
	Files, Sent int
	// TooLarge are the files that were left out, since no tool could read them.
	TooLarge []string
}

// Send has a toolhost's copy match the files that are neither ignored nor closed. Ask returns what the toolhost lacks.
func Send(ctx context.Context, files *workspace.Workspace, ask func(*pb.Upload) (missing []int32, err error)) (Summary, error) {
	paths, summary, err := list(ctx, files)
	if err != nil {
		return summary, err
	}
	manifest := new(pb.Manifest)
	for _, path := range paths {
		file, err := files.ReadNoFollow(path)
		if err != nil {
			return summary, err
		} else if file.Exists && !secret.HoldsPrivateKey(file.Content) { // that closes a file, whatever its name
			manifest.Files = append(manifest.Files, &pb.ManifestEntry{Path: path, Hash: bus.Hash(file.Content), Mode: uint32(file.Mode)})
		}
	}
	summary.Files = len(manifest.GetFiles())
	encoded, err := proto.Marshal(manifest)
	out := batch{ask: ask}
	if err = cmp.Or(err, out.add(encoded)); err != nil {
		return summary, err
	}
	missing, err := out.flush(bus.Hash(encoded))
	if err != nil || len(missing) == 0 {
		return summary, err
	}
	for _, at := range missing {
		if at < 0 || int(at) >= len(manifest.GetFiles()) {
			return summary, errors.New("the toolhost asks for a file that was not offered")
		}
		file, err := files.ReadNoFollow(manifest.GetFiles()[at].GetPath())
		if err = cmp.Or(err, out.add(file.Content)); err != nil {
			return summary, err
		}
		summary.Sent++
	}
	missing, err = out.flush(bus.Hash(encoded))
	if err == nil && len(missing) > 0 {
		err = errors.New("a file changed while it was being uploaded: try again")
	}
	return summary, err
}

// list reads no content, so that a folder past the limits is refused quickly.
func list(ctx context.Context, files *workspace.Workspace) (paths []string, summary Summary, err error) {
	var size int64
	err = workspace.View{Workspace: files}.Walk(ctx, ".", func(entry workspace.Entry) error {
		left := entry.Ignored || entry.Closed || !utf8.ValidString(entry.Path)
		if left && entry.Type.IsDir() {
			return fs.SkipDir
		} else if left || entry.Type&^fs.ModeSymlink != 0 {
			return nil
		}
		if info, err := os.Lstat(filepath.Join(files.Dir(), entry.Path)); err == nil && info.Size() > workspace.MaxFileBytes {
			summary.TooLarge = append(summary.TooLarge, entry.Path)
		} else if err == nil {
			paths, size = append(paths, entry.Path), size+info.Size()
		}
		if len(paths) > maxFiles || size > maxBytes {
			return errTooLarge
		}
		return nil
	})
	return paths, summary, err
}

// batch gathers contents into requests.
type batch struct {
	ask   func(*pb.Upload) ([]int32, error)
	parts []*pb.Part
	size  int
}

func (b *batch) add(content []byte) error {
	for hash, offset := bus.Hash(content), 0; ; {
		end := min(len(content), offset+batchBytes-b.size)
		b.parts, b.size = append(b.parts, &pb.Part{Hash: hash, Offset: int64(offset), Data: content[offset:end]}), b.size+end-offset+partOverhead
		if b.size >= batchBytes {
			if _, err := b.flush(""); err != nil {
				return err
			}
		}
		offset = end
		if offset == len(content) {
			return nil
		}
	}
}

func (b *batch) flush(manifest string) ([]int32, error) {
	parts := b.parts
	b.parts, b.size = nil, 0
	return b.ask(&pb.Upload{Parts: parts, Manifest: manifest})
}
