//go:build faults

package main

import (
	"github.com/graphkeep/graphkeep/internal/storage/storagetest/remotehook"
	"github.com/graphkeep/graphkeep/internal/testkit/stepclock"
)

// Only the tests in tests/system build with this tag, so a released program has no way to inject a fault.
func init() {
	connect = remotehook.Wrap(connect)
	stepclock.Listen()
}
