// Package search finds lines and files in a view of the workspace, in the order of its walk.
package search

import (
	"bytes"
	"context"
	"io/fs"
	"runtime"
	"sync"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const (
	// batchSize files mostly share a folder, which a worker then opens once.
	batchSize = 64
	// maxWorkers is where more threads only contend in the kernel.
	maxWorkers = 12
	// sniffBytes is how far git looks for the NUL that marks a file as binary.
	sniffBytes = 8000
)

// Found is what a search found, and what it could not look at.
type Found struct {
	Hits []Hit
	// Unread are the files that were UTF-16, were too large or could not be opened.
	Unread []string
}

type batch struct {
	paths []string
	found chan Found
}

// Grep returns the first hits, up to limit, in the files under dir that include
// accepts. It skips links, binary files and secrets.
func Grep(ctx context.Context, v workspace.View, dir string, include func(path string) bool, pattern *Pattern, limit int) (Found, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	work, inOrder := make(chan batch, 4*workers), make(chan batch, 8*workers)
	var walkErr error
	running.Go(func() {
		defer close(work)
		defer close(inOrder)
		walkErr = inBatches(ctx, v, dir, include, func(paths []string) {
			b := batch{paths, make(chan Found, 1)}
			select {
			case inOrder <- b:
				work <- b
			case <-ctx.Done():
			}
		})
	})
	for range workers {
		running.Go(func() {
			reader := v.Reader()
			defer reader.Close()
			for b := range work {
				b.found <- pattern.inFiles(ctx, reader, b.paths, limit)
			}
		})
	}

	var all Found
	for b := range inOrder {
		found := <-b.found
		all.Hits, all.Unread = append(all.Hits, found.Hits...), append(all.Unread, found.Unread...)
		if len(all.Hits) >= limit {
			all.Hits = all.Hits[:limit]
			return all, ctx.Err()
		}
	}
	if walkErr != nil {
		return Found{}, walkErr
	}
	return all, ctx.Err()
}

func inBatches(ctx context.Context, v workspace.View, dir string, include func(string) bool, send func([]string)) error {
	paths := make([]string, 0, batchSize)
	err := v.Walk(ctx, dir, func(entry workspace.Entry) error {
		if entry.Ignored || entry.Closed {
			return fs.SkipDir
		}
		if entry.Type.IsRegular() && include(entry.Path) {
			paths = append(paths, entry.Path)
			if len(paths) == batchSize {
				send(paths)
				paths = make([]string, 0, batchSize)
			}
		}
		return nil
	})
	send(paths)
	return err
}

func (p *Pattern) inFiles(ctx context.Context, reader *workspace.Reader, paths []string, limit int) Found {
	var found Found
	for _, path := range paths {
		if len(found.Hits) == limit || ctx.Err() != nil {
			break
		}
		if file, err := reader.Read(path); err != nil || workspace.IsUTF16(file.Content) {
			found.Unread = append(found.Unread, path)
		} else {
			found.Hits = append(found.Hits, p.In(ctx, path, file.Content, limit-len(found.Hits))...)
		}
	}
	return found
}

// In returns the first hits in one file, up to limit. A binary file or a secret has none.
func (p *Pattern) In(ctx context.Context, path string, content []byte, limit int) []Hit {
	if bytes.IndexByte(content[:min(len(content), sniffBytes)], 0) >= 0 {
		return nil
	}
	hits := p.match(ctx, content, limit)
	// Most files have no hit, and are spared these two passes.
	if len(hits) == 0 || bytes.IndexByte(content, 0) >= 0 || secret.HoldsPrivateKey(content) {
		return nil
	}
	for i := range hits {
		hits[i].Path = path
	}
	return hits
}
