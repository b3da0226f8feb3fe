package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/toolhost/internal/sandbox/proxy"
	"github.com/errand/errand/toolhost/internal/workspace"
)

// passedOn are the user's variables that say where a toolchain is, or which version to take. None holds a key.
const passedOn = `GOROOT GOPATH GOMODCACHE GOCACHE GOTOOLCHAIN GOFLAGS CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN JAVA_HOME GRADLE_USER_HOME
	VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION NVM_DIR VOLTA_HOME PNPM_HOME RBENV_ROOT ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR TZ LC_ALL
RBENV_VERSION NODENV_ROOT NODENV_VERSION FNM_DIR SDKMAN_DIR MAVEN_HOME GONOSUMDB GONOPROXY GOPRIVATE GOINSECURE ` + authorities

// authorities name the certificate authorities that the user trusts.
const authorities = `SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT CARGO_HTTP_CAINFO GIT_SSL_CAINFO NPM_CONFIG_CAFILE npm_config_cafile`

// registries say where packages come from. Their addresses may have a login, which is left out.
const registries = `GOPROXY GOSUMDB NPM_CONFIG_REGISTRY npm_config_registry YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY
PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX RUSTUP_DIST_SERVER`

type variables map[string]string

// list is never nil, which to a process would mean all of errand's own.
func (v variables) list() []string {
	list := []string{}
	for _, name := range slices.Sorted(maps.Keys(v)) {
		list = append(list, name+"="+v[name])
	}
	return list
}

func (s *Session) variables(home, tmp string) variables {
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
	for name := range strings.FieldsSeq(registries) {
		if value := getenv(name); value != "" {
			env[name] = withoutLogins(value)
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

// useProxy leaves out the loopback, which is the sandbox's own: tests start their servers there.
func (v variables) useProxy(port int) {
	address, java := fmt.Sprintf("http://%s:%d", proxy.Host, port), " -Daether.connector.http.useSystemProperties=true"
	for _, scheme := range []string{"http", "https"} {
		v[scheme+"_proxy"], v[strings.ToUpper(scheme)+"_PROXY"] = address, address
		java += fmt.Sprintf(" -D%s.proxyHost=%s -D%[1]s.proxyPort=%[3]d", scheme, proxy.Host, port)
	}
	v["NO_PROXY"] = cmp.Or(v["NO_PROXY"], "localhost,127.0.0.1,::1")
	v["no_proxy"], v["NODE_USE_ENV_PROXY"] = v["NO_PROXY"], "1"
	v["MAVEN_OPTS"] += java
	v["GRADLE_OPTS"] += java
}

// home is where the sandbox has its own home folder: at the real one's path, so that tools find their caches.
func (r *Runner) home() string {
	home := r.options.Getenv("HOME")
	if resolved, err := workspace.RealPath(home); err == nil && filepath.IsAbs(home) && resolved != "/" {
		return resolved
	}
	return "/home/check"
}
