// Command listings makes errand's table of windows and prices from copies of
// github.com/charmbracelet/catwalk, whose own package would tie errand to the Go version that it asks for:
//
//	go run ./internal/model/listings catwalk@NEWEST catwalk@OLDER… litellm-VERSION.json > internal/model/listings.tsv
//
// A later source adds only the models that earlier ones lack. The JSON file is LiteLLM's
// model_prices_and_context_window.json, which has OpenAI's and Anthropic's newest models sooner.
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
	var versions []string
	for _, folder := range os.Args[1:] {
		versions = append(versions, filepath.Base(folder))
	}
	fmt.Printf("# Generated from %s. MIT licence, copyright 2025 Charmbracelet, Inc. and 2023 Berri AI.\n", strings.Join(versions, ", "))
	listed := map[string]bool{}
	for _, folder := range os.Args[1:] {
		if filepath.Ext(folder) == ".json" {
			listLiteLLM(read(folder), listed)
			continue
		}
		files, _ := filepath.Glob(filepath.Join(folder, "internal/providers/configs/*.json"))
		if len(files) == 0 {
			log.Fatalf("%s has no providers", folder)
		}
		for _, file := range files {
			list(read(file), listed)
		}
	}
}

func read(file string) gjson.Result {
	content, err := os.ReadFile(file)
	if err != nil {
		log.Fatal(err)
	}
	return gjson.ParseBytes(content)
}

func listLiteLLM(models gjson.Result, listed map[string]bool) {
	for id, model := range models.ForEach {
		provider, window := model.Get("litellm_provider").Str, model.Get("max_input_tokens").Int()
		if provider != "openai" && provider != "anthropic" || !model.Get("supports_function_calling").Bool() || window == 0 || strings.HasPrefix(id.Str, "ft:") {
			continue
		}
		key := id.Str + "\t" + strings.TrimPrefix(addresses[provider], "https://") + "\t"
		perMillion := func(field string) float64 { return model.Get(field).Float() * 1e6 }
		if input := perMillion("input_cost_per_token"); input > 0 && !listed[key] {
			listed[key] = true
			fmt.Printf("%s\t%d\t%.6g\t%.6g\t%.6g\t%.6g\n", key, window, input, cmp.Or(perMillion("cache_read_input_token_cost"), input),
				cmp.Or(perMillion("cache_creation_input_token_cost"), input), perMillion("output_cost_per_token"))
		}
	}
}

func list(provider gjson.Result, listed map[string]bool) {
	address, err := url.Parse(cmp.Or(addresses[provider.Get("id").Str], provider.Get("api_endpoint").Str))
	if err != nil || address.Host == "" {
		address = new(url.URL) // its windows still count
	}
	for _, model := range provider.Get("models").Array() {
		id := model.Get("id").Str
		for _, name := range []string{id, dated.ReplaceAllString(id, "$1")} {
			if key := name + "\t" + address.Host + "\t" + address.Path; !listed[key] {
				listed[key] = true
				fmt.Printf("%s\t%d%s\n", key, model.Get("context_window").Int(), prices(model))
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
