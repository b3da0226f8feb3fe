package wire

// Quirks are the ways in which requests to one model depart from the plain Chat
// Completions form. Most are learnt from a server's refusals.
type Quirks uint32

// The quirks.
const (
	UseResponses Quirks = 1 << iota
	NoStreamOptions
	MaxCompletionTokens
	NoReasoningSummary
	NoEncryptedReasoning
	// AlternateRoles puts an assistant message before a user message that follows none.
	AlternateRoles
	// BlankReasoning gives reasoning_content to assistant messages that have none.
	BlankReasoning
	// UnsignedCalls marks the calls that another model made, which Gemini cannot verify.
	UnsignedCalls
	// NoEcho rebuilds replies from their text and calls.
	NoEcho
)

// Has reports whether any of the other quirks is set.
func (q Quirks) Has(other Quirks) bool { return q&other != 0 }

// Filler is the assistant message that AlternateRoles puts in.
const Filler = "Noted."
