package toolhost

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/tracing"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/forge"
	"github.com/errand/errand/toolhost/internal/tools"
	"github.com/errand/errand/toolhost/internal/tools/servers"
)

func (c Config) serverPool(dir string) *servers.Pool {
	keys := []string{"OPENAI_API_KEY", "ANTHROPIC_API_KEY", c.User.Web.BraveAPIKeyEnv}
	for _, endpoint := range c.User.Endpoints {
		keys = append(keys, endpoint.APIKeyEnv)
	}
	return &servers.Pool{Dir: dir, Environ: os.Environ(), Keys: slices.Concat(keys, forge.TokenVariables(c.User.Forges), tracing.KeyVariables)}
}

// serverEntries returns the user's MCP servers, and those of the workspace's files that the user has trusted.
func (h *host) serverEntries(untrusted bool) (entries []servers.Entry, warnings []string) {
	add := func(named map[string]config.Server, path string, own bool) {
		for _, name := range slices.Sorted(maps.Keys(named)) {
			server, settings := named[name], h.User.MCP[name]
			server.ReadOnly, server.Allow, server.Timeout = settings.ReadOnly, settings.Allow, settings.Timeout
			if server.Defined() && !slices.ContainsFunc(entries, func(entry servers.Entry) bool { return entry.Name == name }) {
				entries = append(entries, servers.Entry{Server: server, Name: name, Path: path, Own: own})
			}
		}
	}
	if add(h.User.MCP, h.UserFile, true); untrusted {
		return entries, nil
	}
	for _, name := range config.ServerFiles {
		switch file, err := config.LoadServerFile(h.files.Dir(), name, h.StateDir); {
		case err != nil:
			warnings = append(warnings, err.Error())
		case file == nil:
		case !file.Trusted && len(file.Servers) > 0:
			warnings = append(warnings, name+" is new or has changed, so its MCP servers are not started: read it, then run `errand trust`")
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
