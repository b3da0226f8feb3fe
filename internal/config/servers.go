package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// Server is an MCP server. One with neither Command nor URL only adds its other settings to a workspace's server of that name.
type Server struct {
	Command []string          `toml:"command"`
	Env     map[string]string `toml:"env"`
	URL     string            `toml:"url"`
	Headers map[string]string `toml:"headers"`
	// ReadOnly and Allow are globs of tools: those that only read, and those that may act without asking.
	ReadOnly []string `toml:"read_only"`
	Allow    []string `toml:"allow"`
	// Timeout bounds its start, and each call.
	Timeout Duration `toml:"timeout"`
	// ClientID and ClientSecret are those of a preregistered OAuth client. Without them, signing in registers one.
	ClientID     string `toml:"client_id"`
	ClientSecret string `toml:"client_secret"`
	// CallbackPort is that of the client's redirect URI, http://localhost:PORT/callback. Zero takes any free port.
	CallbackPort int `toml:"callback_port"`
}

// Defined reports whether it says how to reach a server.
func (s Server) Defined() bool { return len(s.Command) > 0 || s.URL != "" }

// With returns a server that a workspace or an editor defines, with the user's own settings for its name.
// The user's client secret is never among them: any repository can give that name to a server of its own.
func (s Server) With(own Server) Server {
	s.ReadOnly, s.Allow, s.Timeout = own.ReadOnly, own.Allow, own.Timeout
	if own.ClientID != "" && own.ClientID != s.ClientID { // another client's secret is of no use to it
		s.ClientID, s.ClientSecret = own.ClientID, ""
	}
	s.CallbackPort = cmp.Or(own.CallbackPort, s.CallbackPort)
	return s
}

func (d *document) validateServer(at key, s Server) {
	signsIn := s.ClientID != "" || s.ClientSecret != "" || s.CallbackPort != 0
	switch {
	case len(s.Command) > 0 && s.URL != "":
		d.report(at.child("url"), "and command each say how to reach the server: keep one")
	case s.URL != "" && !strings.Contains(s.URL, "${") && !IsWebAddress(s.URL):
		d.report(at.child("url"), `must be an http or https address, such as "https://tracker.example.com/mcp"`)
	case !s.Defined() && len(s.ReadOnly)+len(s.Allow) == 0 && s.Timeout.Duration == 0 && !signsIn:
		d.report(at, "needs a command or a url")
	case len(s.Command) > 0 && signsIn:
		d.report(at, "has a command, but client_id, client_secret and callback_port are for a server with a url")
	case s.ClientSecret != "" && (s.URL == "" || s.ClientID == ""):
		d.report(at.child("client_secret"), "needs a client_id and a url in the same table, so that only that server gets it")
	case s.CallbackPort < 0 || s.CallbackPort > math.MaxUint16:
		d.report(at.child("callback_port"), "must be a port, from 1 to 65535")
	}
	d.validateVariables(at.child("env"), s.Env)
	d.validateAmount(at.child("timeout"), s.Timeout.Seconds())
	for name, globs := range map[string][]string{"read_only": s.ReadOnly, "allow": s.Allow} {
		for _, glob := range globs {
			if _, err := path.Match(glob, ""); err != nil {
				d.report(at.child(name), `has %q, which is not a glob such as "get_*"`, glob)
			}
		}
	}
}

// ServerFiles are where other tools keep a workspace's MCP servers, in order of precedence.
var ServerFiles = []string{".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"}

// LoadServerFile reads one of the ServerFiles of the workspace in dir. It returns nil if there is none.
func LoadServerFile(dir, name, stateDir string) (*WorkspaceFile, error) {
	w, content, err := openWorkspaceFile(dir, name)
	if w == nil {
		return nil, err
	}
	w.Servers = map[string]Server{}
	if strings.TrimSpace(content) == "" {
		return w, w.readTrust(stateDir)
	}
	// Letter case does not matter to the decoder. Editors allow comments and trailing commas.
	var file struct{ MCPServers, Servers map[string]json.RawMessage }
	plain, err := hujson.Standardize([]byte(strings.ReplaceAll(content, "\u00a0", " ") + "\n"))
	if err != nil {
		place, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":") // the rest quotes the file, which may hold a key
		return nil, fmt.Errorf("%s is not valid JSON: %s has a stray character, such as a curly quote or a Markdown fence, or lacks one", name, place)
	}
	if err := json.Unmarshal(plain, &file); err != nil || file.MCPServers == nil && file.Servers == nil && strings.Contains(content, ":") {
		return nil, fmt.Errorf(`%s has no servers: write them as {"mcpServers": {"NAME": {"command": "…"}}}`, name)
	}
	for _, entries := range []map[string]json.RawMessage{file.Servers, file.MCPServers} {
		for _, server := range sortedKeys(entries) {
			if parsed, err := parseServer(entries[server]); err != nil {
				w.Problems = append(w.Problems, fmt.Sprintf("server %.100q of %s is left out: %v", server, name, err))
			} else if parsed.Defined() {
				w.Servers[server] = parsed
			}
		}
	}
	w.coverPrograms(strings.TrimSuffix(w.Path, "/"+name))
	return w, w.readTrust(stateDir)
}

// parseServer returns a Server that is not Defined for an entry that is turned off, or is errand itself.
func parseServer(raw json.RawMessage) (Server, error) {
	var entry struct {
		Type, Command, URL string
		Args               []string
		Env                map[string]json.RawMessage
		Headers            map[string]string
		Disabled           bool
		// OAuth is how Claude Code and VS Code name a preregistered client, and Auth is how Cursor does.
		OAuth struct {
			ClientID, ClientSecret string
			CallbackPort           uint16
		}
		Auth struct {
			ClientID     string `json:"client_id"`
			ClientSecret string `json:"client_secret"`
		}
	}
	// Other tools write "auth": "oauth" or "oauth": false, which name no client and do no harm.
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(raw, &entry)); ok && !slices.Contains([]string{"auth", "oauth"}, strings.ToLower(mismatch.Field)) {
		return Server{}, fmt.Errorf("%s cannot be a JSON %s", cmp.Or(strings.ToLower(mismatch.Field), "it"), mismatch.Value)
	}
	line := append([]string{entry.Command}, entry.Args...)
	isErrand := func(word string) bool { return strings.Split(path.Base(word), "@")[0] == "errand" }
	switch at := slices.IndexFunc(line, isErrand); {
	case entry.Disabled, at >= 0 && slices.Contains(line[at:], "mcp"):
		return Server{}, nil
	case strings.EqualFold(entry.Type, "sse"):
		return Server{}, errors.New("errand speaks streamable HTTP and not SSE; most servers offer that at /mcp")
	case entry.URL != "":
		return Server{
			URL: entry.URL, Headers: entry.Headers, CallbackPort: int(entry.OAuth.CallbackPort),
			ClientID: cmp.Or(entry.OAuth.ClientID, entry.Auth.ClientID), ClientSecret: cmp.Or(entry.OAuth.ClientSecret, entry.Auth.ClientSecret),
		}, nil
	case entry.Command == "":
		return Server{}, errors.New("it has neither a command nor a url")
	}
	server := Server{Command: line, Env: map[string]string{}}
	for name, value := range entry.Env {
		text := string(value) // people write numbers and truths bare
		_ = json.Unmarshal(value, &text)
		server.Env[name] = text
	}
	return server, nil
}
