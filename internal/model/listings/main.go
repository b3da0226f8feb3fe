// Command listings makes errand's table of windows and prices from a checkout of
// github.com/charmbracelet/catwalk, whose own package would tie errand to the Go version that it asks for:
//
//	go run ./internal/model/listings CHECKOUT VERSION > internal/model/listings.tsv
//
// A line has a model's id, its provider's host and path, and its window. Where there is a price,
// four more columns have it, per million tokens: input, cache read, cache write and output.
package main

import (
	"cmp"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// addresses are for the providers that have a variable in the place of one.
var addresses = map[string]string{
	"openai": "https://api.openai.com", "anthropic": "https://api.anthropic.com", "gemini": "https://generativelanguage.googleapis.com",
}

// dated matches the ids that Anthropic also serves without their date.
var dated = regexp.MustCompile(`^(claude-.*)-20\d{6}$`)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("give the folder of catwalk's source, and its version")
	}
	files, _ := filepath.Glob(filepath.Join(os.Args[1], "internal/providers/configs/*.json"))
	if len(files) == 0 {
		log.Fatal("that folder has no providers")
	}
	fmt.Printf("# Generated from github.com/charmbracelet/catwalk %s. MIT licence, copyright 2025 Charmbracelet, Inc.\n", os.Args[2])
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			log.Fatal(err)
		}
		provider := gjson.ParseBytes(content)
		address, err := url.Parse(cmp.Or(addresses[provider.Get("id").Str], provider.Get("api_endpoint").Str))
		if err != nil || address.Host == "" {
			address = new(url.URL) // its windows still count
		}
		for _, model := range provider.Get("models").Array() {
			id := model.Get("id").Str
			for _, name := range slices.Compact([]string{id, dated.ReplaceAllString(id, "$1")}) {
				fmt.Println(strings.Join([]string{name, address.Host, address.Path, model.Get("context_window").String()}, "\t") + prices(model))
			}
		}
	}
}

func prices(model gjson.Result) string {
	input, output := model.Get("cost_per_1m_in").Float(), model.Get("cost_per_1m_out").Float()
	if input <= 0 || output <= 0 {
		return "" // a subscription or a gap in the data, as often as a free model
	}
	// Either field may be the price of a read. The other is then that of a write, or zero.
	read, write := input, input
	for _, field := range []string{"cost_per_1m_in_cached", "cost_per_1m_out_cached"} {
		if listed := model.Get(field).Float(); listed > 0 {
			read, write = min(read, listed), max(write, listed)
		}
	}
	return fmt.Sprintf("\t%.6g\t%.6g\t%.6g\t%.6g", input, read, write, output)
}
