package config

import "slices"

// Shell configures the commands of agents. All but Enabled and Unsandboxed hold for checks too.
type Shell struct {
	// Enabled is, when unset, on for one person's machine and off for a cluster's toolhost.
	Enabled *bool `toml:"enabled"`
	// Git shows the repository always or never. Unset shows it unless that would give away a closed file.
	Git *bool `toml:"git"`
	// Unsandboxed lets commands run with the user's own rights where there is no sandbox.
	Unsandboxed bool `toml:"unsandboxed"`
	// AllowHosts may be reached through a proxy, as host or host:port.
	AllowHosts []string          `toml:"allow_hosts"`
	Caches     []string          `toml:"caches"`
	Env        map[string]string `toml:"env"`
	// The limits of one command. Zero means the default.
	MaxMemoryMiB int `toml:"max_memory_mib"`
	MaxDiskMiB   int `toml:"max_disk_mib"`
	MaxProcesses int `toml:"max_processes"`
	// MaxBackground bounds a conversation's background commands, and MaxEnvironmentsMiB all environments together.
	MaxBackground      int `toml:"max_background"`
	MaxEnvironmentsMiB int `toml:"max_environments_mib"`
}

func (d *document) validateShell(at key, s Shell) {
	d.validateHosts(at.child("allow_hosts"), s.AllowHosts)
	d.validateSurroundings(at, s.Caches, s.Env)
	d.validateAmount(at.child("max_memory_mib"), float64(s.MaxMemoryMiB))
	d.validateAmount(at.child("max_disk_mib"), float64(s.MaxDiskMiB))
	d.validateAmount(at.child("max_processes"), float64(s.MaxProcesses))
	d.validateAmount(at.child("max_background"), float64(s.MaxBackground))
	d.validateAmount(at.child("max_environments_mib"), float64(s.MaxEnvironmentsMiB))
}

func (d *document) validateHosts(at key, entries []string) {
	for _, entry := range entries {
		if _, err := ParseHost(entry); err != nil {
			d.report(at, "has a bad entry: %v", err)
		}
	}
}

func (d *document) validateSurroundings(at key, caches []string, env map[string]string) {
	if slices.Contains(caches, "") {
		d.report(at.child("caches"), "has an empty folder name")
	}
	d.validateVariables(at.child("env"), env)
}

func (d *document) validateVariables(at key, env map[string]string) {
	for _, variable := range sortedKeys(env) {
		if !isVariableName(variable) {
			d.report(at.child(variable), "is not the name of an environment variable")
		}
	}
}
