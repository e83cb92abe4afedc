package tables

import (
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// EncodeManifestsWith replaces the encoder until the end of a test, which must not run beside others.
func EncodeManifestsWith(t *testing.T, encode func(manifestfile.Manifest) ([]byte, iceberg.ManifestFile, error)) {
	sound := encodeManifest
	encodeManifest = encode
	t.Cleanup(func() { encodeManifest = sound })
}
