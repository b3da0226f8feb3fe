// Package config reads the user's configuration file and a workspace's own.
package config

import "time"

// File is the user's configuration.
type File struct {
	// Model is the default model, after the flag and the environment.
	Model     string              `toml:"model"`
	Endpoints map[string]Endpoint `toml:"endpoints"`
	Models    map[string]Model    `toml:"models"`
	Web       Web                 `toml:"web"`
	Shell     Shell               `toml:"shell"`
	MCP       map[string]Server   `toml:"mcp"`
	Forges    map[string]Forge    `toml:"forges"`
	Approval  Approval            `toml:"policy"`
	NATS      NATS                `toml:"nats"`
	// UnsandboxedChecks lets checks run where there is no sandbox.
	UnsandboxedChecks bool `toml:"unsandboxed_checks"`
	Policy
}

// NATS is the cluster to use, and the login there. Flags and variables win over it.
type NATS struct {
	URL      string `toml:"url"`
	User     string `toml:"user"`
	Password string `toml:"password"`
	// CA is the certificate of the authority that vouches for the servers, as PEM.
	CA string `toml:"ca"`
	// Replicas and Retention stand for the flags of a coordinator or a toolhost.
	Replicas  int       `toml:"replicas"`
	Retention *Duration `toml:"retention"`
}

// Policy is the part that a workspace's own file may hold too.
type Policy struct {
	Allow  []string         `toml:"allow"`
	Deny   []string         `toml:"deny"`
	Checks map[string]Check `toml:"checks"`
}

// Approval is what a toolhost lets its clients do. A list that is not set, unlike an empty one, sets no limit.
type Approval struct {
	// MaxAllow bounds the paths that a task's allow-list, its branch, and "always allow" can cover.
	MaxAllow []string `toml:"max_allow"`
	// Approvers are the NATS users who may have something written.
	Approvers []string `toml:"approvers"`
	// SelfApproval, when false, keeps a task's submitter from being that user.
	SelfApproval *bool `toml:"self_approval"`
}

// Web configures web_fetch and web_search.
type Web struct {
	// Enabled turns both tools off when false. Unset means on.
	Enabled    *bool  `toml:"enabled"`
	SearxngURL string `toml:"searxng_url"`
	// BraveAPIKeyEnv names the variable that holds a Brave Search key.
	BraveAPIKeyEnv string `toml:"brave_api_key_env"`
	// AllowHosts are private hosts that may be fetched, as host or host:port.
	AllowHosts []string `toml:"allow_hosts"`
}

// Check is a command that agents may run by name.
type Check struct {
	Command []string `toml:"command"`
	// Setup prepares the command's ignored files, such as its dependencies.
	Setup []string `toml:"setup"`
	// Required checks must pass before a proposal is written without asking.
	Required bool     `toml:"required"`
	Timeout  Duration `toml:"timeout"`
	// Caches are folders outside the workspace that the command needs.
	Caches []string `toml:"caches"`
	// Env is added to the command's otherwise minimal environment.
	Env map[string]string `toml:"env"`
}

// Duration is a time.Duration written as text, such as "30s".
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = time.ParseDuration(string(text))
	return err
}
