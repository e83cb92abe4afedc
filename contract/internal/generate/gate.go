package generate

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"github.com/graphkeep/graphkeep/contract/internal/shape"
)

// findings collects what is wrong, so that one run reports all of it.
type findings []error

func (f *findings) add(format string, args ...any) { *f = append(*f, fmt.Errorf(format, args...)) }

// Gate returns all that is wrong with the artifacts committed at root: they must
// be what the declarations generate, be signed by the trusted key, and keep the
// clients of the last release working.
func (d *Declarations) Gate(root string, trusted ed25519.PublicKey) error {
	fresh, err := d.artifacts()
	if err != nil {
		return err
	}
	var (
		generated, baseline Model
		r                   receipt
	)
	if err := errors.Join(read(root, declarationsFile, &generated), read(root, receiptFile, &r), read(root, baselineFile, &baseline)); err != nil {
		return err
	}

	found := changedFields(generated, d.Model)
	if r.Declarations != d.Digest() {
		found.add("the receipt is of other declarations: %s, and these are %s", r.Declarations, d.Digest())
	}
	for name, content := range sorted(fresh) {
		committed, err := os.ReadFile(filepath.Join(root, name))
		switch {
		case err != nil:
			found = append(found, err)
		case digest(committed) != r.Artifacts[name]:
			found.add("%s does not have the digest in the receipt", name)
		case !bytes.Equal(committed, content):
			found.add("%s is not what the declarations generate", name)
		}
		if name == vectorsFile && !r.Signature.verifies(trusted, committed) {
			found.add("%s is not signed by the trusted key", name)
		}
	}
	if len(r.Artifacts) != len(fresh) {
		found.add("the receipt lists %d artifacts, and the declarations generate %d", len(r.Artifacts), len(fresh))
	}
	if len(found) > 0 {
		found.add("to regenerate the artifacts, run: go generate ./...")
	}
	for _, change := range breakingChanges(baseline, d.Model) {
		found.add("breaks a released client: %w", change)
	}
	return errors.Join(found...)
}

func read(root, name string, into any) error {
	data, err := os.ReadFile(filepath.Join(root, name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return nil
}

func byName(fields []shape.Field) map[string]shape.Field {
	named := map[string]shape.Field{}
	for _, f := range fields {
		named[f.Name] = f
	}
	return named
}

// changedFields says which fields differ from those that the artifacts were made from.
func changedFields(generated, declared Model) (found findings) {
	for name, fields := range sorted(declared.Types) {
		before := byName(generated.Types[name])
		for _, f := range fields {
			if old, ok := before[f.Name]; !ok {
				found.add("%s.%s is declared, and not in the artifacts", name, f.Name)
			} else if !bytes.Equal(compact(old), compact(f)) {
				found.add("%s.%s is declared as %s, and the artifacts have %s", name, f.Name, compact(f), compact(old))
			}
			delete(before, f.Name)
		}
		for field := range sorted(before) {
			found.add("%s.%s is in the artifacts, and not declared", name, field)
		}
	}
	return found
}
