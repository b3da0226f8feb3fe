package tools

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// InScope says why a run may not change a file, if its scope leaves that out.
func InScope(grant *pb.Grant, file string) error {
	if scope := grant.GetScope(); len(scope) > 0 && !Matches(scope, file) {
		return fmt.Errorf("%s is outside your scope (%s): leave it, and say in your answer what it needs", file, strings.Join(scope, ", "))
	}
	for _, glob := range grant.GetDenyWrite() {
		if Matches([]string{glob}, file) || !strings.Contains(glob, "/") && Matches([]string{"**/" + glob}, file) {
			return fmt.Errorf("your agent file forbids changes to %s (%s): leave it, and say in your answer what it needs", file, glob)
		}
	}
	return nil
}

// Matches reports whether a glob covers a file, or names a folder that holds it.
func Matches(globs []string, file string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		glob = path.Clean(glob)
		return workspace.NewGlob(glob).Match(file) || glob == "." || strings.HasPrefix(norm.NFC.String(file)+"/", norm.NFC.String(glob)+"/")
	})
}
