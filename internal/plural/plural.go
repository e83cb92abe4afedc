// Package plural words the counts in messages.
package plural

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
)

// Count gives "1 delete file" or "2 delete files". The number has no commas, so that a script can read it.
func Count[N int | int64 | uint64](n N, singular string) string {
	return fmt.Sprintf("%d %s", n, Word(n, singular, ""))
}

// Word chooses the form that agrees with n. An empty plural is that of a regular noun.
func Word[N int | int64 | uint64](n N, singular, plural string) string {
	return english.PluralWord(int(n), singular, plural)
}
