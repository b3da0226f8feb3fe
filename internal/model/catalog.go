package model

import (
	"cmp"
	_ "embed"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
)

// cacheWriteFactor is what the providers that charge for a write to their cache ask, against plain input.
const cacheWriteFactor = 1.25

// price is in US dollars per million tokens.
type price struct{ input, cacheRead, cacheWrite, output float64 }

func (p price) of(usage *pb.Usage) float64 {
	read, written := float64(usage.GetCachedTokens()), float64(usage.GetCacheWriteTokens())
	fresh := float64(usage.GetInputTokens()) - read - written
	return (fresh*p.input + read*p.cacheRead + written*p.cacheWrite + float64(usage.GetOutputTokens())*p.output) / 1e6
}

// longContext is the input past which OpenAI bills a whole request at twice the price for input, and one and a half times for output.
const longContext = 272_000

func (p price) long() price {
	return price{2 * p.input, 2 * p.cacheRead, 2 * p.cacheWrite, 1.5 * p.output}
}

// withLongCache is for Claude's one-hour cache, a write to which costs twice the price of input.
func (p price) withLongCache() price {
	p.cacheWrite = max(p.cacheWrite, 2*p.input)
	return p
}

// price is nil where it is unknown.
func (r *Registry) price(e *endpoint, alias config.Model) *price {
	if input := alias.InputPrice; input != nil {
		return &price{*input, *cmp.Or(alias.CachedInputPrice, input), *cmp.Or(alias.CacheWritePrice, new(*input*cacheWriteFactor)), *alias.OutputPrice}
	}
	if !e.mayBeHosted() {
		return nil
	}
	return r.catalog().own(e.url, alias.ID).price
}

// listings is written by the command in the folder of that name, which describes its columns.
//
//go:embed listings.tsv
var listings string

// catalog is what is known of each model id, provider by provider.
type catalog map[string][]listing

type listing struct {
	host, path string
	window     int
	price      *price
}

func loadCatalog() catalog {
	c := catalog{}
	for line := range strings.Lines(listings) {
		if line[0] == '#' {
			continue
		}
		fields := strings.Split(strings.TrimSpace(line), "\t")
		number := func(column int) float64 {
			value, _ := strconv.ParseFloat(fields[column], 64) // the file is generated
			return value
		}
		l := listing{host: fields[1], path: fields[2], window: int(number(3))}
		if len(fields) > 4 {
			l.price = &price{number(4), number(5), number(6), number(7)}
		}
		c[fields[0]] = append(c[fields[0]], l)
	}
	return c
}

// own is the listing of the provider at that address, or the zero value. The path
// tells apart the plans that share a host.
func (c catalog) own(address *url.URL, id string) (found listing) {
	for _, l := range c[id] {
		if l.host == address.Host && (found.host == "" || l.path == address.Path) {
			found = l
		}
	}
	return found
}

// window is the provider's own, else the median of all that serve the id, else zero.
func (c catalog) window(address *url.URL, id string) int {
	if own := c.own(address, id); own.window > 0 || len(c[id]) == 0 {
		return own.window
	}
	sorted := slices.SortedFunc(slices.Values(c[id]), func(a, b listing) int { return a.window - b.window })
	return sorted[(len(sorted)-1)/2].window
}
