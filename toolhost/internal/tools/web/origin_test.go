package web

import (
	"net/url"
	"testing"
)

func TestOnlyAGivenAddressOrAGrantedHostMayBeFetched(t *testing.T) {
	const prompt = "See https://docs.example/guide?v=2. Also [the spec](https://spec.example/a_(b)), and plain.example/page"
	granted := reachTo([]string{"granted.example", "port.example:8443"})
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
		granted.given = Mentions(prompt, parsed)
		if granted.allows(parsed) != want {
			t.Errorf("%s: got %v, want allowed = %t", address, err, want)
		}
	}
}
