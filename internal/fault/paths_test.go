package fault_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/fault"
)

func TestADecodersWordsLoseTheirPaths(t *testing.T) {
	for text, want := range map[string]string{
		"no field\n\tid":                     "no field id",
		"s3://lake/m.avro has 7 bytes":       "... has 7 bytes",
		`read "/my big lake/m.avro": no end`: "read ... no end",
	} {
		require.Equal(t, want, fault.WithoutPaths(text))
	}
}
