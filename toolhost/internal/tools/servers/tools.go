package servers

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/text"
	pb "github.com/errand/errand/proto/errand/v1"
	"github.com/errand/errand/toolhost/internal/tools"
)

const (
	// maxTools leaves room for errand's own under OpenAI's limit of 128, and maxNameBytes is its limit too.
	maxTools     = 100
	maxNameBytes = 64
	// maxServerBytes of a name may be the server's.
	maxServerBytes      = 24
	maxDescriptionBytes = 2000
)

// Offer is what the servers have, as a catalog tells of it.
type Offer struct {
	Tools    []tools.Tool
	Servers  []*pb.Server
	Warnings []string
}

// Offer starts the servers that are not running, side by side. One that fails costs only its own tools.
func (p *Pool) Offer(ctx context.Context, entries []Entry) (offer Offer) {
	made, warnings, failures := make([][]tools.Tool, len(entries)), make([][]string, len(entries)), make([]error, len(entries))
	var starting sync.WaitGroup
	for i, entry := range entries {
		starting.Go(func() { made[i], warnings[i], failures[i] = p.server(entry).tools(ctx, false) })
	}
	starting.Wait()
	for i, entry := range entries {
		found := &pb.Server{Name: entry.Name, Path: entry.Path}
		if failures[i] != nil {
			found.Error = failures[i].Error()
			warnings[i] = append(warnings[i], fmt.Sprintf("MCP server %s is left out: %s", entry.Name, found.Error))
		}
		if room := maxTools - len(offer.Tools); len(made[i]) > room {
			warnings[i] = append(warnings[i], fmt.Sprintf("%s of MCP server %s are left out: models take %d in all", text.Count(len(made[i])-room, "tool"), entry.Name, maxTools))
			made[i] = made[i][:room]
		}
		for _, each := range made[i] {
			found.Tools = append(found.Tools, each.Spec.GetName())
		}
		offer.Tools, offer.Servers, offer.Warnings = append(offer.Tools, made[i]...), append(offer.Servers, found), append(offer.Warnings, warnings[i]...)
	}
	return offer
}

// Tool returns one by its name, and starts only the server that has it.
func (p *Pool) Tool(ctx context.Context, entries []Entry, name string) (tools.Tool, error) {
	err := fmt.Errorf("no server here has the tool %s; one from a workspace's file needs `errand trust` after each change to it", name)
	for _, entry := range entries {
		if !strings.HasPrefix(name, prefix(entry.Name)) {
			continue
		}
		made, _, failure := p.server(entry).tools(ctx, true)
		if failure != nil {
			err = fmt.Errorf("server %s: %w", entry.Name, failure)
		}
		if at := slices.IndexFunc(made, func(each tools.Tool) bool { return each.Spec.GetName() == name }); at >= 0 {
			return made[at], nil
		}
	}
	return tools.Tool{}, err
}

func (s *server) tools(ctx context.Context, insist bool) ([]tools.Tool, []string, error) {
	c, err := s.connect(ctx, insist)
	if err != nil {
		return nil, nil, err
	}
	return c.tools, slices.Clone(c.warnings), nil
}

// convert makes tools of what a server lists, and says which it leaves out.
// The server's own instructions come with its first tool.
func (s *server) convert(listed []*mcp.Tool, instructions string) (made []tools.Tool, warnings []string) {
	named := map[string]bool{}
	for _, offered := range listed {
		if offered == nil || named[offered.Name] {
			continue
		}
		named[offered.Name] = true
		if schema, renamed, err := portable(offered.InputSchema); err != nil {
			warnings = append(warnings, fmt.Sprintf("tool %.100q of MCP server %s is left out: %v", offered.Name, s.entry.Name, err))
		} else {
			made = append(made, s.tool(offered, schema, renamed))
		}
	}
	instructions = strings.TrimSpace(strings.ToValidUTF8(instructions, "\uFFFD"))
	if instructions != "" && len(made) > 0 {
		made[0].Spec.Description += "\n\nThe server " + s.entry.Name + " says of all its tools: " + text.Clip(instructions, maxDescriptionBytes)
	}
	return made, warnings
}

func (s *server) tool(offered *mcp.Tool, schema string, renamed map[string]string) tools.Tool {
	server := prefix(s.entry.Name)
	spec := &pb.ToolSpec{
		Name: server + fitted(offered.Name, maxNameBytes-len(server)), Schema: schema, Effect: pb.Effect_EFFECT_READS, Agents: tool.ForAll,
		Description: text.Clip(strings.ToValidUTF8(offered.Description, "\uFFFD"), maxDescriptionBytes),
	}
	listed := func(globs []string) bool {
		return slices.ContainsFunc(globs, func(glob string) bool {
			own, _ := path.Match(glob, offered.Name)
			prefixed, _ := path.Match(glob, spec.GetName())
			return own || prefixed && strings.HasPrefix(glob, tool.ServerPrefix)
		})
	}
	made := tools.Tool{Timed: true, Allowed: listed(s.entry.Allow), ServerDigests: s.identity}
	made.Spec, made.Handle = spec, func(ctx context.Context, call *tools.Call, arguments string) (*pb.ToolResult, error) {
		return s.call(ctx, call, offered.Name, withOwnNames(arguments, renamed))
	}
	if hints := offered.Annotations; listed(s.entry.ReadOnly) || hints != nil && hints.ReadOnlyHint && (hints.DestructiveHint == nil || !*hints.DestructiveHint) {
		return made
	}
	spec.Effect, spec.Agents = pb.Effect_EFFECT_ACTS, tool.ForEditors
	if !made.Allowed {
		spec.Description += " (A call is only proposed. It runs once the user approves it.)"
	}
	return made
}

func prefix(server string) string { return tool.ServerPrefix + fitted(server, maxServerBytes) + "__" }

// fitted returns a name as every provider takes it. One that has to change gets a hash, so that no two become the same.
func fitted(name string, limit int) string {
	clean := strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z' {
			return r
		}
		return '_'
	}, name)
	if clean == name && name != "" && len(name) <= limit {
		return name
	}
	hash := "_" + ids.Digest(name)[:4]
	return clean[:min(len(clean), limit-len(hash))] + hash
}
