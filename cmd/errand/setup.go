package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/errand/errand/cmd/errand/internal/ui/tui"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/model"
)

// setUpModel asks for a model if none is set. It contacts no server but one that the person has named.
func (a *app) setUpModel(ctx context.Context) (err error) {
	a.config, err = a.loadConfig()
	if err != nil || cmp.Or(a.model, a.config.file().Model) != "" {
		return err
	}
	a.print.Note("N" + strings.TrimPrefix(model.ErrNoModel.Error(), "n"))
	var chosen config.Choice
	for chosen.Model == "" {
		chosen, err = a.askForModel(ctx)
		switch {
		case errors.Is(err, tui.ErrDeclined):
			return exitUsage
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			a.print.Error(err)
		}
	}
	a.config.Adopt(chosen)
	if a.config.path == "" {
		return nil
	}
	const yes = "Yes, remember it"
	answer, err := tui.Choose(ctx, "Use "+chosen.Model+" from now on?", []tui.Choice{{Label: yes, Detail: a.config.path}, {Label: "Only this time"}}, os.Stdin, os.Stdout)
	if answer == yes {
		if err := chosen.Save(a.config.path); err != nil {
			a.print.Note("It is used, but could not be saved: " + err.Error())
		}
	}
	if errors.Is(err, tui.ErrDeclined) {
		return exitUsage
	}
	return err
}

func (a *app) askForModel(ctx context.Context) (chosen config.Choice, err error) {
	const elsewhere = "A local server"
	var offers []tui.Choice
	address := os.Getenv("OPENAI_BASE_URL")
	if address != "" {
		offers = append(offers, tui.Choice{Label: "The server in OPENAI_BASE_URL", Value: address})
	}
	for _, offer := range [][2]string{{"ANTHROPIC_API_KEY", model.SuggestedOfAnthropic}, {"OPENAI_API_KEY", model.SuggestedOfOpenAI}} {
		if os.Getenv(offer[0]) != "" && address == "" {
			offers = append(offers, tui.Choice{Label: offer[1], Detail: "with the key in " + offer[0]})
		}
	}
	for _, alias := range slices.Sorted(maps.Keys(a.config.file().Models)) {
		offers = append(offers, tui.Choice{Label: alias, Detail: "from your configuration"})
	}
	answer, err := tui.Choose(ctx, "Or choose one now", append(offers, tui.Choice{Label: elsewhere, Detail: "Ollama, llama.cpp, LM Studio, vLLM"}), os.Stdin, os.Stdout)
	if answer == elsewhere {
		answer, err = tui.Choose(ctx, "Its address: choose one, or type it", []tui.Choice{
			{Label: "http://localhost:11434/v1", Detail: "Ollama"}, {Label: "http://localhost:8080/v1", Detail: "llama.cpp"},
			{Label: "http://localhost:1234/v1", Detail: "LM Studio"}, {Label: "http://localhost:8000/v1", Detail: "vLLM"},
		}, os.Stdin, os.Stdout)
		if !strings.Contains(answer, "://") {
			answer = "http://" + answer
		}
	}
	if err != nil || !strings.Contains(answer, "://") {
		return config.Choice{Model: answer}, err
	}
	options := model.FromEnvironment(config.Fixed(new(config.File)))
	if answer != address { // a key is for the server that it was set for
		if parsed, err := url.Parse(answer); err == nil && strings.Trim(parsed.Path, "/") == "" {
			answer = strings.TrimSuffix(answer, "/") + "/v1"
		}
		chosen.BaseURL, options = answer, model.Options{BaseURL: answer}
	}
	chosen.Model, err = chooseServed(ctx, options)
	return chosen, err
}

// chooseServed asks which of a server's models to use.
func chooseServed(ctx context.Context, options model.Options) (string, error) {
	server, err := model.NewRegistry(options)
	if err != nil {
		return "", err
	}
	defer server.Close()
	names, err := server.Names(ctx, "")
	if err != nil {
		return "", err
	}
	var choices []tui.Choice
	for _, name := range names {
		choices = append(choices, tui.Choice{Label: name})
	}
	return tui.Choose(ctx, "Its model: choose one, or type its name", choices, os.Stdin, os.Stdout)
}
