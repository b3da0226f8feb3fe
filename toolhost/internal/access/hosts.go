package access

import (
	"net/netip"
	"slices"

	"github.com/errand/errand/internal/config"
)

// registries are the hosts that each package manager needs together. Code hosts such as github.com take uploads, so none is among them.
var registries = [][]string{
	{"proxy.golang.org", "sum.golang.org"},
	{"registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"},
	{"pypi.org", "files.pythonhosted.org"},
	{"index.crates.io", "static.crates.io", "crates.io"},
	{"repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org"},
	{"rubygems.org", "index.rubygems.org"},
	{"api.nuget.org", "globalcdn.nuget.org"},
	{"repo.packagist.org", "packagist.org"},
}

// HostsFor returns what to ask for so that a host:port can be reached: a package manager's usual hosts, or else that one alone.
func HostsFor(target string) []string {
	host, err := config.ParseHost(target)
	if err != nil || host.Port != 443 && host.Port != 80 {
		return []string{target}
	}
	for _, together := range registries {
		if slices.Contains(together, host.Name) {
			return together
		}
	}
	if _, err := netip.ParseAddr(host.Name); err == nil || host.Name == "localhost" { // a name alone would open all of a machine's ports
		return []string{target}
	}
	return []string{host.Name}
}
