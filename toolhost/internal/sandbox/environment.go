package sandbox

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/sandbox/proxy"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// passedOn are the user's variables that say where a toolchain is, or which version to take. None holds an address or a key.
const passedOn = `GOROOT GOPATH GOMODCACHE GOCACHE GOTOOLCHAIN GOFLAGS CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN JAVA_HOME GRADLE_USER_HOME
	VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION NVM_DIR VOLTA_HOME PNPM_HOME RBENV_ROOT ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR TZ LC_ALL`

type variables map[string]string

// list is never nil, which to a process would mean all of errand's own.
func (v variables) list() []string {
	list := []string{}
	for _, name := range slices.Sorted(maps.Keys(v)) {
		list = append(list, name+"="+v[name])
	}
	return list
}

func (s *Session) environment(home, tmp string) variables {
	getenv := s.runner.options.Getenv
	env := variables{
		"PATH": cmp.Or(getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"), "LANG": cmp.Or(getenv("LANG"), "C.UTF-8"), "HOME": home, "TMPDIR": tmp,
		// Nobody is there to page, edit or answer a prompt.
		"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "GIT_PAGER": "cat", "EDITOR": "true", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0",
		// The workspace is a mount, and the top of its repository may lie above it.
		"GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
	}
	for name := range strings.FieldsSeq(passedOn) {
		if value := getenv(name); value != "" {
			env[name] = value
		}
	}
	maps.Copy(env, s.runner.options.Shell.Env)
	if s.check != nil {
		// A check must not watch files or write snapshots. A command may well be meant to write them.
		env["CI"] = "true"
		maps.Copy(env, s.check.Env)
	}
	return env
}

// withProxy leaves out the loopback, which is the sandbox's own: tests start their servers there.
func withProxy(env variables) variables {
	address, java := "http://"+proxy.Host+":"+proxy.Port, " -Daether.connector.http.useSystemProperties=true"
	for _, scheme := range []string{"http", "https"} {
		env[scheme+"_proxy"], env[strings.ToUpper(scheme)+"_PROXY"] = address, address
		java += " -D" + scheme + ".proxyHost=" + proxy.Host + " -D" + scheme + ".proxyPort=" + proxy.Port
	}
	env["NO_PROXY"] = cmp.Or(env["NO_PROXY"], "localhost,127.0.0.1,::1")
	env["no_proxy"], env["NODE_USE_ENV_PROXY"], env["MAVEN_OPTS"], env["GRADLE_OPTS"] = env["NO_PROXY"], "1", env["MAVEN_OPTS"]+java, env["GRADLE_OPTS"]+java
	return env
}

// home is where the sandbox has its own home folder: at the real one's path, so that tools find their caches.
func (r *Runner) home() string {
	home := r.options.Getenv("HOME")
	if resolved, err := workspace.RealPath(home); err == nil && filepath.IsAbs(home) && resolved != "/" {
		return resolved
	}
	return "/home/check"
}
