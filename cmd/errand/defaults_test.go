package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand/errand/internal/model/scripted"
)

func TestATildeIsTheHomeFolder(t *testing.T) {
	s := newShell(t, scripted.Steps(read, done))
	home := t.TempDir()
	s.state, s.env = filepath.Join(home, "state"), append(s.env, "HOME="+home, "ERRAND_STATE_DIR=~/state")
	defer s.stopBroker() // before its folder is removed
	s.errand(exitOK, "run", "--agent", "explore", "Look.")
	if _, err := os.Stat(filepath.Join(s.state, "broker.pid")); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(filepath.Join(s.workspace, "~")); err == nil {
		t.Error("the workspace has a folder named ~")
	}
}
