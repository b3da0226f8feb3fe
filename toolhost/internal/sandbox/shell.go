package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/toolhost/internal/sandbox/gitview"
	"github.com/errand/errand/toolhost/internal/sandbox/layer"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// One command may change so many files, of so many bytes together.
const (
	maxChanges     = 10_000
	maxChangeBytes = 256 << 20
)

// IgnoredStays is told of a command whose changes are dropped.
const IgnoredStays = "What it did to ignored files and /tmp is not undone: your later commands see it, and it is never proposed."

// Change is what a command did to one path of its view.
type Change struct {
	Path          string
	Before, After workspace.File
}

// Dropped is a change that is not kept.
type Dropped struct{ Path, Reason string }

// Run carries a command out, and returns what it changed unless it was cut off. An error means that it did not get to its end.
func (s *Session) Run(ctx context.Context, v workspace.View, command Command) (Outcome, error) {
	_, err := s.runner.bwrap()
	if err := s.runner.noShell(err); err != nil {
		return Outcome{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return Outcome{}, errors.New("the run has ended")
	}
	release, err := acquire(ctx, s.runner.commandSlots)
	if err != nil {
		return Outcome{}, err
	}
	defer release()
	outcome, err := s.execute(ctx, v, Line(tellPipeline+gitview.WithDraftInDiffs(command.Line)), command)
	if err == nil {
		err = s.collect(ctx, v, command, &outcome)
	}
	if err != nil || outcome.overran {
		s.reset() // nobody knows what is in it now, or it is too large
	}
	return outcome, err
}

// tellPipeline has bash say so when "test | tail" ends well although the test failed. Status 141 is a writer that head cut short.
const tellPipeline = `[ -z "$BASH" ] || trap 'set -- $? "${PIPESTATUS[@]}"; [[ $1 != 0 || " ${*:2} " =~ ^(\ (0|141))*\ $ ]] || echo "[A part of the last pipeline failed. The statuses: ${*:2}]"' EXIT; `

// Line returns the program and arguments that carry out a command line.
func Line(line string) []string { return []string{interpreter(), "-c", line} }

func interpreter() string {
	for _, bash := range []string{"/usr/bin/bash", "/bin/bash"} {
		if _, err := os.Stat(bash); err == nil {
			return bash
		}
	}
	return shell
}

func (s *Session) collect(ctx context.Context, v workspace.View, command Command, outcome *Outcome) error {
	if outcome.overran {
		return nil
	}
	touched, err := s.scratch.layer.Touched(ctx, v)
	if err != nil {
		return fmt.Errorf("find what the command changed: %w", err)
	}
	s.keepOutput(outcome)
	if outcome.CutOff != "" {
		outcome.Notes = append(outcome.Notes, IgnoredStays)
		return nil
	}
	if gitview.Stashed(s.scratch.git()) { // the files lack what is in it, the user's uncommitted work too
		outcome.Notes = append(outcome.Notes, "No change entered your draft: the command left a stash, which ends with it. What it stashed is back in place. "+
			"Pop a stash in the same command, whatever fails: git stash; ...; git stash pop", IgnoredStays)
		outcome.Discarded = true
		return nil
	}
	if gitview.Changed(s.scratch.git()) {
		outcome.Notes = append(outcome.Notes, "Git is for reading: commits, branches and stashes end with the command. Only changes to files are kept.")
	}
	size, unkept := 0, destinations{byContent: map[[sha256.Size]byte]string{}}
	for _, name := range touched {
		before, after, err := s.scratch.layer.Change(v, name)
		if err == nil && command.Refuse != nil && !layer.Same(before, after) {
			err = command.Refuse(name)
		}
		if err == nil && !layer.Same(before, after) && s.repository.IsStoredForm(ctx, name, after.Content) {
			err = errors.New("git put its stored form there, such as an LFS pointer or ciphertext, since filters do not run in the sandbox")
		}
		switch {
		case err != nil:
			outcome.Dropped = append(outcome.Dropped, Dropped{name, err.Error()})
			if s.scratch.layer.Wrote(name) {
				unkept.add(name, before, after)
			}
		case !layer.Same(before, after):
			outcome.Changes, size = append(outcome.Changes, Change{name, before, after}), size+len(before.Content)+len(after.Content)
		}
		if len(outcome.Changes) > maxChanges || size > maxChangeBytes {
			outcome.Changes, outcome.Dropped, outcome.Discarded = nil, nil, true
			outcome.Notes = append(outcome.Notes, fmt.Sprintf("No change was kept: one command may change %d files, of %d MiB together, and this one touched %d, such as %.200q. "+
				"Put build output in .gitignore, or work in parts.", maxChanges, maxChangeBytes>>20, len(touched), name))
			break
		}
	}
	unkept.keepMovesWhole(s.scratch.layer, outcome)
	if !outcome.Discarded {
		s.collectIndex(ctx, v, command, outcome)
	}
	return ctx.Err()
}

// keepOutput leaves long output where the run's next command can page through it.
func (s *Session) keepOutput(outcome *Outcome) {
	if !outcome.output.long() {
		return
	}
	// Named by its content, so that a command which prints the same again has the same result, and a loop is noticed.
	name, dir := "errand-output-"+ids.Digest(outcome.Whole())[:6]+".txt", "/tmp"
	if _, unsandboxed := s.runner.bwrap(); unsandboxed != nil {
		dir = s.scratch.tmp()
	}
	tmp, err := os.OpenRoot(s.scratch.tmp()) // the command may have left a link there
	if err != nil {
		return
	}
	defer tmp.Close()
	_ = tmp.RemoveAll(name)
	if tmp.WriteFile(name, []byte(outcome.Whole()), 0o644) == nil {
		outcome.keptAt = dir + "/" + name
	}
}
