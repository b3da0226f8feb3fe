package tool

// The caps on one tool's output. Whatever cuts at one says how to get the rest.
const (
	MaxLines     = 2000
	MaxLineRunes = 2000
	MaxBytes     = 50_000
	MaxHits      = 100
)

// MaxCommandBytes is within what Linux takes as one argument.
const MaxCommandBytes = 100_000
