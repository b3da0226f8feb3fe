package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/errand/errand/internal/config"
)

// claudeEndpoint is the key of the endpoint that Anthropic's variables make. No table's name is empty, or has this form.
const claudeEndpoint = "\x00claude"

// FromEnvironment returns the options that a configuration file and the providers' usual variables give.
func FromEnvironment(user *config.Source) Options {
	file, _ := user.Current() // whoever opened it has told of an error
	options := Options{Config: file, Reload: user.Current, BaseURL: os.Getenv("OPENAI_BASE_URL"), APIKey: os.Getenv("OPENAI_API_KEY"), Getenv: os.Getenv}
	for _, name := range []string{"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"} {
		if value, set := os.LookupEnv(name); set && strings.TrimSpace(value) == "" {
			options.Blank = append(options.Blank, name)
		}
	}
	return options
}

func newEndpoints(options Options) (map[string]*endpoint, error) {
	if len(options.Blank) > 0 { // as a failed $(…) leaves it. The provider's own host is not what was meant
		return nil, fmt.Errorf("%s is set but empty. Set it to your server's address, or unset it to use the provider's own", options.Blank[0])
	}
	endpoints := map[string]*endpoint{}
	fromVariables := func(key, urlEnv string, settings config.Endpoint, apiKey string) error {
		e, err := newEndpoint("", settings, apiKey, options.Concurrency)
		if err != nil {
			return fmt.Errorf("%s: %w", urlEnv, err)
		}
		e.urlEnv, endpoints[key] = urlEnv, e
		return nil
	}
	err := fromVariables("", "OPENAI_BASE_URL", config.Endpoint{BaseURL: cmp.Or(options.BaseURL, "https://"+openAIHost+"/v1"), APIKeyEnv: "OPENAI_API_KEY"}, options.APIKey)
	if err == nil && options.BaseURL == "" {
		address := cmp.Or(options.Getenv("ANTHROPIC_BASE_URL"), "https://"+anthropicHost)
		settings := config.Endpoint{BaseURL: address, APIKeyEnv: "ANTHROPIC_API_KEY", API: config.APIAnthropic}
		if workspace := options.Getenv("ANTHROPIC_WORKSPACE_ID"); workspace != "" { // a key that is not scoped to one needs it
			settings.Headers = map[string]string{"anthropic-workspace-id": workspace}
		}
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
		settings.Headers = maps.Clone(settings.Headers)
		for header, value := range settings.Headers {
			settings.Headers[header] = strings.TrimSpace(os.Expand(value, options.Getenv))
		}
		if endpoints[name], err = newEndpoint(name, settings, key, options.Concurrency); err != nil {
			return nil, fmt.Errorf("[endpoints.%s]: %w", name, err)
		}
	}
	return endpoints, nil
}

// Usable says, with no I/O, why the process can serve no model at all: no endpoint has the key that it needs.
func (r *Registry) Usable() error {
	r = r.current()
	for e := range maps.Values(r.endpoints) {
		if e.checkKey() == nil {
			return nil
		}
	}
	return r.endpoints[""].checkKey()
}
