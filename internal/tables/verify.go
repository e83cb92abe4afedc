package tables

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// The remedies for a file's faults.
const (
	// RemedyRestore is for a file that is missing or damaged.
	RemedyRestore = "restore the file from a backup, or roll the table back to a snapshot that does not need it"
	remedyExamine = "run `graphkeep optimize`, which replaces the file"
	remedyAgain   = "remove the table property " + examinedProperty + ", and run `graphkeep optimize`"
	remedyRewrite = "write the file's rows again with the engine that wrote them, and report the fault to its makers"
)

// ErrUnread means that a file is there, in a form whose rows Graphkeep cannot read. That is no fault of the file.
var ErrUnread = errors.New("the file's form cannot be read")

// FileFault is what is wrong with a data or delete file, and what to do about it.
type FileFault struct{ Problem, Remedy string }

// VerifyFile checks that a file is there at its size. If deep, it also reads the file: its checksums,
// and its entry's figures against its values. It returns nil for a sound file, and an error if it cannot tell.
func (t *Table) VerifyFile(ctx context.Context, f *File, deep bool) (*FileFault, error) {
	found, err := t.verifyFile(ctx, f, deep)
	switch {
	case errors.Is(err, ErrUnread):
		return nil, err
	case errors.Is(err, fs.ErrNotExist):
		return &FileFault{"it is missing", RemedyRestore}, nil
	case errors.Is(err, storage.ErrDamaged):
		return &FileFault{fault.Public(err).Message, RemedyRestore}, nil
	case fault.Is(err, contract.CodeBadRequest) && !errors.Is(err, ErrBarred):
		return &FileFault{fault.Public(err).Message, remedyRewrite}, nil
	}
	return found, err
}

func (t *Table) verifyFile(ctx context.Context, f *File, deep bool) (*FileFault, error) {
	stored, err := t.Files.Open(ctx, f.Path)
	if err != nil {
		return nil, err
	}
	size := stored.Size()
	_ = stored.Close() // nothing was written
	if size != f.Bytes {
		problem := fmt.Sprintf("it has %s, and its manifest entry says %d", plural.Count(size, "byte"), f.Bytes)
		return &FileFault{problem, RemedyRestore}, nil
	}
	if !deep {
		return nil, nil
	}
	switch {
	case len(f.Data.KeyMetadata()) > 0:
		return nil, ErrUnread
	case f.Vector():
		_, err := t.readVector(ctx, f)
		return nil, err
	case !f.readable() || t.checkTypes() != nil:
		return nil, ErrUnread
	}
	var problem, remedy string
	switch {
	case t.Unexamined(f):
		problem, err = t.Examine(ctx, f)
		remedy = remedyExamine
	case t.fromFirstRelease(f):
		problem, err = t.verifyValues(ctx, f)
		remedy = remedyAgain
	default:
		problem, err = t.verifyValues(ctx, f)
		remedy = remedyRewrite
	}
	if problem == "" || err != nil {
		return nil, err
	}
	return &FileFault{problem, remedy}, nil
}

func (f *File) readable() bool { return f.hasFormat(iceberg.ParquetFile) || f.isAvro() }

func (f *File) hasFormat(format iceberg.FileFormat) bool {
	return strings.EqualFold(string(f.Data.FileFormat()), string(format))
}

// verifyValues reads a file as the table's readers do, so it suits any writer's.
func (t *Table) verifyValues(ctx context.Context, f *File) (string, error) {
	schema, err := t.schemaFor(f)
	if err != nil {
		return "", err
	}
	found, err := t.survey(ctx, f, schema)
	if err != nil {
		return "", err
	}
	if claim := falseClaim(f.Data, schema, found, false); claim != "" {
		return claim, nil
	}
	// Other writers follow other rules for the bounds in a footer.
	if !strings.HasSuffix(f.Path, dataSuffix) && !strings.HasSuffix(f.Path, deletesSuffix) && !t.fromFirstRelease(f) {
		return "", nil
	}
	_, err = t.audit(ctx, f.Path)
	if misstated, is := errors.AsType[*splice.Misstatement](err); is {
		return misstated.Error(), nil
	}
	return "", err
}

// schemaFor gives the columns that readers take from a file.
func (t *Table) schemaFor(f *File) (*iceberg.Schema, error) {
	switch f.Data.ContentType() {
	case iceberg.EntryContentPosDeletes:
		return iceberg.PositionalDeleteSchema, nil
	case iceberg.EntryContentEqDeletes:
		keys, err := t.newKeySet(f.Data.EqualityFieldIDs())
		if err != nil {
			return nil, err
		}
		return keys.schema, nil
	}
	return t.schema, nil
}
