package tables

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// The first release could write data files with false bounds, files many times larger than they
// need be, and forms that some engine cannot read. A run examines each of its files once.

// examinedProperty holds the sequence number up to which the first release's files have been examined.
const examinedProperty = "graphkeep.examined-through"

// A file is inflated if encoding it again saves a tenth, and enough bytes to be worth a commit.
const (
	inflatedShare = 0.9
	inflatedBytes = 16 << 10
)

var firstReleaseName = regexp.MustCompile(`^[0-7][0-9A-HJKMNP-TV-Z]{25}\.parquet$`)

func (t *Table) fromFirstRelease(f *File) bool {
	name := path.Base(f.Path)
	return len(name) == len("01ARZ3NDEKTSV4RRFFQ69G5FAV.parquet") && firstReleaseName.MatchString(name) &&
		strings.HasSuffix(f.Path, "/tables/"+t.uuid+"/data/"+name)
}

// Unexamined reports whether the first release wrote a data file, and no run has examined it since.
func (t *Table) Unexamined(f *File) bool {
	return t.fromFirstRelease(f) && f.fileSequence > int64(t.props.GetInt(examinedProperty, -1))
}

// Examined returns the property which says that the files up to a sequence number are sound, or were replaced.
func Examined(sequence int64) iceberg.Properties {
	return iceberg.Properties{examinedProperty: strconv.FormatInt(sequence, 10)}
}

// Examine reads a data file of the first release, and says why it should be replaced, if it should.
func (t *Table) Examine(ctx context.Context, f *File) (flaw string, err error) {
	defer t.describe(&err, "a data file")
	flaw, err = t.examine(ctx, f)
	if errors.Is(err, splice.ErrUnsuited) {
		return "it has pages that cannot be checked as they are stored", nil
	}
	return flaw, err
}

func (t *Table) examine(ctx context.Context, f *File) (string, error) {
	found, err := t.audit(ctx, f.Path)
	if misstated, is := errors.AsType[*splice.Misstatement](err); is {
		return misstated.Error(), nil
	}
	if err != nil {
		return "", err
	}
	if err := f.checkRows(found.Rows); err != nil {
		return "", err
	}
	if claim := falseClaim(f.Data, t.schema, found, true); claim != "" {
		return claim, nil
	}
	// A dropped column takes room, but that is no flaw.
	bytes := f.Bytes
	for _, column := range found.Columns {
		if _, kept := t.schema.FindFieldByID(column.ID); !kept {
			bytes -= column.Bytes
		}
	}
	return t.examineEncoding(ctx, f, bytes)
}

func (t *Table) examineEncoding(ctx context.Context, f *File, bytes int64) (string, error) {
	options, err := t.fileOptions(iceberg.EntryContentData)
	if err != nil {
		return "", err
	}
	layout, err := layoutOf(t.rewrittenSchema())
	if err != nil {
		return "", err
	}
	var size byteCounter
	options.Reencode = true
	out, err := layout.NewWriter(&size, options)
	if err != nil {
		return "", err
	}
	m := &merger{table: t, layout: layout, out: out, joiner: out}
	defer m.closeAll()
	if err := m.add(ctx, readySource{source: source{File: f}}); err != nil {
		return "", err
	}
	switch pages := m.held[0].pages; {
	case pages == nil:
	case options.Codec == compress.Codecs.Lz4 && pages.Uses(compress.Codecs.Lz4Raw):
		return "it is compressed as LZ4_RAW, which Trino cannot read", nil
	case pages.HasDottedName():
		return "it stores a column under a name with a dot, by which PyIceberg cannot filter", nil
	}
	if _, err := out.Close(ctx); err != nil {
		return "", err
	}
	if float64(size) < inflatedShare*float64(bytes) && bytes-int64(size) >= inflatedBytes {
		return fmt.Sprintf("it takes %d bytes where %d would do", bytes, size), nil
	}
	return "", nil
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}
