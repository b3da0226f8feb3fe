package servers

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// maxMessageBytes ends a server that sends one message for ever.
const maxMessageBytes = 64 << 20

// isSessionUnknown recognises what a restarted server of the TypeScript SDK says with a 400, where the protocol asks for a 404.
// The call is then repeated, so the match is exact: another error may come after the server has acted.
func isSessionUnknown(body []byte) bool {
	message := gjson.GetBytes(body, "error.message").Str
	return message == "Bad Request: Server not initialized" || message == "Bad Request: No valid session ID provided"
}

// repair makes a response one that the SDK reads rightly.
func repair(response *http.Response) error {
	inSession := response.Request.Header.Get("Mcp-Session-Id") != ""
	switch kind := response.Header.Get("Content-Type"); {
	case inSession && (response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusBadRequest):
		defer response.Body.Close()
		body, err := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes))
		response.Body = io.NopCloser(bytes.NewReader(body))
		if response.StatusCode == http.StatusNotFound || isSessionUnknown(body) {
			// The SDK sees that a session is gone only in a 404 with no JSON-RPC error for a body.
			response.StatusCode, response.Body = http.StatusNotFound, http.NoBody
		}
		return err
	case strings.HasPrefix(kind, "text/event-stream"):
		response.Body = filterLines(response.Body, quoteStructured)
	case strings.HasPrefix(kind, "application/json"):
		defer response.Body.Close()
		body, err := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes))
		response.Body = io.NopCloser(bytes.NewReader(quoteStructured(body)))
		return err
	}
	return nil
}

// quoteStructured turns a result's structured content into a string, since the SDK would round its 64-bit numbers.
func quoteStructured(message []byte) []byte {
	found := gjson.GetBytes(message, "result.structuredContent")
	if found.Index == 0 || found.Type == gjson.Null {
		return message
	}
	quoted, _ := json.Marshal(found.Get("@ugly").Raw) // any string can be
	return slices.Concat(message[:found.Index], quoted, message[found.Index+len(found.Raw):])
}

// onlyMessages drops the greetings and logs that servers print on their standard output.
// Text that was printed without a newline shares its line with the next message.
func onlyMessages(line []byte) []byte {
	if !gjson.ValidBytes(line) {
		line = line[max(0, bytes.Index(line, []byte(`{"`))):]
		if !gjson.ValidBytes(line) || gjson.GetBytes(line, "method").Exists() { // a log of what it received is no request of its own
			return nil
		}
	}
	if !gjson.GetBytes(line, "jsonrpc").Exists() {
		return nil
	}
	return quoteStructured(line)
}

func filterLines(source io.ReadCloser, filter func(line []byte) []byte) io.ReadCloser {
	lines := bufio.NewScanner(source)
	lines.Buffer(nil, maxMessageBytes)
	return &filtered{Closer: source, lines: lines, filter: filter}
}

type filtered struct {
	io.Closer
	lines   *bufio.Scanner
	filter  func([]byte) []byte
	pending []byte
}

func (f *filtered) Read(into []byte) (int, error) {
	for len(f.pending) == 0 {
		if !f.lines.Scan() {
			return 0, cmp.Or(f.lines.Err(), io.EOF)
		}
		f.pending = f.filter(append(slices.Clone(f.lines.Bytes()), '\n'))
	}
	count := copy(into, f.pending)
	f.pending = f.pending[count:]
	return count, nil
}
