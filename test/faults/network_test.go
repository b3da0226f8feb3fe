//go:build faults && linux

package faults

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// network gives each process a place.
type network interface {
	// home is the address at which every host reaches the test itself.
	home() string
	// add returns a new host's address, and the words that run a command there.
	add(t *testing.T, name string) (address string, enter []string)
}

type loopback struct{}

func (loopback) home() string                                { return "127.0.0.1" }
func (l loopback) add(*testing.T, string) (string, []string) { return l.home(), nil }

// insideVariable tells the test that it is in its own namespaces, and where the programs are.
const insideVariable = "FAULTS_PROGRAMS"

// rerunInside runs the test again with a network, mounts and processes of its
// own. No packet can leave them, and the kernel clears them away however it ends.
func rerunInside(t *testing.T, programs string) {
	self, err := os.Executable()
	must(t, err)
	command := exec.Command("unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child", self, "-test.v", "-test.run=^"+t.Name()+"$")
	flag.Visit(func(given *flag.Flag) {
		if !strings.HasPrefix(given.Name, "test.") {
			command.Args = append(command.Args, "-"+given.Name+"="+given.Value.String())
		}
	})
	command.Env = append(os.Environ(), insideVariable+"="+programs)
	command.Stdout, command.Stderr = t.Output(), t.Output()
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, command.Run())
}

// beInside makes sure that the namespaces are the test's own, and brings their loopback up.
func beInside(t *testing.T) {
	if os.Getpid() != 1 {
		t.Fatalf("unset %s: only the test may set it", insideVariable)
	}
	ip(t, "link set lo up")
}

// bridge joins hosts that each have a network namespace.
type bridge struct{ hosts int }

const subnet = "10.77.0."

func newBridge(t *testing.T) *bridge {
	beInside(t)
	must(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, "")) // where ip names its namespaces
	b := new(bridge)
	ip(t, "link add hub type bridge")
	ip(t, "address add %s/24 dev hub", b.home())
	ip(t, "link set hub up")
	return b
}

func (*bridge) home() string { return subnet + "1" }

func (b *bridge) add(t *testing.T, name string) (string, []string) {
	b.hosts++
	address := fmt.Sprint(subnet, 1+b.hosts)
	ip(t, "netns add %s", name)
	ip(t, "link add %s type veth peer name eth0 netns %[1]s", name)
	ip(t, "link set %s master hub up", name)
	ip(t, "-n %s address add %s/24 dev eth0", name, address)
	ip(t, "-n %s link set eth0 up", name)
	ip(t, "-n %s link set lo up", name)
	return address, []string{"ip", "netns", "exec", name}
}

func ip(t *testing.T, format string, args ...any) {
	t.Helper()
	line := fmt.Sprintf(format, args...)
	if output, err := exec.Command("ip", strings.Fields(line)...).CombinedOutput(); err != nil {
		t.Fatalf("ip %s: %v\n%s", line, err, output)
	}
}

// cut silently drops all that passes between a host and some addresses.
func cut(host string, from []string) error {
	return nft(host, fmt.Sprintf(`table ip cut {
		chain in { type filter hook input priority 0; ip saddr { %s } drop; }
		chain out { type filter hook output priority 0; ip daddr { %[1]s } drop; }
	}`, strings.Join(from, ", ")))
}

func mend(host string) error { return nft(host, "delete table ip cut") }

func nft(host, rules string) error {
	command := exec.Command("ip", "netns", "exec", host, "nft", "-f", "-")
	command.Stdin = strings.NewReader(rules + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("nft: %w: %s", err, output)
	}
	return nil
}
