package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/contexts"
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

// Run carries a command out, and returns what it changed unless it was cut off.
// An error means that it did not get to its end. The outcome then has what it had printed.
func (s *Session) Run(ctx context.Context, v workspace.View, command Command) (Outcome, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.runner.proven()
	if err := s.runner.noShell(err); err != nil {
		return Outcome{}, err
	}
	release, err := acquire(ctx, s.runner.commandSlots)
	if err != nil {
		return Outcome{}, err
	}
	defer release()
	if err := s.open(ctx, v); err != nil {
		return Outcome{}, err
	}
	outcome, err := s.runAndCollect(ctx, v, command)
	if outcome.overran {
		s.discard()
	}
	return outcome, err
}

func (s *Session) runAndCollect(ctx context.Context, v workspace.View, command Command) (Outcome, error) {
	shown, err := s.show(ctx, v, command.Git)
	defer shown.close()
	defer s.hide(shown)
	if err == nil {
		err = s.restoreGit(ctx, v, shown, command)
	}
	if err != nil {
		return Outcome{}, err
	}
	if repositories := shown.visible(); len(repositories) > 0 {
		_, _, _ = s.noteIndex(ctx, repositories[0]) // collectIndex tells of an error
	}
	outcome, err := s.runIn(ctx, v, shown, commandLine(command), command)
	if err != nil {
		outcome.CutOff = "Stopped."
	}
	// Even a stopped command's leftovers must be found, so that the next one does not see them.
	collecting, cancel := contexts.Linger(ctx, time.Minute)
	defer cancel()
	s.captureGit(collecting, v, shown, command, &outcome)
	s.hide(shown)
	if failure := s.checkLayerInPlace(); failure != nil {
		return outcome, failure
	}
	if failure := s.collect(collecting, v, shown, command, &outcome); failure != nil {
		s.discard() // nobody knows what is in it now
		return outcome, failure
	}
	return outcome, err
}

func commandLine(command Command) []string {
	return Line(tellPipeline + gitview.WithDraftInDiffs(command.Line))
}

// detaches matches a command line that may leave a process running on purpose.
var detaches = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|[^&>|<])&($|[^&>])|\b(nohup|setsid|disown)\b|\s(-d|--daemon\w*|--detach|start)\b`)
})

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

func (s *Session) collect(ctx context.Context, v workspace.View, shown *shown, command Command, outcome *Outcome) error {
	if outcome.overran {
		return nil
	}
	touched, err := s.layer.Touched(ctx, v)
	if err != nil {
		return fmt.Errorf("find what the command changed: %w", err)
	}
	if err := s.collectSurroundings(ctx, shown, outcome); err != nil {
		return fmt.Errorf("find what the command changed: %w", err)
	}
	if outcome.output == nil { // it never started
		return nil
	}
	s.keepOutput(outcome)
	if outcome.leftProcesses && detaches().MatchString(command.Line) {
		outcome.Notes = append(outcome.Notes, "What it left running was killed when it ended. To keep a server running, call shell with `background` set.")
	}
	if outcome.CutOff != "" {
		outcome.Notes = append(outcome.Notes, IgnoredStays)
		return nil
	}
	size, unkept := 0, destinations{byContent: map[[sha256.Size]byte]string{}}
	for _, name := range touched {
		before, after, err := s.layer.Change(v, name)
		if err == nil && command.Refuse != nil && !layer.Same(before, after) {
			err = command.Refuse(name)
		}
		if err == nil && !layer.Same(before, after) && shown.repositories[0].IsStoredForm(ctx, name, after.Content) {
			err = errors.New("git put its stored form there, such as an LFS pointer or ciphertext, since filters do not run in the sandbox")
		}
		switch {
		case err != nil:
			outcome.Dropped = append(outcome.Dropped, Dropped{name, err.Error()})
			if s.layer.Wrote(name) {
				unkept.add(name, before, after)
			}
		case !layer.Same(before, after):
			outcome.Changes, size = append(outcome.Changes, Change{name, before, after}), size+len(before.Content)+len(after.Content)
		}
		if len(outcome.Changes) > maxChanges || size > maxChangeBytes {
			outcome.Changes, outcome.Git, outcome.Dropped, outcome.Discarded = nil, nil, nil, true
			outcome.Notes = append(outcome.Notes, fmt.Sprintf("No change was kept: one command may change %d files, of %d MiB together, and this one touched %d, such as %.200q. "+
				"Put build output in .gitignore, or work in parts.", maxChanges, maxChangeBytes>>20, len(touched), name))
			break
		}
	}
	unkept.keepMovesWhole(s.layer, outcome)
	if repositories := shown.visible(); !outcome.Discarded && len(repositories) > 0 {
		s.collectIndex(ctx, v, repositories[0], command, outcome)
	}
	return ctx.Err()
}

// collectSurroundings names what the command changed in the rest of the repository, which the next command sees put back.
func (s *Session) collectSurroundings(ctx context.Context, shown *shown, outcome *Outcome) error {
	if shown.around == nil {
		return nil
	}
	around, up := workspace.View{Workspace: shown.around}, strings.Repeat("../", strings.Count(s.surroundings.Skip, "/")+1)
	touched, err := s.surroundings.Touched(ctx, around)
	for _, name := range touched {
		if s.surroundings.Differs(around, name) {
			outcome.Dropped = append(outcome.Dropped, Dropped{up + name, "it is outside the workspace"})
		}
	}
	return err
}

// keepOutput leaves long output where the run's next command can page through it.
func (s *Session) keepOutput(outcome *Outcome) {
	if !outcome.output.long() {
		return
	}
	// Named by its content, so that a command which prints the same again has the same result, and a loop is noticed.
	name, dir := "errand-output-"+ids.Digest(outcome.Whole())[:6]+".txt", "/tmp"
	if !s.backend.remaps() {
		dir = s.env.tmp()
	}
	source, _ := s.privateFolder(s.env.tmp()) // it is mounted already
	tmp, err := s.space.OpenRoot(source)      // the command may have left a link there
	if err != nil {
		return
	}
	defer tmp.Close()
	_ = tmp.RemoveAll(name)
	if tmp.WriteFile(name, []byte(outcome.Whole()), 0o644) == nil {
		outcome.keptAt = dir + "/" + name
	}
}
