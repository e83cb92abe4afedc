package generate

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/contract/internal/source"
	"github.com/graphkeep/graphkeep/contract/internal/vectors"
)

// The files that the gate reads as well as compares, from the root of the checkout.
const (
	declarationsFile = "contract/generated/declarations.json"
	vectorsFile      = "contract/generated/vectors.json"
	receiptFile      = "contract/generated/receipt.json"
	// baselineFile is the declarations of the last release.
	baselineFile = "contract/baseline.json"
)

// receipt binds the artifacts to the declarations that they were made from.
type receipt struct {
	Declarations string            `json:"declarations"`
	Artifacts    map[string]string `json:"artifacts"`
	Signature    signature         `json:"vectors_signature"`
}

// artifacts returns the content of each generated file but the receipt.
func (d *Declarations) artifacts() (map[string][]byte, error) {
	published, err := d.vectors()
	if err != nil {
		return nil, err
	}
	index, err := d.source.Index()
	return map[string][]byte{
		"contract/" + source.IndexFile:              index,
		declarationsFile:                            pretty(d.Model),
		vectorsFile:                                 published,
		"contract/generated/schema.json":            d.jsonSchema(),
		"contract/generated/openapi.json":           d.openAPI(),
		"client/python/src/graphkeep/rules.json":    pretty(d.Rules),
		"client/python/src/graphkeep/types.py":      d.pythonTypes(),
		"client/python/src/graphkeep/_routes.py":    d.pythonRoutes(),
		"client/typescript/src/generated/rules.ts":  d.typeScriptRules(),
		"client/typescript/src/generated/types.ts":  d.typeScriptTypes(),
		"client/typescript/src/generated/routes.ts": d.typeScriptRoutes(),
	}, err
}

// vectors names the declarations' digest, so that a signature ties the vectors to them.
func (d *Declarations) vectors() ([]byte, error) {
	type vector struct {
		Name  string  `json:"name"`
		Type  string  `json:"type"`
		Valid bool    `json:"valid"`
		Path  string  `json:"path,omitzero"`
		Body  *string `json:"body,omitzero"`
		// Bytes stands in for a body that is not UTF-8.
		Bytes []byte `json:"body_base64,omitzero"`
	}
	file := struct {
		Declarations string   `json:"declarations"`
		Vectors      []vector `json:"vectors"`
	}{Declarations: d.Digest()}
	for _, v := range vectors.Published(d.objects) {
		if value, declared := contract.New(v.Type); declared {
			if err := contract.Decode([]byte(v.Body), value); (err == nil) != v.Valid {
				return nil, fmt.Errorf("the decoder disagrees with the vector %q (valid: %t): %w", v.Name, v.Valid, err)
			}
		}
		written := vector{v.Name, v.Type, v.Valid, v.Path, &v.Body, nil}
		if !utf8.ValidString(v.Body) {
			written.Body, written.Bytes = nil, []byte(v.Body)
		}
		file.Vectors = append(file.Vectors, written)
	}
	return pretty(file), nil
}

// Write generates every artifact into the checkout at root.
func (d *Declarations) Write(root string, key ed25519.PrivateKey) error {
	files, err := d.artifacts()
	if err != nil {
		return err
	}
	r := receipt{d.Digest(), map[string]string{}, sign(key, files[vectorsFile])}
	for name, content := range files {
		r.Artifacts[name] = digest(content)
	}
	files[receiptFile] = pretty(r)
	for name, content := range files {
		if err := write(root, name, content); err != nil {
			return err
		}
	}
	return nil
}

// Release makes the declarations the baseline that later ones must keep working with.
func (d *Declarations) Release(root string) error { return write(root, baselineFile, pretty(d.Model)) }

func write(root, name string, content []byte) error {
	path := filepath.Join(root, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
