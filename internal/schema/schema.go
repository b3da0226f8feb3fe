// Package schema holds an answer to a JSON Schema.
package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"github.com/tidwall/gjson"

	"github.com/errand/errand/internal/text"
)

const (
	// MaxBytes is the size of the largest schema. It goes into the prompt.
	MaxBytes = 256 << 10
	// The most times that parts of a schema are applied to an answer. A recursive union multiplies them at each level.
	baseSteps, stepsPerByte = 200_000, 5

	address   = "errand:///schema"
	fewCauses = 5
)

var (
	errTooCostly = errors.New("checking it would take too long: the schema's alternatives multiply as they nest")
	// constraints are the keywords of which a schema that says anything has one at its root.
	constraints = []string{
		"type", "properties", "patternProperties", "additionalProperties", "required", "items", "prefixItems", "enum", "const", "pattern",
		"$ref", "allOf", "anyOf", "oneOf", "not", "if",
	}
)

// Misfit says why an answer does not fit a schema, and is empty if it does.
func Misfit(source, answer string) string {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(answer))
	if err != nil {
		return fmt.Sprintf("it is not JSON alone (%v)", err)
	}
	validate, err := compile(source, baseSteps+stepsPerByte*len(answer))
	if err == nil {
		err = validate(value)
	}
	if err != nil {
		return describe(err)
	}
	return ""
}

// Checked returns a good schema without its spacing, which a model would pay for. It fetches nothing.
func Checked(source string) (string, error) {
	if len(source) > MaxBytes {
		return "", fmt.Errorf("it is %w", text.TooLarge(MaxBytes))
	}
	validate, err := compile(source, baseSteps)
	if err != nil {
		return "", err
	}
	root := gjson.Parse(source).Map()
	if len(root) > 0 && !slices.ContainsFunc(constraints, func(keyword string) bool { return root[keyword].Exists() }) {
		return "", errors.New(`any answer would fit it: give the schema itself, such as {"type": "object", "required": ["name"]}`)
	}
	err = validate(nil)
	if errors.Is(err, errTooCostly) {
		return "", err
	}
	for _, cause := range causes(err) {
		if _, circular := cause.ErrorKind.(*kind.RefCycle); circular {
			return "", errors.New("it refers to itself without going into a property or an item")
		}
	}
	return gjson.Get(source, "@ugly").Raw, nil
}

// compile returns a validator that gives up after so many steps.
func compile(source string, steps int) (validate func(value any) error, err error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	if err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	compiler, left := jsonschema.NewCompiler(), meter(steps)
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the default reads files
	compiler.AssertVocabs()
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{
		URL:     "errand:///meter",
		Compile: func(*jsonschema.CompilerContext, map[string]any) (jsonschema.SchemaExt, error) { return &left, nil },
	})
	if err := compiler.AddResource(address, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(address)
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, errors.New("it is no JSON Schema: " + describe(invalid.Err))
	} else if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, fmt.Errorf(`it refers to %s: keep every part in this one file, as "#/$defs/NAME"`, strings.TrimPrefix(outside.URL, "errand:///"))
	} else if err != nil {
		return nil, errors.New("it is no JSON Schema: " + strings.ReplaceAll(err.Error(), address, ""))
	}
	return func(value any) (err error) {
		defer func() {
			if cause := recover(); cause != nil && left >= 0 {
				panic(cause)
			} else if cause != nil {
				err = errTooCostly
			}
		}()
		return compiled.Validate(value)
	}, nil
}

// meter is part of every schema, and counts down. A panic is the only way out of the library.
type meter int

func (m *meter) Validate(*jsonschema.ValidatorContext, any) {
	*m--
	if *m < 0 {
		panic(errTooCostly)
	}
}

// causes returns the innermost failures of a validation.
func causes(err error) (leaves []*jsonschema.ValidationError) {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return nil
	} else if len(failure.Causes) == 0 {
		return []*jsonschema.ValidationError{failure}
	}
	for _, cause := range failure.Causes {
		leaves = append(leaves, causes(cause)...)
	}
	return leaves
}

func describe(err error) string {
	leaves := causes(err)
	if len(leaves) == 0 {
		return err.Error()
	}
	var lines []string
	for _, leaf := range leaves[:min(len(leaves), fewCauses)] {
		lines = append(lines, text.Brief(strings.TrimPrefix(leaf.Error(), "at '': "), 300))
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

// Load reads a schema from a file, and checks it. No name gives no schema.
func Load(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	source, err := text.ReadFile(name, MaxBytes)
	if err != nil {
		return "", err
	}
	if source, err = Checked(source); err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return source, nil
}
