//go:build slim

package embedded

import "errors"

// Start refuses, since this build has no server.
func Start(Options) (*Server, error) {
	return nil, errors.New("this is the slim build, which has no Temporal inside; " +
		"use the full build, or serve with --temporal ADDRESS")
}
