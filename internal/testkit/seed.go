package testkit

import (
	"flag"

	_ "pgregory.net/rapid" // its flags must exist before init runs
)

// Property tests draw the same cases on every run. -rapid.seed=0 draws new ones.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
