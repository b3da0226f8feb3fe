package config

import (
	"slices"
	"strings"
)

// Forge is where the pull requests of some repositories are opened.
type Forge struct {
	Kind   string `toml:"kind"`
	APIURL string `toml:"api_url"`
	// TokenEnv names the variable that holds its token.
	TokenEnv string `toml:"token_env"`
	// URLs are the prefixes of the clone URLs that it serves.
	URLs []string `toml:"urls"`
}

// The kinds of forge.
const (
	GitHub = "github"
	GitLab = "gitlab"
	Gitea  = "gitea"
)

func (d *document) validateForge(at key, f Forge) {
	if !slices.Contains([]string{GitHub, GitLab, Gitea}, f.Kind) {
		d.report(at.child("kind"), `must be "github", "gitlab" or "gitea"`)
	}
	if !IsWebAddress(f.APIURL) {
		d.report(at.child("api_url"), `must be an http or https address, such as "https://git.example.com/api/v1"`)
	}
	if f.TokenEnv == "" {
		d.report(at.child("token_env"), "must name the variable that holds the token")
	}
	d.validateKeyVariable(at.child("token_env"), f.TokenEnv)
	// Without its end, the prefix of one host would be that of others too, which would get the token.
	if len(f.URLs) == 0 || slices.ContainsFunc(f.URLs, func(prefix string) bool {
		_, rest, hasScheme := strings.Cut(prefix, "://")
		return hasScheme && !strings.Contains(rest, "/") || !hasScheme && !strings.ContainsAny(prefix, ":/") || strings.HasSuffix(prefix, ":") && !strings.Contains(prefix, "@")
	}) {
		d.report(at.child("urls"), `must list how its clone URLs begin, up to the end of the host at least: ["https://git.example.com/", "git@git.example.com:"]`)
	}
}
