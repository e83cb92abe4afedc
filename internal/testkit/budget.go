package testkit

import (
	"testing"

	"github.com/graphkeep/graphkeep/internal/budget"
)

// SetBudget gives the whole process a memory budget until the test ends. The test must not be parallel.
func SetBudget(t testing.TB, bytes int64) {
	before := budget.Bytes()
	budget.Set(bytes)
	t.Cleanup(func() { budget.Set(before) })
}
