// Package schema holds an answer to a JSON Schema.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/text"
)

// MaxBytes is the size of the largest schema. It goes into the prompt.
const MaxBytes = 256 << 10

// outerLevels matches the library's list of every schema on the way to the one that failed.
var outerLevels = regexp.MustCompile(`^(?:validating (\S+ ))+`)

// Schema is one that can be applied.
type Schema struct{ resolved *jsonschema.Resolved }

// Compile says what is wrong with a schema, if anything is. It fetches nothing.
func Compile(source string) (*Schema, error) {
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("it is %w", text.TooLarge(MaxBytes))
	}
	if err := json.Unmarshal([]byte(source), new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	root := gjson.Parse(source)
	if !root.IsObject() {
		return nil, errors.New(`it must be a JSON object, such as {"type": "object", "required": ["name"]}`)
	}
	var parsed jsonschema.Schema
	if err := json.Unmarshal([]byte(source), &parsed); err != nil {
		return nil, fmt.Errorf("it is no JSON Schema: %w", err)
	}
	switch draft := parsed.Schema; {
	case strings.Contains(draft, "/draft-07/"):
		parsed.Schema = "http://json-schema.org/draft-07/schema#"
	case draft == "" || strings.Contains(draft, "/2020-12/"):
		parsed.Schema = ""
	default:
		return nil, fmt.Errorf("its $schema is %q: only the drafts 2020-12 and 07 are known", draft)
	}
	if err := vet(root); err != nil {
		return nil, err
	}
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		return nil, fmt.Errorf("it is no JSON Schema: %w", err)
	}
	return &Schema{resolved}, nil
}

// Fit returns the JSON of an answer, without a Markdown fence, or says why it does not fit.
func (s *Schema) Fit(answer string) (string, error) {
	answer = text.Unfenced(strings.TrimSpace(answer))
	var value any
	if err := json.Unmarshal([]byte(answer), &value); err != nil {
		return "", fmt.Errorf("it is not JSON alone (%w)", err)
	}
	if err := s.resolved.Validate(value); err != nil {
		return "", errors.New(text.Brief(outerLevels.ReplaceAllString(err.Error(), "at $1"), 600))
	}
	return answer, nil
}

// Load reads a schema from a file, and checks it. No name gives no schema.
func Load(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	file, err := os.Open(name)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, errors.Unwrap(err))
	}
	defer file.Close()
	source, err := text.Read(file, MaxBytes)
	if err == nil {
		source, err = Checked(source)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return source, nil
}

// Checked returns a good schema without its spacing, which a model would pay for.
func Checked(source string) (string, error) {
	if _, err := Compile(source); err != nil {
		return "", err
	}
	return gjson.Get(source, "@ugly").Raw, nil
}
