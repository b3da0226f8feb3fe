package tui

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	tea "charm.land/bubbletea/v2"
)

// openEditor hands a content to the person's own editor, in a file of that name. Use gets what they saved.
// The file is removed afterwards, unless use calls keep, which returns its path.
func (m *model) openEditor(name string, content []byte, use func(saved []byte, keep func() string) tea.Cmd) tea.Cmd {
	dir, err := os.MkdirTemp("", "errand-edit-")
	file := filepath.Join(dir, name)
	if err == nil {
		err = os.WriteFile(file, content, 0o600)
	}
	if err != nil {
		m.complain(err)
		return nil
	}
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")
	return tea.ExecProcess(exec.Command("sh", "-c", editor+` "$1"`, "sh", file), func(failure error) tea.Msg {
		saved, err := os.ReadFile(file) // by name, since editors replace the file
		return then(func() (next tea.Cmd) {
			kept := false
			if err := cmp.Or(failure, err); err != nil {
				m.complain(fmt.Errorf("the editor (%s, from $VISUAL or $EDITOR): %w", editor, err))
			} else {
				next = use(saved, func() string { kept = true; return file })
			}
			if !kept {
				_ = os.RemoveAll(dir) // the system clears what is left
			}
			return next
		})
	})
}
