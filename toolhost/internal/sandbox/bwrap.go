package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

const probeTimeout = 30 * time.Second

// isolation gives a command its own network, processes and IPC. Without --cap-drop, root would keep its
// powers. With --as-pid-1, bubblewrap ends only after every process in it has.
func isolation() []string {
	return []string{"--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1"}
}

// setenv passes variables to the command only, and not to bubblewrap, which runs outside the sandbox.
func setenv(env variables) []string {
	var arguments []string
	for _, variable := range env.list() {
		name, value, _ := strings.Cut(variable, "=")
		arguments = append(arguments, "--setenv", name, value)
	}
	return arguments
}

func findBwrap(path string) (string, error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("bubblewrap runs only on Linux: serve this folder from a toolhost in a Linux container")
	}
	for _, dir := range filepath.SplitList(path) {
		if bwrap, err := exec.LookPath(filepath.Join(dir, "bwrap")); err == nil && filepath.IsAbs(bwrap) {
			return bwrap, nil
		}
	}
	return "", errors.New("bubblewrap is not installed (apt install bubblewrap, dnf install bubblewrap)")
}

// probe returns the path of a bubblewrap that works here.
func probe(path string) (string, error) {
	bwrap, err := findBwrap(path)
	if err != nil {
		return "", err
	}
	outcome, err := process{
		wrapper: slices.Concat([]string{bwrap}, isolation(), []string{"--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"}),
		command: []string{":"}, timeout: probeTimeout,
	}.run(context.Background())
	if err == nil && !outcome.Passed() {
		err = errors.New(outcome.Summary())
	}
	if err != nil {
		restricted, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
		return "", fmt.Errorf("bubblewrap does not work here (%w): %s", err, remedy(err.Error(), strings.HasPrefix(string(restricted), "1")))
	}
	return bwrap, nil
}

func remedy(failure string, appArmor bool) string {
	switch {
	case strings.Contains(failure, "mount proc"):
		return "the container masks parts of /proc. Start it with --security-opt systempaths=unconfined (podman: unmask=ALL), or in Kubernetes with procMount: Unmasked"
	case appArmor:
		return "AppArmor forbids its user namespace. Install apparmor-profiles, link /usr/share/apparmor/extra-profiles/bwrap-userns-restrict " +
			"into /etc/apparmor.d, and load it with apparmor_parser -r"
	}
	return "it needs unprivileged user namespaces. In a container, use --security-opt seccomp=unconfined --security-opt apparmor=unconfined " +
		"--security-opt systempaths=unconfined; elsewhere, raise the sysctl user.max_user_namespaces"
}
