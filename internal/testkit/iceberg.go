package testkit

import (
	_ "embed"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

//go:embed testdata/scan.py
var scanScript []byte

// IcebergRows returns the rows of node and edge tables as PyIceberg reads them
// from their metadata locations, in the form of ByValue. PyIceberg widens a
// float, so compare only floats that a double spells alike, such as 0.25.
func IcebergRows(t testing.TB, tables ...contract.TableStatus) []string {
	t.Helper()
	script := filepath.Join(t.TempDir(), "scan.py")
	require.NoError(t, os.WriteFile(script, scanScript, 0o600))
	var args []string
	for _, table := range tables {
		args = append(args, table.TypeKey, table.MetadataLocation)
	}
	return ByValue(t, SortedLines(string(Python(t, script, args...))))
}

// ByValue sorts lines of JSON, spelt so that equal values are equal text. Integers stay exact.
func ByValue(t require.TestingT, lines []string) []string {
	canonical := make([]string, len(lines))
	for i, line := range lines {
		value := jsontext.Value(line)
		require.NoError(t, value.Canonicalize(jsontext.CanonicalizeRawInts(false)), line)
		canonical[i] = string(value)
	}
	slices.Sort(canonical)
	return canonical
}
