package avrofile

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"
)

// The schema of a new file is written as JSON here, because the Avro library leaves out attributes that engines need.

// declared is an Avro type other than a union.
type declared struct {
	Type        string          `json:"type"`
	Name        string          `json:"name,omitempty"`
	LogicalType string          `json:"logicalType,omitempty"`
	Size        int             `json:"size,omitempty"`
	Precision   int             `json:"precision,omitempty"`
	Scale       *int            `json:"scale,omitempty"`
	AdjustToUTC *bool           `json:"adjust-to-utc,omitempty"`
	Fields      []declaredField `json:"fields,omitempty"`
	Items       *declared       `json:"items,omitempty"`
	ElementID   *int            `json:"element-id,omitempty"`

	// optional makes it a union with null.
	optional bool
}

type declaredField struct {
	Name    string          `json:"name"`
	Type    declared        `json:"type"`
	Default json.RawMessage `json:"default,omitempty"`
	ID      *int            `json:"field-id,omitempty"`
	// IcebergName is set if Avro does not allow the field's own name.
	IcebergName string `json:"iceberg-field-name,omitempty"`
}

func (d declared) MarshalJSON() ([]byte, error) {
	type attributes declared
	text, err := json.Marshal(attributes(d))
	if d.optional {
		text = fmt.Appendf(nil, `["null",%s]`, text)
	}
	return text, err
}

func declareRecord(name string, fields ...iceberg.NestedField) declared {
	record := declared{Type: "record", Name: name}
	for _, field := range fields {
		entry := declaredField{Name: Name(field.Name), Type: declareField(field), ID: &field.ID}
		if entry.Name != field.Name {
			entry.IcebergName = field.Name
		}
		if !field.Required {
			entry.Default = json.RawMessage("null")
		}
		record.Fields = append(record.Fields, entry)
	}
	return record
}

func declareField(field iceberg.NestedField) declared {
	d := declareType(fmt.Sprint("r", field.ID), field.Type)
	d.optional = !field.Required
	return d
}

// declareType follows Iceberg's specification. name is for the types that need one.
func declareType(name string, kind iceberg.Type) declared {
	switch kind := kind.(type) {
	case *iceberg.StructType:
		return declareRecord(name, kind.FieldList...)
	case *iceberg.ListType:
		return declared{Type: "array", Items: new(declareField(kind.ElementField())), ElementID: &kind.ElementID}
	case *iceberg.MapType:
		pair := declareRecord(fmt.Sprint("k", kind.KeyID, "_v", kind.ValueID), kind.KeyField(), kind.ValueField())
		return declared{Type: "array", LogicalType: "map", Items: &pair}
	case iceberg.VariantType:
		part := declared{Type: "bytes"}
		parts := []declaredField{{Name: "metadata", Type: part}, {Name: "value", Type: part}}
		return declared{Type: "record", Name: name, LogicalType: "variant", Fields: parts}
	case iceberg.DecimalType:
		return declared{
			Type: "fixed", Name: name, Size: DecimalBytes(kind.Precision()),
			LogicalType: "decimal", Precision: kind.Precision(), Scale: new(kind.Scale()),
		}
	case iceberg.FixedType:
		return declared{Type: "fixed", Name: name, Size: kind.Len()}
	case iceberg.UUIDType:
		return declared{Type: "fixed", Name: name, Size: 16, LogicalType: "uuid"}
	case iceberg.DateType:
		return declared{Type: "int", LogicalType: "date"}
	case iceberg.TimeType:
		return declared{Type: "long", LogicalType: "time-micros"}
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return declared{Type: "long", LogicalType: "timestamp-micros", AdjustToUTC: new(kind == iceberg.TimestampTzType{})}
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return declared{Type: "long", LogicalType: "timestamp-nanos", AdjustToUTC: new(kind == iceberg.TimestampTzNsType{})}
	case iceberg.BinaryType, iceberg.GeometryType, iceberg.GeographyType:
		return declared{Type: "bytes"}
	}
	// The rest have the same names in both formats.
	return declared{Type: kind.String()}
}

// Name escapes what Avro does not allow in a name, in the way of Iceberg's Java library.
func Name(name string) string {
	var escaped strings.Builder
	for i, r := range name {
		digit := r >= '0' && r <= '9'
		switch {
		case digit && i == 0:
			escaped.WriteString("_" + string(r))
		case digit, r == '_', r >= 'a' && r <= 'z', r >= 'A' && r <= 'Z':
			escaped.WriteRune(r)
		default:
			fmt.Fprintf(&escaped, "_x%X", r)
		}
	}
	return escaped.String()
}
