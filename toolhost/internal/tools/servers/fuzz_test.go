package servers

import (
	"encoding/json"
	"maps"
	"regexp"
	"testing"

	"github.com/tidwall/gjson"
)

func FuzzAPortableSchemaIsOneThatProvidersTake(f *testing.F) {
	f.Add(`{"type": "object", "properties": {"a b": {"type": "array"}, "c": true}, "required": ["a b", "gone"]}`)
	f.Add(`{"oneOf": [{"$ref": "#/$defs/a"}, {"properties": {"x": {"items": [{"type": "string"}]}}}], "$defs": {"a": {"properties": {"x": {"exclusiveMinimum": true}}}}}`)
	f.Add(`{"properties": {"": {}}}`)
	f.Add(`null`)
	argumentName := regexp.MustCompile(`^[\w.-]{1,64}$`)
	f.Fuzz(func(t *testing.T, given string) {
		schema, renamed, err := portable(json.RawMessage(given))
		if err != nil {
			return
		}
		root := gjson.Parse(schema).Map()
		if root["type"].Str != "object" || !root["properties"].IsObject() || root["oneOf"].Exists() || root["anyOf"].Exists() || root["allOf"].Exists() {
			t.Fatalf("the root of %s is no plain object", schema)
		}
		arguments := root["properties"].Map()
		for name, form := range arguments {
			if !argumentName.MatchString(name) || !form.IsObject() || form.Get("type").Str == "array" && !form.Get("items").IsObject() {
				t.Errorf("%s has the argument %q", schema, name)
			}
		}
		for _, name := range root["required"].Array() {
			if !arguments[name.Str].Exists() {
				t.Errorf("%s requires %s", schema, name)
			}
		}
		for offered, own := range renamed {
			sent, _ := json.Marshal(map[string]int{offered: 1}) // any string can be
			var got map[string]int
			if err := json.Unmarshal([]byte(withOwnNames(string(sent), renamed)), &got); err != nil || !maps.Equal(got, map[string]int{own: 1}) {
				t.Errorf("the argument %q reaches its server as %v, %v", own, got, err)
			}
		}
	})
}

func FuzzQuotingKeepsAMessageWhole(f *testing.F) {
	f.Add(`{"jsonrpc": "2.0", "id": 1, "result": {"structuredContent": {"id": 9007199254740993, "a": ["<\n>"]}, "content": []}}`)
	f.Add(` {"result": {"structuredContent": null}, "jsonrpc": "2.0"}`)
	f.Add("Listening on stdio")
	f.Fuzz(func(t *testing.T, line string) {
		passed := onlyMessages([]byte(line))
		if passed == nil {
			return
		}
		const path = "result.structuredContent"
		if !json.Valid(passed) || gjson.GetBytes(passed, "id").Raw != gjson.Get(line, "id").Raw {
			t.Fatalf("it became %q", passed)
		}
		if content := gjson.Get(line, path); content.Type != gjson.Null && !json.Valid([]byte(gjson.GetBytes(passed, path).Str)) {
			t.Errorf("its content is not quoted in %q", passed)
		}
	})
}
