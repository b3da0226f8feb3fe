package tool

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestEveryToolHasADescriptionAndASchemaThatEveryProviderTakes(t *testing.T) {
	names := slices.Concat(Readers, Editors, Web, Delegation, []string{RunCheck})
	defined := Define(names, []string{"lint", "test"})
	if len(defined) != len(names) {
		t.Fatalf("%d of %d tools are defined", len(defined), len(names))
	}
	for _, tool := range defined {
		schema := gjson.ParseBytes(tool.Schema)
		if tool.Description == "" || !schema.Get("properties").IsObject() || schema.Get("additionalProperties").Exists() {
			t.Errorf("%s: %q, %s", tool.Name, tool.Description, tool.Schema)
		}
		for name, property := range schema.Get("properties").Map() {
			if property.Get("type").Type != gjson.String || property.Get("description").Str == "" {
				t.Errorf("%s.%s: %s", tool.Name, name, property.Raw)
			}
		}
	}
	if check := defined[len(defined)-1]; !strings.Contains(check.Description, "lint, test") {
		t.Errorf("run_check does not name the checks: %s", check.Description)
	}
}
