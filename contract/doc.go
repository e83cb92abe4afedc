// Package contract declares what crosses the wire between a Graphkeep server
// and its clients, and decodes it strictly. It imports nothing else of Graphkeep.
package contract
