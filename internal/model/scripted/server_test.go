package scripted

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
)

func post(server *Server, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer key")
	server.ServeHTTP(w, r)
	return w
}

func TestBothAPIsReadAlike(t *testing.T) {
	server := New(Steps(Say("first"), Call("grep", nil)))
	chat := post(server, "/v1/chat/completions", `{"model":"m","tools":[{"function":{"name":"grep"}}],"messages":[
		{"role":"system","content":"Be brief."},{"role":"user","content":"Go."},
		{"role":"assistant","content":"Looking.","tool_calls":[{"id":"call_6_0","function":{"name":"grep","arguments":"{}"}}]},
		{"role":"tool","tool_call_id":"call_6_0","content":"hit"}]}`)
	responses := post(server, "/v1/responses", `{"model":"m","instructions":"Be brief.","tools":[{"name":"grep"}],"input":[
		{"role":"user","content":"Go."},{"type":"reasoning"},
		{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Looking."}]},
		{"type":"function_call","call_id":"call_6_0","name":"grep","arguments":"{}"},
		{"type":"function_call_output","call_id":"call_6_0","output":"hit"}]}`)

	for i, w := range []*httptest.ResponseRecorder{chat, responses} {
		r := server.Requests()[i]
		got := []any{r.Model, r.Key, r.Instructions, r.Tools, len(r.Messages), r.Step(), r.Prompt(), r.Heard(), r.Results(), r.Calls("grep")}
		want := []any{"m", "key", "Be brief.", []string{"grep"}, 3, 7, "Go.", "Go.\nhit", []string{"hit"}, []string{"{}"}}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", r.API, got, want)
		}
		if !strings.Contains(w.Body.String(), "call_7_0") {
			t.Errorf("%s: the next call is not numbered 7:\n%s", r.API, w.Body)
		}
	}
}

func TestBrokenHistoryIsRefused(t *testing.T) {
	const call = `{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"grep","arguments":"{}"}}]}`
	for fault, messages := range map[string]string{
		"answers no tool call": `{"role":"tool","tool_call_id":"a"}`,
		"has no result":        call + `,{"role":"user","content":"x"},{"role":"tool","tool_call_id":"a"}`,
		"empty or repeated":    strings.Replace(call, `"a"`, `""`, 1),
		"arguments are not":    strings.Replace(call, `"{}"`, `"{"`, 1),
		"message is empty":     `{"role":"assistant"}`,
		"body is not JSON":     `,`,
	} {
		server := New(Steps(Say("hello")))
		w := post(server, "/v1/chat/completions", `{"messages":[`+messages+`]}`)
		if faults := server.Faults(); w.Code != http.StatusBadRequest || len(faults) != 1 || !strings.Contains(faults[0], fault) {
			t.Errorf("%s: status %d, faults %q", fault, w.Code, faults)
		}
	}
}
