package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"
)

// MaxStrayBytes is how much is read of a body that is no stream.
const MaxStrayBytes = 64 << 10

var errGarbled = errors.New("an event is not valid JSON")

// event is one server-sent event whose data is a JSON object in valid UTF-8.
type event struct {
	failed bool // it is labelled as an error
	ping   bool
	data   string
}

// eventReader reads a stream of JSON events. The SDK's decoder will not do: it drops
// a last event that lacks its blank line, "error:" lines, and a body that is no stream.
type eventReader struct {
	body  *io.LimitedReader
	lines *bufio.Scanner
	// commented is called for each comment.
	commented    func()
	failed, ping bool
	pending      []byte // the lines of an event that has several
	// stray is the start of whatever was no part of an event.
	stray []byte
}

func newEventReader(r io.Reader, commented func()) *eventReader {
	body := &io.LimitedReader{R: r, N: maxStreamBytes}
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEventBytes)
	return &eventReader{body: body, lines: lines, commented: commented}
}

// next skips keep-alives. It returns io.EOF at [DONE] and at the end of the body.
func (r *eventReader) next() (event, error) {
	for r.lines.Scan() {
		line := bytes.TrimPrefix(r.lines.Bytes(), []byte("\ufeff"))
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch string(field) {
		case "":
			if len(line) > 0 {
				r.commented()
				continue
			}
			if len(r.pending) > 0 {
				return r.flush()
			}
			r.failed, r.ping = false, false
		case "event":
			r.failed, r.ping = string(value) == "error", string(value) == "ping"
		case "error":
			r.failed = true
			fallthrough
		case "data":
			switch {
			case len(r.pending)+len(value) > maxEventBytes:
				return event{}, errLongEvent
			case len(r.pending) > 0:
				r.pending = append(append(r.pending, '\n'), value...)
			case string(value) == "[DONE]":
				return event{}, io.EOF
			case bytes.HasPrefix(value, []byte("{")) || r.failed:
				if data := string(value); isObject(data) {
					return r.event(data), nil
				}
				r.pending = append(r.pending, value...)
			}
		case "id", "retry":
		default:
			r.stray = append(r.stray, line[:min(len(line), MaxStrayBytes-len(r.stray))]...)
		}
	}
	switch err := r.lines.Err(); {
	case r.body.N == 0:
		return event{}, errLongStream
	case errors.Is(err, bufio.ErrTooLong):
		return event{}, errLongEvent
	case err != nil:
		return event{}, err
	case len(r.pending) > 0:
		return r.flush()
	}
	return event{}, io.EOF
}

func (r *eventReader) flush() (event, error) {
	data := string(r.pending)
	r.pending = nil
	switch {
	case isObject(data):
		return r.event(data), nil
	case r.failed:
		return r.event(string(JSON(`{"message":`).Str(data).Raw(`}`))), nil
	case TooDeep(data):
		return event{}, errDeepEvent
	}
	return event{}, errGarbled
}

func (r *eventReader) event(data string) event {
	e := event{failed: r.failed, ping: r.ping, data: validUTF8(data)}
	r.failed, r.ping = false, false
	return e
}

func isObject(data string) bool { return strings.HasPrefix(data, "{") && Valid(data) }

func validUTF8(text string) string {
	if utf8.ValidString(text) { // far quicker than ToValidUTF8's own check
		return text
	}
	return strings.ToValidUTF8(text, "\ufffd")
}
