package model

import (
	"cmp"
	"reflect"
)

// current returns the registry for the configuration as it is now. While that has an error, the last good one stays in use.
func (r *Registry) current() *Registry {
	if r.options.Reload == nil {
		return r
	}
	file, _ := r.options.Reload() // the toolhost refuses tasks meanwhile, and says why
	r.mu.Lock()
	defer r.mu.Unlock()
	latest := cmp.Or(r.reloaded, r)
	if file == latest.options.Config {
		return latest
	}
	options := r.options
	options.Config, options.Reload = file, nil
	next, err := NewRegistry(options)
	if err != nil {
		return latest
	}
	next.end()
	next.lifetime, next.end, next.catalog = r.lifetime, r.end, r.catalog
	for name, e := range latest.endpoints { // one that is unchanged keeps its connections and its bound on calls
		if next.endpoints[name] != nil && reflect.DeepEqual(file.Endpoints[name], latest.options.Config.Endpoints[name]) {
			next.endpoints[name] = e
		}
	}
	r.reloaded = next
	return next
}
