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
	UseMessages
	// Claude caches only up to marks in the request, and binds its thinking to all that came before.
	Claude
	// KeyedCache sends prompt_cache_key, by which the requests of one run reach one cache.
	KeyedCache
	// NoCaching asks for none, of a gateway that refuses the fields.
	NoCaching
	// NineCharacterIDs renames the calls that another model made.
	NineCharacterIDs
	// NoImages puts a sentence in the place of each.
	NoImages
	// NoSchema leaves the answer's form to the prompt, and to errand's own check.
	NoSchema
	NoEffort
	// ShortReplies lowers the output limit that the Messages API requires.
	ShortReplies
	// NoLongCache keeps to the five-minute cache, for a gateway that refuses a longer one.
	NoLongCache
)

// Has reports whether any of the other quirks is set.
func (q Quirks) Has(other Quirks) bool { return q&other != 0 }

// Filler is the assistant message that AlternateRoles puts in.
const Filler = "Noted."
