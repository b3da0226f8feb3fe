package schema

import (
	"fmt"
	"strings"
	"testing"
)

func TestABadSchemaIsNamed(t *testing.T) {
	var doubling strings.Builder
	for i := range 40 {
		fmt.Fprintf(&doubling, `"d%d": {"allOf": [{"$ref": "#/$defs/d%d"}, {"$ref": "#/$defs/d%[2]d"}]},`, i, i+1)
	}
	for source, cause := range map[string]string{
		`{"type": "object",}`:  "not JSON",
		`[]`:                   "no JSON Schema",
		`{"required": "a"}`:    "at '/required'",
		`{"pattern": "(?=a)"}`: "unsupported Perl syntax",
		`{"properties": {"type": {"type": "int"}}}`: "at '/properties/type/type'",
		`{"items": [{"type": "integer"}]}`:          "at '/items'",
		`{"name": "a", "schema": {"type": "null"}}`: "any answer would fit",
		`{"allOf": [{"$ref": "#"}]}`:                "refers to itself",
		`{"$ref": "#/$defs/missing"}`:               "#/$defs/missing",
		`{"$ref": "other.json"}`:                    "in this one file",
		`{"$ref": "file:///no/such/file.json"}`:     "in this one file",
		`{"$ref": "#/$defs/d0", "$defs": {` + doubling.String() + `"d40": {"title": "end"}}}`: "too long",
	} {
		if _, err := Checked(source); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.80s: got %v, want %q", source, err, cause)
		}
	}
}

func TestMisfit(t *testing.T) {
	const tree = `{"$schema": "http://json-schema.org/draft-07/schema", "type": "object", "required": ["n"],
		"properties": {"n": {"multipleOf": 0.01}, "children": {"type": "array", "items": {"$ref": "#"}}}}`
	for answer, want := range map[string]string{
		`{"n": 19.99}`:                         "",
		`{"n": 1, "children": [{"n": 1.005}]}`: "at '/children/0/n'",
		`{}`:                                   "missing property 'n'",
		`{"n": 1} is the answer`:               "not JSON alone",
	} {
		if got := Misfit(tree, answer); !strings.Contains(got, want) || (want == "" && got != "") {
			t.Errorf("%s: got %q, want %q", answer, got, want)
		}
	}
	union := `{"anyOf": [` + strings.Repeat(`{"items": {"$ref": "#"}, "minItems": 2},`, 8) + `{"type": "null"}]}`
	if got := Misfit(union, strings.Repeat("[", 30)+strings.Repeat("]", 30)); !strings.Contains(got, "too long") {
		t.Errorf("got %q", got)
	}
}
