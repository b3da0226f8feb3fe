//go:build !darwin

package layer

import "errors"

// clone is not needed here: io.Copy shares blocks wherever Linux can.
func clone(_, _ string) error { return errors.ErrUnsupported }
