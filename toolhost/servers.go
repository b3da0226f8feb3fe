package toolhost

import (
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/tracing"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/forge"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/servers"
)

// keyVariables names the variables that hold errand's own keys, which no server inherits.
func (p *process) keyVariables() []string {
	s := p.settings()
	keys := []string{"OPENAI_API_KEY", "ANTHROPIC_API_KEY", s.Web.BraveAPIKeyEnv}
	for _, endpoint := range s.Endpoints {
		keys = append(keys, endpoint.APIKeyEnv)
		for _, value := range endpoint.Headers {
			os.Expand(value, func(name string) string { keys = append(keys, name); return "" })
		}
	}
	return slices.Concat(keys, forge.TokenVariables(s.Forges), tracing.KeyVariables)
}

// serverPrograms returns the workspace's paths that the MCP servers' commands name, and what those link to.
func (h *host) serverPrograms() (paths []string) {
	if h.folder == nil {
		return nil
	}
	entries, _ := h.folder.serverEntries(false)
	for _, entry := range entries {
		for _, name := range entry.NamedPaths(h.folder.files.Dir()) {
			paths = append(paths, name)
			if links, target, err := h.files.ResolveWithLinks(name); err == nil && target != "." {
				paths = append(append(paths, links...), target)
			}
		}
	}
	return paths
}

// besideScript reports whether a file is one that a script may import from its own folder without naming it on any command line.
func besideScript(script, file string) bool {
	kind := strings.ToLower(path.Ext(script))
	return slices.Contains([]string{".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".go"}, kind) &&
		strings.EqualFold(path.Ext(file), kind) && strings.EqualFold(path.Dir(file), path.Dir(script))
}

// serverEntries returns the user's MCP servers, and those of the workspace's files that the user has trusted.
func (h *host) serverEntries(untrusted bool) (entries []servers.Entry, warnings []string) {
	own := h.settings().MCP
	add := func(named map[string]config.Server, path string, isOwn bool) {
		for _, name := range slices.Sorted(maps.Keys(named)) {
			server := named[name].With(own[name])
			if server.Defined() && !slices.ContainsFunc(entries, func(entry servers.Entry) bool { return entry.Name == name }) {
				entries = append(entries, servers.Entry{Server: server, Name: name, Path: path, Own: isOwn})
			}
		}
	}
	add(own, h.UserFile, true)
	if untrusted {
		return entries, nil
	}
	for _, name := range config.ServerFiles {
		switch file, err := config.LoadServerFile(h.files.Dir(), name, h.StateDir); {
		case err != nil:
			warnings = append(warnings, err.Error())
		case file == nil:
		case !file.Trusted && len(file.Servers) > 0:
			warnings = append(warnings, strings.Join(append([]string{name}, file.Programs...), " or ")+" is new or has changed, so its MCP servers are not started: read it, then run `errand trust`")
		default:
			warnings = append(warnings, file.Problems...)
			add(file.Servers, name, false)
		}
	}
	return entries, warnings
}

// offerServers offers none in a remote repository, where nobody would be there to approve an action.
func (h *host) offerServers(ctx context.Context, untrusted bool) (served servers.Offer, warnings []string) {
	if h.folder == nil {
		return served, nil
	}
	entries, warnings := h.folder.serverEntries(untrusted)
	return h.folder.servers.Offer(ctx, entries), warnings
}

func (h *host) serverTool(ctx context.Context, grant *pb.Grant, name string) (tools.Tool, error) {
	if h.folder == nil {
		return tools.Tool{}, errors.New("there are no MCP servers here")
	}
	entries, _ := h.folder.serverEntries(grant.GetUntrusted())
	return h.folder.servers.Tool(ctx, entries, name)
}

// SignIn signs in to an MCP server with OAuth. Show is given the address that the person is to open.
func SignIn(ctx context.Context, c Config, name string, show func(address string)) error {
	h, _, err := c.inspect(ctx)
	if err != nil {
		return err
	}
	defer h.files.Close()
	entries, warnings := h.serverEntries(false)
	at := slices.IndexFunc(entries, func(entry servers.Entry) bool { return entry.Name == name && entry.URL != "" })
	if at < 0 {
		return errors.New(strings.Join(append([]string{"there is no MCP server " + name + " with a url: see 'errand context'"}, warnings...), ". "))
	}
	return h.newPool().SignIn(ctx, entries[at], show)
}

func (h *host) newPool() *servers.Pool {
	return &servers.Pool{
		Dir: h.files.Dir(), Environ: os.Environ(), Keys: h.keyVariables, Tokens: filepath.Join(h.StateDir, "mcp-tokens"),
		AllowHosts: func() []string { return h.settings().Web.AllowHosts },
	}
}
