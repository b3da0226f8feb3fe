package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/errand/errand/toolhost/internal/workspace"
)

const seatbeltProgram = "/usr/bin/sandbox-exec"

// seatbelt is the backend for macOS. It cannot remap paths, so commands work in a copy, and the real workspace is out of reach.
type seatbelt struct{}

func findSeatbelt() (backend, error) {
	if _, err := os.Stat(seatbeltProgram); err != nil {
		return nil, fmt.Errorf("macOS has no Seatbelt here: %w", err)
	}
	return seatbelt{}, nil
}

func (seatbelt) describe() string          { return "Seatbelt" }
func (seatbelt) remaps() bool              { return false }
func (seatbelt) open(space) (space, error) { return host{}, nil }

func (seatbelt) confine(p *process, l *layout, own []mount) error {
	mounts := l.with(own)
	p.env["HOME"] = l.env.home()
	// Tools look for their installs and caches under the home folder, or where a variable says.
	home, err := os.OpenRoot(l.env.home())
	if err != nil {
		return err
	}
	defer home.Close()
	for _, m := range mounts {
		if name, inHome := workspace.Within(l.home, m.target); inHome && (m.kind == readOnly || m.kind == cache) {
			_ = errors.Join(home.MkdirAll(path.Dir(name), 0o755), home.Symlink(m.source, name)) // an earlier command has it already
		}
		for variable, value := range p.env {
			if m.kind == cache && value == m.target {
				p.env[variable] = m.source
			}
		}
	}
	p.wrapper = seatbeltArguments(mounts, l.hidden, p.proxyPort)
	return nil
}

// seatbeltBase denies all but what any program needs to start. A later rule overrides an earlier one.
const seatbeltBase = `(version 1)
(deny default)
(import "system.sb")
(allow process-exec process-fork sysctl-read ipc-posix-sem pseudo-tty file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.trustd.agent"))
(allow file-read* (subpath "/System") (subpath "/Library/Developer") (subpath "/Library/Java") (subpath "/Applications/Xcode.app")
  (subpath "/private/etc/ssl") (subpath "/private/var/select") (subpath "/private/var/db/timezone"))
(allow file-read* file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow network-bind network-inbound (local ip "localhost:*"))
`

// seatbeltArguments passes paths as parameters, so that none can be read as a rule.
// The loopback is the host's own, so commands may connect only to the proxy.
func seatbeltArguments(mounts []mount, hidden []string, proxyPort int) []string {
	arguments := []string{seatbeltProgram}
	var profile strings.Builder
	profile.WriteString(seatbeltBase)
	rule := func(verdict, path string) {
		name := fmt.Sprint("PATH", len(arguments)/2)
		arguments = append(arguments, "-D", name+"="+path)
		fmt.Fprintf(&profile, "(%s (subpath (param %q)))\n", verdict, name)
	}
	for _, m := range mounts {
		if m.kind == readOnly {
			rule("allow file-read*", m.source)
		}
	}
	for _, path := range hidden {
		rule("deny file-read*", path)
	}
	for _, m := range mounts { // these lie in the state folder, which is hidden
		if m.kind == writable || m.kind == cache || m.kind == private {
			rule("allow file-read* file-write*", m.source)
			fmt.Fprintf(&profile, "(deny file-write-unlink (literal (param \"PATH%d\")))\n", len(arguments)/2-1) // or a link could take its place
		}
	}
	fmt.Fprintf(&profile, "(allow network-outbound (remote ip \"localhost:%d\"))\n", proxyPort)
	return append(arguments, "-p", profile.String(), "--")
}
