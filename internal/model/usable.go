package model

import "maps"

// Usable says, with no I/O, why the process can serve no model at all: no endpoint has the key that it needs.
func (r *Registry) Usable() error {
	for e := range maps.Values(r.endpoints) {
		if e.checkKey() == nil {
			return nil
		}
	}
	return r.endpoints[""].checkKey()
}
