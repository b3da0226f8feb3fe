package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/toolhost/internal/tools/files/applypatch"

	"github.com/errand/errand/toolhost/internal/sandbox/namespace"
)

// namespaces is started once for the whole process.
var namespaces = sync.OnceValues(namespace.Start)

// bubblewrap is the backend for Linux. errand mounts the overlays, so any version will do.
type bubblewrap struct{ program string }

func findBubblewrap(path string) (backend, error) {
	for _, dir := range filepath.SplitList(path) {
		if program, err := exec.LookPath(filepath.Join(dir, "bwrap")); err == nil && filepath.IsAbs(program) {
			return bubblewrap{program}, nil
		}
	}
	return nil, errors.New("bubblewrap is not installed (apt install bubblewrap, dnf install bubblewrap)")
}

func (bubblewrap) describe() string { return "bubblewrap" }
func (bubblewrap) remaps() bool     { return true }

func (bubblewrap) open(sharing space) (space, error) {
	helper, err := namespaces()
	if err != nil {
		return nil, fmt.Errorf("make a user namespace: %w", err)
	}
	shared, _ := sharing.(*namespace.Space)
	opened, err := helper.Open(shared)
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (b bubblewrap) confine(p *process, l *layout, mounts []mount) error {
	// The network is the space's. Without --cap-drop, root would keep its powers.
	// With --as-pid-1, bubblewrap ends only after every process in it has.
	p.wrapper = []string{b.program, "--unshare-all", "--share-net", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1", "--chdir", p.dir}
	if self, err := os.Executable(); err == nil {
		const commands = "/.errand/bin"
		for _, name := range applypatch.Commands {
			p.wrapper = append(p.wrapper, "--ro-bind-try", self, commands+"/"+name)
		}
		p.env["PATH"] += ":" + commands
	}
	addMounts(p, l.with(mounts))
	// The variables are for the command only, and not for bubblewrap, which runs outside the sandbox.
	for _, name := range slices.Sorted(maps.Keys(p.env)) {
		p.wrapper = append(p.wrapper, "--setenv", name, p.env[name])
	}
	p.dir, p.env = "/", nil
	return nil
}

// System files up to this size and number are copied in, and not bound. Others are bound, since a copy loses its mode and later changes.
const maxCopiedFileBytes, maxCopiedFiles = 256 << 10, 32

// addMounts binds as little as it can: bubblewrap reads the whole mount table again for each bind, which is most of a command's start.
func addMounts(p *process, mounts []mount) {
	arguments := []string{"--proc", "/proc", "--dev", "/dev"}
	for i, m := range mounts {
		above, covered := innermost(mounts[:i], m.target)
		switch m.kind {
		case readOnly:
			switch {
			case covered && above.kind == readOnly && above.source == above.target && m.source == m.target: // an outer bind has it
			case !covered && slices.Contains(systemPaths(), m.source) && isSmallDataFile(m.source) && len(p.copiedFiles) < maxCopiedFiles:
				arguments = append(arguments, "--file", p.copyIn(m.source), m.target)
			default:
				arguments = append(arguments, "--ro-bind-try", m.source, m.target)
			}
		case writable, cache, private:
			arguments = append(arguments, "--bind", m.source, m.target)
		case empty:
			arguments = append(arguments, "--tmpfs", m.target)
		case symlink:
			// Inside something of the host's the link is there already, and in a private folder makeLinks has put it.
			if !covered {
				arguments = append(arguments, "--symlink", m.source, m.target)
			}
		}
	}
	// These two are in memory, where no limit would count what is written.
	p.wrapper = slices.Concat(p.wrapper, arguments, []string{"--remount-ro", "/", "--remount-ro", "/dev"})
}

func isSmallDataFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 == 0 && info.Size() <= maxCopiedFileBytes && unix.Access(name, unix.R_OK) == nil
}

// remedy says what to do about a Linux sandbox that does not start.
func remedy(failure string) string {
	restricted, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
	return remedyFor(failure, strings.HasPrefix(string(restricted), "1"))
}

func remedyFor(failure string, appArmor bool) string {
	switch {
	case strings.Contains(failure, "mount proc"):
		return "the container masks parts of /proc. Start it with --security-opt systempaths=unconfined (podman: unmask=ALL), or in Kubernetes with procMount: Unmasked"
	case appArmor:
		return "AppArmor forbids its user namespace. Copy errand's profile, deploy/apparmor/errand, to /etc/apparmor.d/errand, " +
			"check the program's path in it, and run: sudo apparmor_parser -r /etc/apparmor.d/errand"
	}
	return "it needs unprivileged user namespaces. In a container, use --security-opt seccomp=unconfined --security-opt apparmor=unconfined " +
		"--security-opt systempaths=unconfined; elsewhere, raise the sysctl user.max_user_namespaces"
}
