package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand/coordinator"
	"github.com/errand/errand/internal/agent/runner"
	"github.com/errand/errand/internal/bus"
	"github.com/errand/errand/internal/config"
)

const shortestLease = time.Second

// settings are the flags that several commands share. Each is also a variable: --some-name is ERRAND_SOME_NAME.
type settings struct {
	workspace, stateDir, configFile, logLevel string
	json                                      bool

	server, creds, nkey, user, password, token, tlsCA, tlsCert, tlsKey string

	// cluster is what the configuration file says of one.
	cluster config.NATS
	upload  bool

	model, pool          string
	contextWindow, slots int
	idleTimeout, lease   time.Duration

	readOnly, untrusted          bool
	allow, allowHosts, allowRead []string
	maxSteps, maxAgents          int32
	maxTokens                    int64
	timeout                      time.Duration
	maxCost                      float64
	effort, schemaFile           string
}

// natsVariables are the names that the nats command and other clients use.
var natsVariables = map[string]string{
	"server": "NATS_URL", "creds": "NATS_CREDS", "nkey": "NATS_NKEY", "user": "NATS_USER", "password": "NATS_PASSWORD",
	"token": "NATS_TOKEN", "tls-ca": "NATS_CA", "tls-cert": "NATS_CERT", "tls-key": "NATS_KEY",
}

func (s *settings) commonFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.workspace, "workspace", "", "a folder; with --server, the name that a toolhost serves under (default: this folder)")
	flags.BoolVar(&s.json, "json", false, "print the result as JSON")
	flags.StringVar(&s.configFile, "config", "", "configuration file (default ~/.config/errand/config.toml)")
	flags.StringVar(&s.stateDir, "state-dir", "", "where tasks are stored (default ~/.local/state/errand)")
	flags.StringVar(&s.logLevel, "log-level", "", "debug, info, warn or error (default: info for servers, otherwise warn)")
	flags.StringVar(&s.server, "server", "", "NATS URLs of a cluster; credentials come from NATS_CREDS, NATS_USER and the like (default: a local broker)")
	// Credentials belong in variables, where ps does not show them, so these stay out of every command's help.
	for name, value := range map[string]*string{
		"creds": &s.creds, "nkey": &s.nkey, "user": &s.user, "password": &s.password, "token": &s.token,
		"tls-ca": &s.tlsCA, "tls-cert": &s.tlsCert, "tls-key": &s.tlsKey,
	} {
		flags.StringVar(value, name, "", "")
		flags.Lookup(name).Hidden = true
	}
}

// hostFlags are for commands that may run agents in their own process.
func (s *settings) hostFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.model, "model", "", "model id, or an alias from the configuration file")
	flags.IntVar(&s.contextWindow, "context-window", 0, "the model's window in tokens (default: discovered, else 128000)")
	flags.DurationVar(&s.idleTimeout, "idle-timeout", 0, "how long a model may send nothing (default 5m)")
	s.leaseFlag(flags)
}

func (s *settings) leaseFlag(flags *pflag.FlagSet) {
	flags.DurationVar(&s.lease, "lease", bus.DefaultLease, "how long a silent process keeps a job")
}

func (s *settings) slotsFlag(flags *pflag.FlagSet) {
	flags.IntVar(&s.slots, "concurrency", runner.DefaultSlots, "sub-agents that this process runs at once")
}

func (s *settings) poolFlag(flags *pflag.FlagSet) {
	flags.StringVar(&s.pool, "pool", bus.DefaultPool, "the pool of workers")
}

func (s *settings) allowFlag(flags *pflag.FlagSet) {
	flags.StringArrayVar(&s.allow, "allow", nil, "write accepted proposals on this `glob` without asking; repeatable")
}

func (s *settings) allowHostFlag(flags *pflag.FlagSet) {
	flags.StringArrayVar(&s.allowHosts, "allow-host", nil, "let commands and web_fetch reach this `host`, without asking; repeatable")
	flags.StringArrayVar(&s.allowRead, "allow-read", nil, "let agents read this closed file, or this `path` outside the workspace, without asking; repeatable")
}

func (s *settings) untrustedFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&s.untrusted, "untrusted", false, "ignore the workspace's own agents, instructions, skills and MCP servers, and give no web tools")
}

func (s *settings) schemaFlag(flags *pflag.FlagSet) {
	flags.StringVar(&s.schemaFile, "output-schema", "", "the answer is JSON that fits the JSON Schema in this `file`")
}

// taskFlags are for commands that submit tasks.
func (s *settings) taskFlags(flags *pflag.FlagSet) {
	s.hostFlags(flags)
	s.poolFlag(flags)
	s.allowFlag(flags)
	s.allowHostFlag(flags)
	s.untrustedFlag(flags)
	flags.BoolVar(&s.readOnly, "read-only", false, "no agent changes a file or anything else")
	s.limitFlags(flags)
}

func (s *settings) limitFlags(flags *pflag.FlagSet) {
	flags.Int32Var(&s.maxSteps, "max-steps", 0, "steps per sub-agent run (default: no limit)")
	flags.Int32Var(&s.maxAgents, "max-agents", coordinator.DefaultMaxAgents, "sub-agents per task; 0 is no limit")
	flags.Int64Var(&s.maxTokens, "max-tokens", coordinator.DefaultMaxTokens, "tokens per task, all runs together; 0 is no limit")
	flags.Float64Var(&s.maxCost, "max-cost", 0, "US `dollars` per task, all runs together (default: no limit)")
	flags.StringVar(&s.effort, "reasoning-effort", "", "how hard the model thinks, such as low, medium or high (default: the alias's, else the server's)")
	flags.DurationVar(&s.timeout, "timeout", coordinator.DefaultTimeout, "time per task, less waits for a person; 0 is no limit")
}

