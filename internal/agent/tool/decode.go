package tool

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"

	pb "github.com/errand/errand/proto/errand/v1"
)

// decode reads a call's arguments, and returns the names of those that the tool does not take.
// Its error is worded for the model.
func decode[Args any](arguments string, schema *jsonschema.Schema, into *Args) (ignored []string, err error) {
	var given map[string]json.RawMessage
	if err := json.Unmarshal([]byte(arguments), &given); err != nil {
		return nil, errors.New("the arguments must be a JSON object")
	}
	meant := make(map[string]json.RawMessage, len(given))
	for _, key := range slices.Sorted(maps.Keys(given)) {
		at := slices.IndexFunc(schema.PropertyOrder, func(name string) bool { return sameName(name, key) })
		if at < 0 {
			ignored = append(ignored, key)
			continue
		}
		name := schema.PropertyOrder[at]
		meant[name] = coerce(given[key], schema.Properties[name].Type)
	}
	encoded, err := json.Marshal(meant)
	if err == nil {
		err = json.Unmarshal(encoded, into)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name, _, _ := strings.Cut(mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:], "[")
		if property := schema.Properties[name]; property != nil {
			return nil, fmt.Errorf("argument %s must be of type %s, not %.60s", name, property.Type, meant[name])
		}
	}
	return ignored, err
}

// coerce gives a value the type that the schema wants, where only one thing can be meant.
func coerce(value json.RawMessage, want string) json.RawMessage {
	given := gjson.ParseBytes(value)
	if want == "string" || given.Type == gjson.Null {
		return value
	}
	text := strings.TrimSpace(given.String())
	switch {
	case text == "":
		return json.RawMessage("null")
	case want == "boolean":
		if truth, err := strconv.ParseBool(text); err == nil {
			return strconv.AppendBool(nil, truth)
		}
	case want == "integer" || want == "number":
		if number, err := strconv.ParseFloat(text, 64); err == nil && gjson.Valid(text) {
			return strconv.AppendFloat(nil, number, 'f', -1, 64) // so that 5.0 is an integer
		}
	case given.Type == gjson.String && gjson.Valid(text) && (text[0] == '[' || text[0] == '{'):
		return json.RawMessage(text)
	case given.Type == gjson.String && want == "array":
		return json.RawMessage("[" + given.Raw + "]")
	}
	return value
}

// sameName makes file_path, filePath and File-Path one name.
func sameName(a, b string) bool {
	return a == b || strings.EqualFold(separators.Replace(a), separators.Replace(b))
}

var separators = strings.NewReplacer("_", "", "-", "")

// Find returns the tool that a call's name means, or nil. Grep means grep, unless two tools differ only so.
func Find(specs []*pb.ToolSpec, name string) (found *pb.ToolSpec) {
	if at := slices.IndexFunc(specs, func(spec *pb.ToolSpec) bool { return spec.GetName() == name }); at >= 0 {
		return specs[at]
	}
	for _, spec := range specs {
		if sameName(spec.GetName(), name) {
			if found != nil {
				return nil
			}
			found = spec
		}
	}
	return found
}

// Missing is the error for a required argument that a call left out.
func Missing(argument string) error {
	return fmt.Errorf("%s is required", argument)
}
