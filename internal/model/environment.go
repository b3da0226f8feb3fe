package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/errand/errand/internal/config"
)

// claudeEndpoint is the key of the endpoint that Anthropic's variables make. No table's name is empty, or has this form.
const claudeEndpoint = "\x00claude"

// FromEnvironment returns the options that a configuration file and the providers' usual variables give.
func FromEnvironment(file *config.File) Options {
	options := Options{Config: file, BaseURL: os.Getenv("OPENAI_BASE_URL"), APIKey: os.Getenv("OPENAI_API_KEY"), Getenv: os.Getenv}
	for _, name := range []string{"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"} {
		if value, set := os.LookupEnv(name); set && value == "" {
			options.Blank = append(options.Blank, name)
		}
	}
	return options
}

func newEndpoints(options Options) (map[string]*endpoint, error) {
	endpoints := map[string]*endpoint{}
	fromVariables := func(key, urlEnv string, settings config.Endpoint, apiKey string) error {
		e, err := newEndpoint("", settings, apiKey, options.Concurrency)
		if err != nil {
			return fmt.Errorf("%s: %w", urlEnv, err)
		}
		e.urlEnv, e.blank, endpoints[key] = urlEnv, slices.Contains(options.Blank, urlEnv), e
		return nil
	}
	err := fromVariables("", "OPENAI_BASE_URL", config.Endpoint{BaseURL: cmp.Or(options.BaseURL, "https://"+openAIHost+"/v1"), APIKeyEnv: "OPENAI_API_KEY"}, options.APIKey)
	if err == nil && options.BaseURL == "" {
		address := cmp.Or(options.Getenv("ANTHROPIC_BASE_URL"), "https://"+anthropicHost)
		settings := config.Endpoint{BaseURL: address, APIKeyEnv: "ANTHROPIC_API_KEY", API: config.APIAnthropic}
		err = fromVariables(claudeEndpoint, "ANTHROPIC_BASE_URL", settings, options.Getenv(settings.APIKeyEnv))
	}
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(options.Config.Endpoints)) {
		settings, key := options.Config.Endpoints[name], ""
		if name == "" {
			return nil, errors.New("an entry of [endpoints] has an empty name")
		}
		if settings.APIKeyEnv != "" {
			key = options.Getenv(settings.APIKeyEnv)
		}
		if endpoints[name], err = newEndpoint(name, settings, key, options.Concurrency); err != nil {
			return nil, fmt.Errorf("[endpoints.%s]: %w", name, err)
		}
	}
	return endpoints, nil
}

// Warnings tells of each empty variable that may send code to a provider which the person did not mean.
func (r *Registry) Warnings() (warnings []string) {
	for _, key := range []string{"", claudeEndpoint} {
		e := r.endpoints[key]
		if e == nil || e.key == "" {
			continue
		}
		if blank := cmp.Or(ifBlank(e), ifBlank(r.endpoints[""])); blank != "" {
			warnings = append(warnings, fmt.Sprintf("%s is set but empty, so requests may go to %s. Unset it if that is meant.", blank, e.url.Host))
		}
	}
	return warnings
}

func ifBlank(e *endpoint) string {
	if e.blank {
		return e.urlEnv
	}
	return ""
}

// Usable says, with no I/O, why the process can serve no model at all: no endpoint has the key that it needs.
func (r *Registry) Usable() error {
	for e := range maps.Values(r.endpoints) {
		if e.checkKey() == nil {
			return nil
		}
	}
	return r.endpoints[""].checkKey()
}
