package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/errand/errand/internal/model/scripted"
)

func TestStandardOutputHoldsOnlyATypedAnswer(t *testing.T) {
	s := newShell(t, scripted.Steps(scripted.Say("```\n{\"name\": \"a\u202eb\"}\n```")))
	s.put("name.json", "\ufeff{\r\n\"required\": [\"name\"]}\r\n")
	out, _ := s.errand(exitOK, "run", "--output-schema", "name.json", "Name it.")
	var answer struct{ Name string }
	if err := json.Unmarshal([]byte(out), &answer); err != nil || answer.Name != "a\u202eb" || strings.ContainsRune(out, '\u202e') {
		t.Errorf("got %q and %v", out, err)
	}

	s.put("count.json", `{"required": ["count"]}`)
	out, told := s.errand(exitUndelivered, "run", "--output-schema", "count.json", "Count.")
	s.contains(told, "does not fit the schema")
	if out != "" {
		t.Errorf("standard output holds %q", out)
	}

	s.put("tasks.jsonl", `{"prompt": "Name it."}`+"\n"+`{"prompt": "Count.", "output_schema": {"required": ["count"]}}`)
	out, _ = s.errand(exitUndelivered, "batch", "--json", "--output-schema", "name.json", "tasks.jsonl")
	first, second, _ := strings.Cut(out, "\n")
	s.contains(first, "OUTCOME_DELIVERED")
	s.contains(second, "OUTCOME_EMPTY")
}

func TestBadSchemasBudgetsAndImagesAreWrongUsage(t *testing.T) {
	s := newShell(t, scripted.Steps(scripted.Say("Hi.")))
	s.put("bad.json", `{"type": "int"}`)
	s.put("tasks.jsonl", `{"prompt": "Count.", "output_schema": {"type": "int"}}`)
	s.put("cut.png", "\x89PNG\r\n\x1a\n\x00")
	for command, cause := range map[string]string{
		"run --output-schema bad.json Go": "bad.json: it is no JSON Schema: at '/type'",
		"batch tasks.jsonl":               "line 1: output_schema",
		"run --max-cost 1 Go":             "set input_price and output_price",
		"run --max-cost NaN Go":           "such as 2.50",
		"run --attach cut.png Go":         "cut.png: the image cannot be decoded",
		"stats --since yesterday":         "such as 7d",
	} {
		_, told := s.errand(exitUsage, strings.Fields(command)...)
		s.contains(told, cause)
	}
}
