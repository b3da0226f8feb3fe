package schema

import (
	"strings"
	"testing"
)

func TestABadSchemaIsNamed(t *testing.T) {
	for source, cause := range map[string]string{
		`{"type": "object",}`: "not JSON",
		`[]`:                  "must be a JSON object",
		`{"required": "a"}`:   "no JSON Schema",
		`{"pattern": "("}`:    "no JSON Schema",
		`{"properties": {"type": {"type": "int"}}}`: `#/properties/type has the type "int"`,
		`{"$ref": "#"}`: "refers to itself",
		`{"$defs": {"a": {"anyOf": [{"not": {"$ref": "#/$defs/a"}}]}}}`:    "refers to itself",
		`{"$defs": {"a/b c": {"$ref": "#/$defs/a~1b%20c"}}}`:               "refers to itself",
		`{"$ref": "#/$defs/missing"}`:                                      "no JSON Schema",
		`{"$ref": "other.json"}`:                                           "in this one file",
		`{"$schema": "http://json-schema.org/draft-04/schema#"}`:           "drafts 2020-12 and 07",
		strings.Repeat(`{"items":`, 200) + `{}` + strings.Repeat(`}`, 200): "nests deeper",
	} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.80s: got %v, want %q", source, err, cause)
		}
	}
}

func TestFit(t *testing.T) {
	tree, err := Compile(`{"$schema": "http://json-schema.org/draft-07/schema", "type": "object", "required": ["n"],
		"properties": {"n": {"type": "integer"}, "children": {"type": "array", "items": {"$ref": "#"}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	for answer, want := range map[string]string{
		"```json\n{\"n\": 12345678901234567890}\n```\n": `{"n": 12345678901234567890}`,
		`{"n": 1, "children": [{"n": 1.5}]}`:            `want "integer"`,
		`{}`:                                            `missing properties: ["n"]`,
		`Here it is: {"n": 1}`:                          "not JSON alone",
	} {
		got, err := tree.Fit(answer)
		if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %q and %v, want %s", answer, got, err, want)
		}
	}
}
