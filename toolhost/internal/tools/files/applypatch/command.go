package applypatch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// Commands are the names under which a sandbox has this very program.
var Commands = []string{"apply_patch", "applypatch"}

// init takes over when the program is run under one of those names, so that any program that embeds a toolhost has the command.
func init() {
	if len(os.Args) == 0 || !slices.Contains(Commands, filepath.Base(os.Args[0])) {
		return
	}
	if err := command(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "apply_patch:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func command(args []string) error {
	if len(args) == 0 {
		input, err := io.ReadAll(os.Stdin)
		args = []string{string(input)}
		if err != nil {
			return err
		}
	}
	changes, summary, err := Plan(args[0], openOnDisk, secret.NewMasker(nil))
	if err != nil {
		return err
	}
	for i, change := range changes {
		if err := put(change.Path, change.After); err != nil {
			for _, done := range changes[:i] {
				err = errors.Join(err, put(done.Path, done.Before))
			}
			return err
		}
	}
	fmt.Println(summary)
	return nil
}

func openOnDisk(name string) (string, workspace.File, error) {
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return filepath.Clean(name), workspace.File{}, nil
	} else if err != nil {
		return "", workspace.File{}, err
	}
	content, err := os.ReadFile(name)
	return filepath.Clean(name), workspace.File{Content: content, Mode: info.Mode().Perm(), Exists: true}, err
}

func put(name string, file workspace.File) error {
	if !file.Exists {
		return os.Remove(name)
	}
	return cmp.Or(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, file.Content, file.Mode))
}
