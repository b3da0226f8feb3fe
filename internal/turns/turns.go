// Package turns shares scarce slots between work that somebody waits for and bulk work.
package turns

// bulkEvery gives bulk work one slot in so many, however much else is waiting.
const bulkEvery = 4

// Turns counts how often bulk work has been passed over. It is not safe for concurrent use.
type Turns struct{ passedOver int }

// Bulk reports whether the next slot is for bulk work, if any waits.
func (t *Turns) Bulk() bool { return t.passedOver >= bulkEvery-1 }

// Gave records who got a slot.
func (t *Turns) Gave(bulk bool) {
	t.passedOver++
	if bulk {
		t.passedOver = 0
	}
}
