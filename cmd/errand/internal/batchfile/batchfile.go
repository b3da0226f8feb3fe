// Package batchfile reads a file of tasks: one JSON object to a line. It also
// keeps the record by which a batch that was cut short is carried on.
package batchfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/schema"
	"github.com/errand/errand/internal/text"
)

const (
	maxBytes = 256 << 20
	maxTasks = 1_000_000
	// maxLineBytes holds the longest prompt with every character escaped.
	maxLineBytes = 8 * client.MaxPromptBytes
)

const form = `write each task on one line, as {"prompt": "...", "agent": "explore"}`

// Line is one task.
type Line struct {
	// Number counts from 1, blank lines included, as an editor does.
	Number        int
	Prompt, Agent string
	// Schema is the JSON Schema that the answer must fit, if there is one.
	Schema string
}

// Load reads a file, or standard input for "-". It fails on the first bad line, and names it.
func Load(path string) ([]Line, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	if info, err := file.Stat(); err == nil && info.Size() > maxBytes {
		return nil, fmt.Errorf("%s: %w", Name(path), text.TooLarge(maxBytes))
	}
	var lines []Line
	number, err := text.Lines(file, maxBytes, maxLineBytes, func(number int, text string) error {
		if len(lines) == maxTasks {
			return fmt.Errorf("a batch has at most %d tasks: split the file", maxTasks)
		}
		line, err := parse(text)
		line.Number = number
		lines = append(lines, line)
		return err
	})
	switch {
	case number > 0:
		return nil, fmt.Errorf("%s, line %d: %w", Name(path), number, err)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", Name(path), err)
	case len(lines) == 0:
		return nil, fmt.Errorf("%s has no task: %s", Name(path), form)
	}
	return lines, nil
}

// Name is what messages call the file at a path.
func Name(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

func parse(text string) (line Line, err error) {
	if strings.ContainsRune(text, utf8.RuneError) {
		return line, errors.New("some characters could not be read: save the file as UTF-8")
	}
	object := gjson.Parse(text)
	if !object.IsObject() {
		return line, errors.New("it is not a JSON object: " + form)
	}
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return line, fmt.Errorf("it is not JSON (%w): %s", err, form)
	}
	unset := map[string]*string{"prompt": &line.Prompt, "agent": &line.Agent, "output_schema": &line.Schema}
	object.ForEach(func(key, value gjson.Result) bool {
		name := strings.ToLower(key.Str)
		switch field := unset[name]; {
		case name != "prompt" && name != "agent" && name != "output_schema":
			err = fmt.Errorf("the key %q is unknown: %s", key.Str, form)
		case field == nil:
			err = fmt.Errorf("the key %q is repeated", key.Str)
		case name == "output_schema" && value.Type != gjson.Null:
			if line.Schema, err = schema.Checked(value.Raw); err != nil {
				err = fmt.Errorf("output_schema: %w", err)
			}
			delete(unset, name)
		case value.Type != gjson.String && value.Type != gjson.Null:
			err = fmt.Errorf("%s must be a string", name)
		default:
			*field = strings.ToValidUTF8(value.Str, "\uFFFD")
			delete(unset, name)
		}
		return err == nil
	})
	line.Agent = strings.TrimSpace(line.Agent)
	switch {
	case err != nil:
	case strings.TrimSpace(line.Prompt) == "":
		err = errors.New("it has no prompt")
	case len(line.Prompt) > client.MaxPromptBytes:
		err = fmt.Errorf("its prompt is over %d MiB", client.MaxPromptBytes>>20)
	}
	return line, err
}
