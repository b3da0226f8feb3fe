package toolhost

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/forge"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/files"
	"github.com/errand/errand/toolhost/internal/tools/web"
)

// settings are one version of the user's configuration, with what is derived from it.
type settings struct {
	*config.File
	// broken is why the file cannot be used as it is now. The rest is then from its last good version.
	broken error
	// noShell says why agents get no shell, or is nil.
	noShell error
	// plainTools need nothing of the workspace but what a call brings.
	plainTools []tools.Tool
	forges     *forge.Forges
}

// settings returns the user's configuration as it is now. It is the same value until the file changes.
func (p *process) settings() *settings {
	file, broken := p.User.Current()
	p.reload.Lock()
	defer p.reload.Unlock()
	earlier := p.latest
	if earlier != nil && earlier.File == file && errors.Is(p.latestErr, broken) {
		return earlier
	}
	next := &settings{File: file, broken: broken, noShell: p.noShell(file), plainTools: files.Tools()}
	if pages, err := web.New(file.Web, p.Getenv); err != nil {
		next.broken = cmp.Or(next.broken, err)
	} else {
		next.plainTools = slices.Concat(next.plainTools, pages.Tools(p.mayFetch))
	}
	if earlier != nil && reflect.DeepEqual(earlier.Forges, file.Forges) {
		next.forges = earlier.forges // they remember their rate limits
	} else {
		next.forges = forge.New(file.Forges, p.Getenv)
	}
	p.latest, p.latestErr = next, broken
	return next
}
