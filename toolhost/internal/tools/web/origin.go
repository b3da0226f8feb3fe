package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/access"
	"github.com/errand/errand/toolhost/internal/tools"
)

// An address can carry whatever a model has read to whoever runs its host. So web_fetch takes
// an address that the model made up only if a person has given access to that host.

// Given reports whether an address came to a task from a person, a search or a fetched page.
type Given func(ctx context.Context, task string, address *url.URL) (bool, error)

// reach is where one call of web_fetch may go.
type reach struct {
	// hosts may be asked for any address.
	hosts []config.Host
	// given holds if the model did not make the address up.
	given bool
}

type reachKey struct{}

func reachTo(hosts []string) (r reach) {
	for _, entry := range hosts {
		if host, err := config.ParseHost(entry); err == nil { // a client and the configuration both refuse a bad one
			r.hosts = append(r.hosts, host)
		}
	}
	return r
}

// allows decides on the first address and on each redirect: an open redirect would pass a made-up address on to any host.
func (r reach) allows(address *url.URL) bool {
	port := cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])
	asked, err := config.ParseHost(net.JoinHostPort(address.Hostname(), port))
	return r.given || err == nil && slices.ContainsFunc(r.hosts, func(host config.Host) bool {
		return host.Name == asked.Name && (host.Port == 0 || host.Port == asked.Port)
	})
}

// reachOf returns how far a call may go, or why it may not begin.
func (c *Client) reachOf(ctx context.Context, call *tools.Call, address *url.URL, given Given) (r reach, err error) {
	granted, err := call.Access.Granted(ctx)
	if err != nil {
		return r, err
	}
	r = reachTo(slices.Concat(c.listed, granted.GetHosts()))
	r.given, err = given(ctx, call.Task, address)
	if err != nil || r.allows(address) {
		return r, err
	}
	host, err := config.ParseHost(address.Host)
	if err != nil {
		return r, notGranted(address)
	}
	switch allowed, err := call.Access.AskHosts(ctx, "web_fetch of "+oneLine(address.String(), 300), []string{address.Host}); {
	case errors.Is(err, access.ErrNobodyToAsk):
		return r, notGranted(address)
	case err != nil || !allowed:
		return r, cmp.Or(err, errors.New("the user has refused access to that host"))
	}
	r.hosts = append(r.hosts, host)
	return r, nil
}

func notGranted(address *url.URL) error {
	return fmt.Errorf("you may fetch only an address that the user, a search or a fetched page gave you, exactly as it was given. "+
		"For others on this host, the user can pass --allow-host %s, or put the address in a message. Say so if you need it", oneLine(address.Host, 100))
}

// Mentions reports whether a text has an address in it, whole. The scheme and the fragment need not be there, since they carry nothing to the host.
func Mentions(text string, address *url.URL) bool {
	wanted := canonical(address)
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("<>\"`|", r) }) {
		if !strings.Contains(strings.ToLower(word), strings.ToLower(address.Hostname())) {
			continue
		}
		for part := range strings.SplitSeq(word, "](") { // the label and the target of a Markdown link
			if slices.Contains(readings(part), wanted) {
				return true
			}
		}
	}
	return false
}

// readings returns what a word may mean as an address, given that punctuation at its end may or may not be a part of it.
func readings(word string) (addresses []string) {
	if at := strings.Index(word, "://"); at >= 0 {
		word = word[at+len("://"):]
	}
	word = strings.TrimLeft(word, "([{'*_!")
	for word != "" {
		if address, err := url.Parse("https://" + word); err == nil {
			addresses = append(addresses, canonical(address))
		}
		at := strings.LastIndexByte(word, ')')
		switch {
		case strings.ContainsAny(word[len(word)-1:], ".,;:!?)]}'*_"):
			word = word[:len(word)-1]
		case at >= 0: // text that follows a link with no space
			word = word[:at+1]
		default:
			word = ""
		}
	}
	return addresses
}

func canonical(address *url.URL) string {
	return address.User.String() + "@" + strings.ToLower(address.Host) + strings.TrimSuffix(address.Path, "/") + "?" + address.RawQuery
}

// Quoted returns the part of a result that came from the web. The rest may repeat what the model asked.
func Quoted(output string) string {
	_, rest, _ := strings.Cut(output, "\n<untrusted-")
	id, quoted, _ := strings.Cut(rest, ">")
	quoted, _, _ = strings.Cut(quoted, "</untrusted-"+id+">")
	if !strings.HasPrefix(output, untrustedOpening) {
		return ""
	}
	return quoted
}
