package manifestfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"github.com/twmb/avro"

	"github.com/graphkeep/graphkeep/internal/tables/avrofile"
)

// form is how the entries of one partition spec are written in Avro.
type form struct {
	version      Version
	partitioning Partitioning
	schema       *avro.Schema
	// names are those of the partition fields in schema.
	names []string
}

func (p Partitioning) form(version Version) (form, error) {
	f := form{version: version, partitioning: p, schema: version.unpartitionedSchema()}
	if len(p) == 0 {
		return f, nil
	}
	fields := make([]avroField, len(p))
	for i, field := range p {
		name := avrofile.Name(field.Name)
		for name == "" || slices.Contains(f.names, name) {
			name += "_"
		}
		f.names = append(f.names, name)
		union, err := json.Marshal([]avroType{{Type: "null"}, avroTypeOf(field)})
		if err != nil {
			return form{}, err
		}
		fields[i] = avroField{Name: name, Type: union, Default: json.RawMessage("null"), ID: &field.ID}
		if name != field.Name {
			fields[i].IcebergName = field.Name
		}
	}
	text, err := editRecord([]byte(f.schema.String()), partitionPath, func(partition *avroRecord) error {
		partition.Fields = fields
		return nil
	})
	if err != nil {
		return form{}, err
	}
	f.schema, err = avro.Parse(string(text))
	return f, err
}

func avroTypeOf(field iceberg.NestedField) avroType {
	// Each fixed type has a name of its own, since not every engine can read one that two fields share.
	fixed := avroType{Type: "fixed", Name: avrofile.Name(fmt.Sprint("fixed_of_", field.ID))}
	switch kind := field.Type.(type) {
	case iceberg.BooleanType, iceberg.Int64Type, iceberg.Float32Type, iceberg.Float64Type, iceberg.StringType:
		return avroType{Type: kind.String()} // Avro and Iceberg call these the same
	case iceberg.BinaryType:
		return avroType{Type: "bytes"}
	case iceberg.DateType:
		return avroType{Type: "int", LogicalType: "date"}
	case iceberg.TimeType:
		return avroType{Type: "long", LogicalType: "time-micros"}
	case iceberg.TimestampType:
		return avroType{Type: "long", LogicalType: "timestamp-micros", AdjustToUTC: new(false)}
	case iceberg.TimestampTzType:
		return avroType{Type: "long", LogicalType: "timestamp-micros", AdjustToUTC: new(true)}
	case iceberg.TimestampNsType:
		return avroType{Type: "long", LogicalType: "timestamp-nanos", AdjustToUTC: new(false)}
	case iceberg.TimestampTzNsType:
		return avroType{Type: "long", LogicalType: "timestamp-nanos", AdjustToUTC: new(true)}
	case iceberg.FixedType:
		fixed.Size = new(kind.Len())
	case iceberg.UUIDType:
		fixed.Size, fixed.LogicalType = new(16), "uuid"
	case iceberg.DecimalType:
		fixed.Size, fixed.LogicalType = new(avrofile.DecimalBytes(kind.Precision())), "decimal"
		fixed.Precision, fixed.Scale = kind.Precision(), new(kind.Scale())
	default:
		// An int, or a field of unknown type, whose values are all null.
		return avroType{Type: "int"}
	}
	return fixed
}

// storedFile is a data_file record. Each format version stores some of its fields.
type storedFile struct {
	Content     iceberg.ManifestEntryContent `avro:"content"`
	Path        string                       `avro:"file_path"`
	Format      iceberg.FileFormat           `avro:"file_format"`
	Partition   map[string]any               `avro:"partition"`
	Rows        int64                        `avro:"record_count"`
	Bytes       int64                        `avro:"file_size_in_bytes"`
	ColumnSizes *[]byColumn[int64]           `avro:"column_sizes"`
	Values      *[]byColumn[int64]           `avro:"value_counts"`
	Nulls       *[]byColumn[int64]           `avro:"null_value_counts"`
	NaNs        *[]byColumn[int64]           `avro:"nan_value_counts"`
	Lower       *[]byColumn[[]byte]          `avro:"lower_bounds"`
	Upper       *[]byColumn[[]byte]          `avro:"upper_bounds"`
	KeyMetadata *[]byte                      `avro:"key_metadata"`
	Splits      *[]int64                     `avro:"split_offsets"`
	EqualityIDs *[]int                       `avro:"equality_ids"`
	SortOrder   *int                         `avro:"sort_order_id"`
	BlockBytes  int64                        `avro:"block_size_in_bytes"`
	FirstRowID  *int64                       `avro:"first_row_id"`
	Referent    *string                      `avro:"referenced_data_file"`
	Offset      *int64                       `avro:"content_offset"`
	Size        *int64                       `avro:"content_size_in_bytes"`
}

// blockBytes is what version 1 requires in a field that nothing reads.
const blockBytes = 64 << 20

type byColumn[T any] struct {
	ID    int `avro:"key"`
	Value T   `avro:"value"`
}

func columns[T any](byID map[int]T) *[]byColumn[T] {
	var pairs []byColumn[T]
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		pairs = append(pairs, byColumn[T]{id, byID[id]})
	}
	return optional(pairs)
}

func optional[T any](items []T) *[]T {
	if len(items) == 0 {
		return nil
	}
	return &items
}

// file returns the data_file record of a file with those partition values.
func (f form) file(data iceberg.DataFile, values []any) any {
	if len(f.partitioning) == 0 && f.version == Version2 {
		// iceberg-go's own type encodes as it is, which saves a copy of every statistic.
		return data
	}
	partition := map[string]any{}
	for i, value := range values {
		switch v := value.(type) {
		case uuid.UUID:
			value = [16]byte(v)
		case *big.Int:
			value = twosComplement(v, avrofile.DecimalBytes(f.partitioning[i].Type.(iceberg.DecimalType).Precision()))
		}
		partition[f.names[i]] = value
	}
	return &storedFile{
		Content: data.ContentType(), Path: data.FilePath(), Format: data.FileFormat(), Partition: partition,
		Rows: data.Count(), Bytes: data.FileSizeBytes(), ColumnSizes: columns(data.ColumnSizes()),
		Values: columns(data.ValueCounts()), Nulls: columns(data.NullValueCounts()),
		NaNs:  columns(data.NaNValueCounts()),
		Lower: columns(data.LowerBoundValues()), Upper: columns(data.UpperBoundValues()),
		KeyMetadata: optional(data.KeyMetadata()), Splits: optional(data.SplitOffsets()),
		EqualityIDs: optional(data.EqualityFieldIDs()), SortOrder: data.SortOrderID(),
		BlockBytes: blockBytes, FirstRowID: data.FirstRowID(),
		Referent: data.ReferencedDataFile(), Offset: data.ContentOffset(), Size: data.ContentSizeInBytes(),
	}
}
