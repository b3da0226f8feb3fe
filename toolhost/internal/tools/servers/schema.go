package servers

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
)

const maxSchemaBytes = 32 << 10

type object = map[string]any

// portable returns a tool's schema in the form that providers take: one that is refused would fail every request.
// Renamed has the server's own name for each argument that needed another. The server still checks the arguments itself.
func portable(given any) (schema string, renamed map[string]string, err error) {
	var root object
	encoded, err := json.Marshal(given)
	switch {
	case err != nil || json.Unmarshal(encoded, &root) != nil:
		return "", nil, errors.New("its schema is not valid JSON Schema")
	case len(encoded) > maxSchemaBytes:
		return "", nil, fmt.Errorf("its schema is larger than %d KiB", maxSchemaBytes>>10)
	case root["type"] != nil && !hasType(root, "object"):
		return "", nil, errors.New("its arguments are not an object")
	}
	if _, named := root["properties"].(object); !named && root["properties"] != nil {
		return "", nil, errors.New("its schema is not valid JSON Schema")
	}
	root = simplify(root)
	properties, renamed := object{}, map[string]string{}
	required, _ := root["required"].([]any)
	var kept []string
	for name, choices := range argumentsOf(root) {
		offered := name
		if strings.ReplaceAll(name, ".", "_") != fitted(strings.ReplaceAll(name, ".", "_"), maxNameBytes) {
			offered = fitted(name, maxNameBytes)
			renamed[offered] = name
		}
		properties[offered] = choices[0]
		if len(choices) > 1 {
			properties[offered] = object{"anyOf": choices}
		}
		if slices.Contains(required, any(name)) {
			kept = append(kept, offered)
		}
	}
	for _, keyword := range []string{"oneOf", "anyOf", "allOf", "not", "enum", "const", "required", "items"} {
		delete(root, keyword)
	}
	root["type"], root["properties"] = "object", properties
	if kept != nil {
		root["required"] = slices.Sorted(slices.Values(kept))
	}
	var checked jsonschema.Schema
	encoded, err = json.Marshal(root)
	if err == nil {
		err = json.Unmarshal(encoded, &checked)
	}
	if err == nil {
		_, err = checked.Resolve(nil)
	}
	if err != nil {
		return "", nil, errors.New("its schema is not valid JSON Schema")
	}
	return string(encoded), renamed, nil
}

func hasType(schema object, name string) bool {
	list, _ := schema["type"].([]any)
	return schema["type"] == any(name) || slices.Contains(list, any(name))
}

// argumentsOf returns each argument with all the forms that it has in the branches of a union, which no provider takes at the root.
func argumentsOf(root object) map[string][]any {
	arguments, parts := map[string][]any{}, []any{root}
	for _, keyword := range []string{"oneOf", "anyOf", "allOf"} {
		branches, _ := root[keyword].([]any)
		parts = append(parts, branches...)
	}
	for _, part := range parts {
		schema, _ := part.(object)
		if reference, _ := schema["$ref"].(string); strings.Count(reference, "/") == 2 {
			path := strings.Split(reference, "/")
			definitions, _ := root[path[1]].(object)
			schema, _ = definitions[path[2]].(object)
		}
		properties, _ := schema["properties"].(object)
		for name, form := range properties {
			if !slices.ContainsFunc(arguments[name], func(known any) bool { return reflect.DeepEqual(known, form) }) {
				arguments[name] = append(arguments[name], form)
			}
		}
	}
	return arguments
}

var tupleMember = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`/(?:items|prefixItems)/(\d+)\b`) })

// simplify makes every schema an object, and every array one that says what it holds, with no tuple. It drops what some provider refuses.
func simplify(given any) object {
	schema, _ := given.(object)
	maps.DeleteFunc(schema, func(keyword string, value any) bool {
		_, isFlag := value.(bool) // as in draft 4
		return slices.Contains([]string{"$schema", "$id", "id", "pattern", "patternProperties", "additionalItems", "if", "then", "else", "not", "dependencies"}, keyword) ||
			isFlag && (strings.HasPrefix(keyword, "exclusiveM") || keyword == "required")
	})
	if len(schema) == 0 {
		return object{"description": "any value"}
	}
	for _, keyword := range []string{"items", "prefixItems"} {
		if tuple, isTuple := schema[keyword].([]any); isTuple {
			schema["items"] = object{"anyOf": tuple}
		}
	}
	delete(schema, "prefixItems")
	if reference, isReference := schema["$ref"].(string); isReference { // one into a tuple follows its members to their new place
		schema["$ref"] = tupleMember().ReplaceAllString(reference, "/items/anyOf/$1")
	}
	if _, has := schema["items"]; has || hasType(schema, "array") {
		schema["items"] = simplify(schema["items"])
	}
	if extra, isSchema := schema["additionalProperties"].(object); isSchema {
		schema["additionalProperties"] = simplify(extra)
	}
	for _, keyword := range []string{"oneOf", "anyOf", "allOf"} {
		branches, _ := schema[keyword].([]any)
		for i := range branches {
			branches[i] = simplify(branches[i])
		}
		if len(branches) == 0 {
			delete(schema, keyword)
		}
	}
	for _, keyword := range []string{"properties", "$defs", "definitions"} {
		named, _ := schema[keyword].(object)
		for name := range named {
			named[name] = simplify(named[name])
		}
	}
	return schema
}

// withOwnNames gives arguments the names that their server knows.
func withOwnNames(arguments string, renamed map[string]string) string {
	var given map[string]json.RawMessage
	if len(renamed) == 0 || json.Unmarshal([]byte(arguments), &given) != nil {
		return arguments
	}
	own := map[string]json.RawMessage{}
	for name, value := range given {
		if original, was := renamed[name]; was {
			name = original
		}
		own[name] = value
	}
	encoded, _ := json.Marshal(own) // it was just decoded
	return string(encoded)
}
