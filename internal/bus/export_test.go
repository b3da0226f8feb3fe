package bus

import "context"

const Confirmations = confirmations

var Undisputed = hasQuorum

// Recheck is what a running follower does every few seconds on a cluster.
func (f *Follower) Recheck(ctx context.Context) error { return f.recheck(ctx) }
