//go:build faults && linux

package faults

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/errand/errand/internal/model/scripted"
)

// process is one program on a host of its own. It can be killed and started again.
type process struct {
	name, address string
	server        bool
	command, env  []string
	log           *os.File

	running *exec.Cmd
}

func (p *process) start() error {
	p.running = exec.Command(p.command[0], p.command[1:]...)
	// Nothing of the user's is inherited, so no real server or model can be reached.
	p.running.Env = append([]string{"PATH=" + os.Getenv("PATH")}, p.env...)
	p.running.Stdout, p.running.Stderr = p.log, p.log
	p.running.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // should the test itself be killed
	return p.running.Start()
}

// kill fails if the process had ended by itself, which no fault excuses.
func (p *process) kill() error {
	running := p.running
	p.running = nil
	if running == nil || running.Process == nil {
		return nil
	}
	_ = running.Process.Kill() // the status tells
	_ = running.Wait()
	if running.ProcessState.Exited() {
		return fmt.Errorf("%s ended by itself, %s:\n%s", p.name, running.ProcessState, p.lastWords())
	}
	return nil
}

func (p *process) lastWords() []byte {
	said, _ := os.ReadFile(p.log.Name()) // only to explain a failure
	return said[max(0, len(said)-2000):]
}

// cluster is three NATS servers on the shipped configuration, two coordinators, three workers, a toolhost for each workspace, and two for repositories,
// of which the last also serves uploads.
type cluster struct {
	servers, coordinators, workers, toolhosts []*process
	// workspaces are folders, each served under its own name.
	workspaces             []string
	url, modelURL, remotes string
	forge                  *forge
	// partitions says whether hosts can be cut off.
	partitions bool

	t        *testing.T
	net      network
	programs string
}

const toolhostConfig = `[shell]
enabled = true
[mcp.tracker]
url = %q
[forges.test]
kind = "gitea"
api_url = %q
token_env = "FORGE_TOKEN"
urls = [%q]
`

func password(user string) string { return user + "-secret" }

func startCluster(t *testing.T, programs string, hosts network, modelURL, trackerURL string, forge *forge, size plan) *cluster {
	c := &cluster{t: t, net: hosts, programs: programs, modelURL: modelURL, remotes: t.TempDir(), forge: forge}
	_, c.partitions = hosts.(*bridge)
	c.addServers()
	lease := "--lease=" + size.lease.String()
	for i := range 2 {
		c.coordinators = append(c.coordinators, c.role("coordinator", i, "--replicas=3", lease, fmt.Sprint("--concurrency=", size.atOnce)))
	}
	for i := range 3 {
		c.workers = append(c.workers, c.role("worker", i, fmt.Sprint("--concurrency=", size.atOnce)))
	}
	config := filepath.Join(t.TempDir(), "config.toml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, toolhostConfig, trackerURL, forge.url, forge.dir+"/"), 0o600))
	for i := range size.workspaces + 2 {
		serves := []string{"--repos=" + c.remotes + "/**", "--repos=" + forge.dir + "/**", fmt.Sprint("--uploads=", i > size.workspaces)}
		if i < size.workspaces {
			c.workspaces = append(c.workspaces, filepath.Join(t.TempDir(), fmt.Sprint("workspace-", i)))
			must(t, os.Mkdir(c.workspaces[i], 0o755))
			serves = []string{"--dir=" + c.workspaces[i]}
		}
		c.toolhosts = append(c.toolhosts, c.role("toolhost", i, append(serves, "--replicas=3", "--config="+config, lease)...))
	}

	for _, p := range slices.Concat(c.servers, c.coordinators, c.workers, c.toolhosts) {
		t.Cleanup(func() {
			if err := p.kill(); err != nil {
				t.Error(err)
			}
		})
		must(t, p.start())
	}
	for _, p := range slices.Concat(c.coordinators, c.workers, c.toolhosts) {
		c.awaitReady(p, size.patience)
	}
	return c
}

func (c *cluster) addServers() {
	config, err := filepath.Abs("../../deploy/nats/cluster.conf")
	must(c.t, err)
	env := []string{}
	for _, user := range []string{"coordinator", "toolhost", "worker", "developer", "reviewer", "observer", "admin", "route"} {
		env = append(env, "NATS_"+strings.ToUpper(user)+"_PASSWORD="+password(user))
	}
	var urls, routes []string
	for i, ports := range slices.Collect(slices.Chunk(c.freePorts(9), 3)) {
		p := c.add(fmt.Sprint("nats-", i), "nats-server")
		route := "nats://route:" + password("route") + "@" + net.JoinHostPort(p.address, ports[1])
		p.server = true
		p.command = append(p.command, "--config", config, "--addr", p.address, "--port", ports[0], "--cluster", route, "--http_port", ports[2])
		p.env = append([]string{"NATS_NAME=" + p.name, "NATS_STORE=" + c.t.TempDir()}, env...)
		c.servers, urls, routes = append(c.servers, p), append(urls, "nats://"+net.JoinHostPort(p.address, ports[0])), append(routes, strconv.Quote(route))
	}
	for _, p := range c.servers {
		p.env = append(p.env, "NATS_ROUTES=["+strings.Join(routes, ",")+"]")
	}
	c.url = strings.Join(urls, ",")
}

func (c *cluster) role(role string, number int, flags ...string) *process {
	p := c.add(fmt.Sprint(role, "-", number), "errand")
	p.command = slices.Concat(p.command, []string{role}, flags)
	p.env = c.environment(role, p.name, c.t.TempDir())
	return p
}

// environment points errand at this run's own servers.
func (c *cluster) environment(user, name, home string) []string {
	return []string{
		"HOME=" + home, "NATS_URL=" + c.url, "NATS_USER=" + user, "NATS_PASSWORD=" + password(user), "FORGE_TOKEN=made-up-token",
		// The key tells the model who is calling.
		"ERRAND_MODEL=" + scripted.Model, "OPENAI_BASE_URL=" + c.modelURL, "OPENAI_API_KEY=" + name,
	}
}

func (c *cluster) add(name, program string) *process {
	dir := *logs
	if dir == "" {
		dir = c.t.TempDir()
	}
	must(c.t, os.MkdirAll(dir, 0o755))
	log, err := os.Create(filepath.Join(dir, name+".log"))
	must(c.t, err)
	c.t.Cleanup(func() { log.Close() })
	address, enter := c.net.add(c.t, name)
	return &process{name: name, address: address, log: log, command: append(enter, filepath.Join(c.programs, program))}
}

// freePorts keeps below the ports that the kernel lends to outgoing connections, so that a killed server finds its own free again.
func (c *cluster) freePorts(count int) (ports []string) {
	for port := 20000 + os.Getpid()%1000*10; len(ports) < count && port < 32768; port++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			listener.Close()
			ports = append(ports, strconv.Itoa(port))
		}
	}
	if len(ports) < count {
		c.t.Fatal("no free ports")
	}
	return ports
}

func (c *cluster) awaitReady(p *process, patience time.Duration) {
	deadline := time.Now().Add(patience / 3)
	for now := range time.Tick(50 * time.Millisecond) {
		said, err := os.ReadFile(p.log.Name())
		must(c.t, err)
		if bytes.Contains(said, []byte(`"message":"ready"`)) {
			return
		}
		if now.After(deadline) || bytes.Contains(said, []byte("errand: ")) { // how it words the error that ends it
			c.t.Fatalf("%s never became ready:\n%s\n%s said:\n%s", p.name, p.lastWords(), c.servers[0].name, c.servers[0].lastWords())
		}
	}
}
