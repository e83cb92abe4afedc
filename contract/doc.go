// Package contract declares what crosses the wire between a Graphkeep server
// and its clients, and decodes it strictly. It imports nothing else of Graphkeep.
//
// A declaration states its own constraints. A pointer may be null, a field with
// omitzero may be absent, the constants of a string type are its only values,
// and the rule tag holds the rest: docs/contract.md lists the rules. After any
// change, run go generate ./... to bring the schemas and the clients in step.
package contract

//go:generate go run ./internal/cmd/index
//go:generate go run ./internal/cmd/contractgen -root .. generate
