package toolhost

import (
	"fmt"
	"runtime"
	"time"
)

// situation tells agents what a person at this folder would know without asking.
func (h *host) situation(s *settings) string {
	system := runtime.GOOS
	if system == "darwin" {
		system = "macOS"
	}
	told := fmt.Sprintf("- Folder: %q\n- System: %s on %s\n- Date: %s", h.files.Dir(), system, runtime.GOARCH, time.Now().Format("Monday 2006-01-02"))
	if s.noShell != nil {
		told += "\n- You have no shell. If the job needs one, tell the user why: " + s.noShell.Error()
	}
	if h.checkout != nil {
		return told + fmt.Sprintf("\n- Git: a fresh checkout of commit %.12s. What git ignores, such as installed dependencies, is not here", h.checkout.GetCommit())
	}
	if branch, inRepository := h.files.Branch(); branch != "" {
		return told + fmt.Sprintf("\n- Git: on branch %.200q", branch)
	} else if inRepository {
		return told + "\n- Git: on no branch"
	}
	return told + "\n- Git: this is no repository"
}
