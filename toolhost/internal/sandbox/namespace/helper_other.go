//go:build !linux

package namespace

import "errors"

// Start fails: only Linux has these namespaces.
func Start() (*Helper, error) { return nil, errors.ErrUnsupported }
