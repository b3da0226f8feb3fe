// Package version names this build.
package version

import (
	"cmp"
	"runtime/debug"
	"sync"
)

// release is set by the linker in a release build.
var release string

// String returns the release with its commit, or else the module version that Go recorded, which ends in the commit.
var String = sync.OnceValue(func() string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		recorded = info.Main.Version
	}
	return cmp.Or(release, recorded, "devel")
})
