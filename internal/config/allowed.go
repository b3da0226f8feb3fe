package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/text"
)

const maxAllowedBytes = 1 << 20

// AllowedFile lists, one to a line, the paths of a workspace for which a person chose "always allow".
type AllowedFile string

// AllowedPaths returns the list of the workspace in dir, whose links must be resolved.
func AllowedPaths(dir, stateDir string) AllowedFile {
	return AllowedFile(filepath.Join(stateDir, "allowed", ids.Digest(dir)+".txt"))
}

// GrantedAccess returns the list of hosts and files that a person has granted for good, in the same workspace.
// Each line is "host NAME" or "read PATH".
func GrantedAccess(dir, stateDir string) AllowedFile {
	return AllowedFile(filepath.Join(stateDir, "allowed", ids.Digest(dir)+".access.txt"))
}

// Load returns the paths. A missing file has none.
func (f AllowedFile) Load() ([]string, error) {
	file, err := os.Open(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := text.Read(file, maxAllowedBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f, err)
	}
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' }), nil
}

// Add appends paths to the list.
func (f AllowedFile) Add(paths []string) error {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(string(f), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString("\n" + strings.Join(paths, "\n")) // an editor may have dropped the last line's end
	return errors.Join(err, file.Close())
}
