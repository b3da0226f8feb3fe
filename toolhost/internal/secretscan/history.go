package secretscan

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// historySearch is one search of a repository's commits for versions of its settings files.
type historySearch struct {
	began time.Time
	done  chan struct{}
	// These may be read once done is closed.
	values []secret.Value
	err    error
}

func searchHistory(ctx context.Context, top, stateDir string) *historySearch {
	h := &historySearch{began: time.Now(), done: make(chan struct{})}
	go func() {
		defer close(h.done)
		var blobs []string
		blobs, h.err = settingsBlobs(ctx, top, filepath.Join(stateDir, "history", ids.Digest(top)+".json"))
		if len(blobs) > 0 {
			h.values, h.err = valuesOf(ctx, top, blobs)
		}
	}()
	return h
}

func (h *historySearch) ended() bool {
	select {
	case <-h.done:
		return true
	default:
		return false
	}
}

// searched is how far a history has been searched, so that each commit is looked at once. It holds object ids, and no secret.
type searched struct {
	Tips  []string `json:"tips"`
	Blobs []string `json:"blobs"`
}

// settingsBlobs returns the id of every version of a settings file in any commit.
func settingsBlobs(ctx context.Context, top, cacheFile string) ([]string, error) {
	var known searched
	if content, err := os.ReadFile(cacheFile); err == nil && json.Unmarshal(content, &known) != nil {
		known = searched{}
	}
	refs, _ := workspace.Git(ctx, top, "show-ref", "--head", "--hash").Output() // it fails if there is no commit
	tips := strings.Fields(string(refs))
	if slices.Equal(tips, known.Tips) || len(tips) == 0 {
		return known.Blobs, ctx.Err()
	}
	log := workspace.Git(ctx, top, slices.Concat([]string{
		"log", "--all", "--ignore-missing", "--stdin", "--full-history", "--root", "--diff-merges=first-parent",
		"--raw", "--no-abbrev", "--no-renames", "--no-show-signature", "--format=", "-z", "--",
	}, secret.SettingsPathspecs())...)
	var excluded strings.Builder
	for _, tip := range known.Tips {
		excluded.WriteString("^" + tip + "\n")
	}
	log.Stdin = strings.NewReader(excluded.String())
	changes, err := log.Output()
	if err != nil {
		return nil, err
	}
	// Each change is ":OLDMODE NEWMODE OLD NEW STATUS", and then its path.
	for change := range slices.Chunk(strings.Split(string(changes), "\x00"), 2) {
		if fields := strings.Fields(change[0]); len(change) == 2 && len(fields) == 5 && strings.HasPrefix(fields[1], "100") && secret.IsSettingsFile(change[1]) {
			known.Blobs = append(known.Blobs, fields[3])
		}
	}
	slices.Sort(known.Blobs)
	known.Tips, known.Blobs = tips, slices.Compact(known.Blobs)
	if content, err := json.Marshal(known); err == nil && os.MkdirAll(filepath.Dir(cacheFile), 0o700) == nil {
		_ = renameio.WriteFile(cacheFile, content, 0o600) // without it, the next search starts over
	}
	return known.Blobs, nil
}

func valuesOf(ctx context.Context, top string, blobs []string) (values []secret.Value, err error) {
	show := workspace.Git(ctx, top, "cat-file", "--batch=%(objectsize)")
	show.Stdin = strings.NewReader(strings.Join(blobs, "\n") + "\n")
	printed, err := show.Output()
	for rest := string(printed); rest != ""; {
		var header string
		header, rest, _ = strings.Cut(rest, "\n")
		size, missing := strconv.Atoi(header)
		if missing != nil || size >= len(rest) { // git has pruned it, so no command can read it either
			continue
		}
		if size <= maxFileBytes {
			values = append(values, secret.Values(rest[:size])...)
		}
		rest = rest[size+1:]
	}
	return values, err
}
