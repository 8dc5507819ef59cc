// Package integration holds the black-box tests: they run the built binary as
// a person or a harness would, on the host that package lab prepares.
package integration