// readSettings fills in from the environment whatever the command line left out, and checks the result.
func (a *app) readSettings(command *cobra.Command, _ []string) (err error) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name == "help" || flag.Name == "version" {
			return
		}
		source := "--" + flag.Name
		for _, variable := range []string{"ERRAND_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")), natsVariables[flag.Name]} {
			if value := os.Getenv(variable); value != "" && !flag.Changed {
				source = variable
				if command.Flags().Set(flag.Name, value) != nil {
					err = errors.Join(err, fmt.Errorf("%s takes %s, not %q", variable, formOf(flag), value))
				}
			}
		}
		if kind := flag.Value.Type(); (strings.HasPrefix(kind, "int") || kind == "duration") && strings.HasPrefix(flag.Value.String(), "-") {
			err = errors.Join(err, fmt.Errorf("%s cannot be negative", source))
		}
	})
	if err == nil {
		err = a.resolve()
	}
	a.parsed = err == nil
	return err
}

func (s *settings) resolve() (err error) {
	switch {
	case s.slots < 1:
		return errors.New("--concurrency must be at least 1")
	case !(s.maxCost >= 0) || math.IsInf(s.maxCost, 0):
		return errors.New("--max-cost must be an amount of US dollars, such as 2.50")
	case s.lease < shortestLease:
		return fmt.Errorf("--lease must be at least %s", shortestLease)
	case !bus.ValidName(s.pool):
		return fmt.Errorf("--pool %q must be up to 64 letters, digits, hyphens and underscores", s.pool)
	}
	for _, glob := range s.allow {
		if !doublestar.ValidatePattern(glob) || filepath.IsAbs(glob) {
			return fmt.Errorf("--allow %q must be a glob relative to the workspace, such as 'docs/**'", glob)
		}
	}
	for _, host := range s.allowHosts {
		if _, err := config.ParseHost(host); err != nil {
			return fmt.Errorf("--allow-host %q: %w", host, err)
		}
	}
	for _, path := range []*string{&s.workspace, &s.stateDir, &s.configFile, &s.schemaFile, &s.creds, &s.nkey, &s.tlsCA, &s.tlsCert, &s.tlsKey} {
		*path = config.ExpandHome(*path)
	}
	if err := s.readCluster(); err != nil {
		return err
	}
	if s.stateDir == "" {
		base := config.ExpandHome(os.Getenv("XDG_STATE_HOME"))
		if !filepath.IsAbs(base) {
			home, err := os.UserHomeDir()
			if err != nil {
				return fmt.Errorf("%w: set --state-dir", err)
			}
			base = filepath.Join(home, ".local", "state")
		}
		s.stateDir = filepath.Join(base, "errand")
	}
	for i, path := range s.allowRead {
		s.allowRead[i] = config.ExpandHome(path)
		if s.local() { // a cluster's toolhost takes a relative one from its workspace
			s.allowRead[i], _ = filepath.Abs(s.allowRead[i])
		}
	}
	s.stateDir, err = filepath.Abs(s.stateDir)
	return err
}

func (s *settings) local() bool { return s.server == "" }

// place is a workspace: what tasks call it and, on the machine that has it, its folder.
type workspaceRef struct{ name, dir string }

// resolveWorkspace returns the workspace that the settings mean. A cluster's is named after dir unless --workspace names it.
func (s *settings) resolveWorkspace(dir string) (workspaceRef, error) {
	if s.local() {
		dir = cmp.Or(dir, s.workspace)
	}
	resolved, err := folderOf(dir)
	if err != nil {
		return workspaceRef{}, err
	}
	if s.local() && !utf8.ValidString(resolved) { // tasks are stored under it, as text
		return workspaceRef{}, usagef("the workspace's path %q is not UTF-8: rename the folder", resolved)
	}
	if s.local() {
		return workspaceRef{resolved, resolved}, nil
	}
	name := cmp.Or(s.workspace, filepath.Base(resolved))
	if !bus.ValidName(name) {
		return workspaceRef{}, usagef("with --server, --workspace is the name that a toolhost serves under: up to 64 letters, digits, hyphens and underscores, not %q", name)
	}
	return workspaceRef{name, resolved}, nil
}

// folderOf returns a folder's absolute path, with links resolved. An empty name means the current one.
func folderOf(dir string) (string, error) {
	resolved, err := filepath.Abs(config.ExpandHome(dir))
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if info, statErr := os.Stat(resolved); err != nil || statErr != nil || !info.IsDir() {
		return "", usagef("the workspace %q is not a folder", dir)
	}
	return resolved, nil
}

// listed returns the workspace that a listing keeps to. On a cluster that is every one, unless one is named.
func (s *settings) listed() (string, error) {
	if !s.local() && s.workspace == "" {
		return "", nil
	}
	here, err := s.resolveWorkspace("")
	return here.name, err
}

// userConfig is the user's configuration and where it came from.
type userConfig struct {
	*config.Source
	path, dir, home string
}

// file returns the configuration as it is now, or as it last was without an error.
func (u userConfig) file() *config.File {
	file, _ := u.Current()
	return file
}

func (s *settings) loadConfig() (user userConfig, err error) {
	user.dir = config.Dir(os.Getenv)
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		user.home = home
	}
	user.path, err = s.configPath()
	if user.path == "" {
		user.Source = config.Fixed(new(config.File))
		return user, err
	}
	user.Source, err = config.Watch(user.path, s.configFile != "")
	return user, usage(err)
}

// configPath is empty for a user with no home.
func (s *settings) configPath() (string, error) {
	if s.configFile != "" {
		return filepath.Abs(s.configFile)
	}
	if dir := config.Dir(os.Getenv); dir != "" {
		return filepath.Join(dir, "config.toml"), nil
	}
	return "", nil
}
