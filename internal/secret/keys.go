package secret

import (
	"bytes"
	"strings"
)

const pemStart = "-----BEGIN "

// A key's header is followed by its body: on the next line, after an escaped
// line break as in JSON, or on the same line. Code that only names the header is no secret.
var keyOpening = compileOnce(`^-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----` +
	`(?:[ \t]*(?:\r|\n|\\+[rn])(?:\s|\\+[rn])*[A-Za-z0-9+/]|(?:[\s"'+,#*]|\\+[rn])*[A-Za-z0-9+/]{40})`)

// HoldsPrivateKey reports whether content has a PEM private key in it, which makes any file a secret.
func HoldsPrivateKey(content []byte) bool {
	for {
		at := bytes.Index(content, []byte(pemStart))
		if at < 0 {
			return false
		}
		if keyOpening().Match(content[at:]) {
			return true
		}
		content = content[at+1:]
	}
}

// A key as a command prints it may have a mark before each line, as in a diff, and may lack its end.
var (
	keyHeader = compileOnce(`^-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----`)
	keyLines  = compileOnce(`^(?:[^\n]{0,100}\n){0,4}?[^\n]{0,100}?([A-Za-z0-9+/]{40,}(?:(?:[^\n]{0,8}\n[^\n]{0,100}?|[\\rn "'+,]{1,12})[A-Za-z0-9+/]{20,}={0,2})*)`)
)

// maxKeyBytes is more than any PEM key has.
const maxKeyBytes = 32 << 10

// findPrivateKeys returns the body of each PEM private key.
func findPrivateKeys(text string) (found []match) {
	for at := 0; ; {
		next := strings.Index(text[at:], pemStart)
		if next < 0 {
			return found
		}
		at += next
		header := keyHeader().FindString(text[at:])
		if header == "" {
			at += len(pemStart)
			continue
		}
		at += len(header)
		body, _, ended := strings.Cut(text[at:min(len(text), at+maxKeyBytes)], "-----")
		lines := keyLines().FindStringSubmatchIndex(body)
		if lines == nil {
			continue
		}
		end := lines[3]
		if tail := strings.TrimRight(body[end:], "\r\n\t +-"); ended && len(tail) < 100 { // the last line is a short one
			end += len(tail)
		}
		found = append(found, match{at + lines[2], at + end, "private-key"})
	}
}
