package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/text"
	"github.com/errand/errand/toolhost/internal/workspace"
)

const checkTimeout = 10 * time.Minute

// Setup prepares the ignored files that a check needs, such as its dependencies.
type Setup struct {
	Program []string
	// View is all that it may see, and Key a hash of that. Its result is kept under the key.
	View workspace.View
	Key  string
	// Optional is set if the check is worth running even if it fails.
	Optional bool
}

// Check runs a check on a view. Nothing that an agent's commands left is there, since they could forge its tools: it
// starts from the first of the setups that succeeds, if there are any. A non-zero exit, a limit and a missing program are
// Outcomes; an error means that the check did not get to decide.
func (r *Runner) Check(ctx context.Context, v workspace.View, check config.Check, setups []Setup, command Command) (Outcome, error) {
	if err := r.ChecksAvailable(); err != nil {
		return Outcome{}, err
	}
	if len(check.Command) == 0 {
		return Outcome{}, errors.New("the check has no command")
	}
	release, err := acquire(ctx, r.checkSlots)
	if err != nil {
		return Outcome{}, err
	}
	defer release()
	command.Timeout = cmp.Or(check.Timeout.Duration, checkTimeout)
	session := &Session{runner: r, check: &check}
	var note string
	var refused []string
	for i, setup := range setups {
		prepared := &Session{runner: r, check: &check, key: setupKey(setup)}
		lock, _ := r.setups.LoadOrStore(prepared.key, make(chan struct{}, 1))
		unlock, err := acquire(ctx, lock.(chan struct{}))
		if err != nil {
			return Outcome{}, err
		}
		defer unlock()
		defer prepared.Close()
		outcome, err := prepared.setUp(ctx, setup, command)
		if err == nil && prepared.ready {
			session.parent = prepared
			break
		}
		switch line := strings.Join(setup.Program, " "); {
		case err == nil && i < len(setups)-1:
		case err == nil && setup.Optional:
			note = "Installing the dependencies for this check failed, with `" + line + "`:\n" + text.Tail(outcome.Summary(), 2000)
		default:
			outcome.Notes = append(outcome.Notes, "That was the check's setup, `"+line+"`. The check itself did not run.")
			return outcome, err
		}
		refused = outcome.Refused
	}
	defer session.Close()
	outcome, err := session.execute(ctx, v, check.Command, command)
	if note != "" && !outcome.Passed() {
		outcome.Notes, outcome.Refused = append(outcome.Notes, note), append(outcome.Refused, refused...)
	}
	return outcome, err
}

func setupKey(setup Setup) string { return fmt.Sprintf("setup %q %s", setup.Program, setup.Key) }

// HasSetup reports whether a setup's result is stored.
func (r *Runner) HasSetup(setup Setup) bool {
	saved, _ := (&environment{dir: r.environments.lastingDir(setupKey(setup))}).load()
	return saved.Ready
}

// setUp runs a setup, unless the session's environment has its result.
func (s *Session) setUp(ctx context.Context, setup Setup, command Command) (Outcome, error) {
	if err := s.open(ctx, setup.View); err != nil || s.ready {
		return Outcome{}, err
	}
	outcome, err := s.execute(ctx, setup.View, setup.Program, command)
	if err == nil {
		_, err = s.layer.Touched(ctx, setup.View)
	}
	s.ready = err == nil && outcome.Passed()
	if !s.ready {
		s.discard()
	}
	return outcome, err
}
