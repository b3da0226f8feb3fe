package config

import (
	"os"
	"os/user"
	"strings"
)

// ExpandHome replaces a leading ~ with the home folder, as a shell would. No shell has seen a path
// that comes from a variable in a service file, an editor's settings or a quoted argument.
func ExpandHome(path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	if home, err := os.UserHomeDir(); err == nil {
		return home + path[1:]
	}
	if account, err := user.Current(); err == nil {
		return account.HomeDir + path[1:]
	}
	return path
}
