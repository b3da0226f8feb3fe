// Package nats holds the NATS servers' configuration, for those who write their own and for 'errand cluster init'.
package nats

import _ "embed" // for Accounts

// Accounts says what each role and person may do.
//
//go:embed accounts.conf
var Accounts string
