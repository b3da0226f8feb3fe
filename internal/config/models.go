package config

import (
	"cmp"
	"slices"
	"strings"
)

// The values of Endpoint.API.
const (
	APIChat      = "chat"
	APIResponses = "responses"
	APIAnthropic = "anthropic"
)

// APIs lists them.
var APIs = []string{APIChat, APIResponses, APIAnthropic}

// Endpoint is a server of models.
type Endpoint struct {
	BaseURL string `toml:"base_url"`
	// APIKeyEnv names the variable that holds the key. Without it no key is sent.
	APIKeyEnv string `toml:"api_key_env"`
	// API overrides the default: Responses for OpenAI's own, Messages for Anthropic's, otherwise Chat Completions.
	API string `toml:"api"`
	// MaxConcurrency bounds this process's calls in flight. Zero means one per agent that it can run.
	MaxConcurrency int `toml:"max_concurrency"`
	// Headers are sent with each request, with ${VARIABLE} filled in.
	Headers map[string]string `toml:"headers"`
}

// Model is an alias. Prices are US dollars per million tokens.
type Model struct {
	ID               string   `toml:"id"`
	Endpoint         string   `toml:"endpoint"`
	ContextWindow    int      `toml:"context_window"`
	MaxOutputTokens  int      `toml:"max_output_tokens"`
	ReasoningEffort  string   `toml:"reasoning_effort"`
	InputPrice       *float64 `toml:"input_price"`
	CachedInputPrice *float64 `toml:"cached_input_price"`
	CacheWritePrice  *float64 `toml:"cache_write_price"`
	OutputPrice      *float64 `toml:"output_price"`
	// Images is false for a model that takes none. Unset, errand finds out from a refusal.
	Images *bool `toml:"images"`
	// EditFormat is "replace" or "patch". The default is "patch" for OpenAI's GPT-5 and later.
	EditFormat string `toml:"edit_format"`
}

func (d *document) validateEndpoint(at key, e Endpoint) {
	if !IsWebAddress(e.BaseURL) {
		d.report(at.child("base_url"), `must be an http or https address, such as "http://localhost:11434/v1"`)
	}
	if e.API != "" && !slices.Contains(APIs, e.API) {
		d.report(at.child("api"), "must be %q, %q or %q", APIChat, APIResponses, APIAnthropic)
	}
	d.validateKeyVariable(at.child("api_key_env"), e.APIKeyEnv)
	d.validateAmount(at.child("max_concurrency"), float64(e.MaxConcurrency))
}

func (d *document) validateModel(at key, m Model, endpoints map[string]Endpoint) {
	if _, ok := endpoints[m.Endpoint]; !ok && m.Endpoint != "" {
		d.report(at.child("endpoint"), "must be the NAME of an [endpoints.NAME] table; this file has: %s",
			cmp.Or(strings.Join(sortedKeys(endpoints), ", "), "none"))
	}
	if !slices.Contains([]string{"", "replace", "patch"}, m.EditFormat) {
		d.report(at.child("edit_format"), `must be "replace" or "patch"`)
	}
	d.validateAmount(at.child("context_window"), float64(m.ContextWindow))
	d.validateAmount(at.child("max_output_tokens"), float64(m.MaxOutputTokens))
	prices := map[string]*float64{
		"input_price": m.InputPrice, "cached_input_price": m.CachedInputPrice, "cache_write_price": m.CacheWritePrice, "output_price": m.OutputPrice,
	}
	for _, name := range sortedKeys(prices) {
		if price := prices[name]; price != nil {
			d.validateAmount(at.child(name), *price)
		}
	}
}
