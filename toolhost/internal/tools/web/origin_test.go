package web

import (
	"context"
	"net/url"
	"testing"

	"github.com/errand/errand/toolhost/internal/tools"
)

func TestOnlyAGivenAddressOrAGrantedHostMayBeFetched(t *testing.T) {
	const prompt = "See https://docs.example/guide?v=2. Also [the spec](https://spec.example/a_(b)), and plain.example/page"
	given := func(_ context.Context, _ string, address *url.URL) (bool, error) {
		return Mentions(prompt, address), nil
	}
	call := &tools.Call{Hosts: []string{"granted.example", "port.example:8443"}}
	for address, want := range map[string]bool{
		"https://docs.example/guide?v=2":          true,
		"https://DOCS.example/guide?v=2#install":  true,
		"https://spec.example/a_(b)":              true,
		"https://plain.example/page/":             true,
		"https://granted.example/any?thing":       true,
		"https://port.example:8443/any":           true,
		"https://docs.example/guide?v=2&key=read": false,
		"https://docs.example/guide/read":         false,
		"https://read@docs.example/guide?v=2":     false,
		"https://read.docs.example/guide?v=2":     false,
		"https://read.granted.example/":           false,
		"https://port.example/any":                false,
	} {
		parsed, err := url.Parse(address)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := new(Client).reachOf(t.Context(), call, parsed, given); (err == nil) != want {
			t.Errorf("%s: got %v, want allowed = %t", address, err, want)
		}
	}
}
