// Package faults puts tasks through three NATS servers and real errand processes
// while it kills, freezes and cuts them off. It also cuts the power of a local store.
// It runs on Linux, behind the build tag "faults": see docs/cluster.md.
package faults
