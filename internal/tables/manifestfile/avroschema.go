package manifestfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/internal/cache"
)

// The Avro schemas of manifests differ in one record, data_file.partition. This file edits that record as
// JSON, because the Avro library refuses names that engines write, and leaves out attributes that they need.

type avroRecord struct {
	Type      string      `json:"type"`
	Name      string      `json:"name"`
	Namespace string      `json:"namespace,omitempty"`
	Fields    []avroField `json:"fields"`
}

type avroField struct {
	Name    string          `json:"name"`
	Type    json.RawMessage `json:"type"`
	Doc     string          `json:"doc,omitempty"`
	Default json.RawMessage `json:"default,omitempty"`
	ID      *int            `json:"field-id,omitempty"`
	// IcebergName is set if Avro does not allow the field's own name.
	IcebergName string `json:"iceberg-field-name,omitempty"`
}

// avroType is a primitive or fixed type.
type avroType struct {
	Type        string `json:"type"`
	Name        string `json:"name,omitempty"`
	Size        *int   `json:"size,omitempty"`
	LogicalType string `json:"logicalType,omitempty"`
	Precision   int    `json:"precision,omitempty"`
	Scale       *int   `json:"scale,omitempty"`
	AdjustToUTC *bool  `json:"adjust-to-utc,omitempty"`
}

// avroAttributes is avroType in its long form, an object.
type avroAttributes avroType

func (t avroType) MarshalJSON() ([]byte, error) {
	if t == (avroType{Type: t.Type}) {
		return json.Marshal(t.Type)
	}
	return json.Marshal(avroAttributes(t))
}

func (t *avroType) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &t.Type)
	}
	return json.Unmarshal(text, (*avroAttributes)(t))
}

// editRecord changes the record that a path of field names leads to.
func editRecord(schema []byte, path []string, edit func(*avroRecord) error) ([]byte, error) {
	var record avroRecord
	if err := json.Unmarshal(schema, &record); err != nil {
		return nil, err
	}
	var err error
	if len(path) == 0 {
		err = edit(&record)
	} else if i := slices.IndexFunc(record.Fields, func(f avroField) bool { return f.Name == path[0] }); i >= 0 {
		record.Fields[i].Type, err = editRecord(record.Fields[i].Type, path[1:], edit)
	} else {
		err = errors.New("no field " + path[0])
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(record)
}

var partitionPath = []string{"data_file", "partition"}

// respellSchema returns a schema that decodes the same bytes, with partition fields that iceberg-go reads
// correctly: it finds them by id, but needs plain names, and each fixed type defined in place under its own name.
//
// It also reports what makes the original unportable. PyIceberg reads neither a decimal without a scale nor a
// reference to an earlier type, and Java does not read a type that is defined twice.
func respellSchema(schema []byte) (respelt []byte, unportable bool, err error) {
	defined := map[string]avroType{}
	respellType := func(t avroType, name string) avroType {
		if earlier, found := defined[t.Type[strings.LastIndex(t.Type, ".")+1:]]; found && t.Size == nil {
			t = earlier
		}
		if t.LogicalType == "decimal" && t.Scale == nil {
			unportable = true
		}
		if t.Type == "fixed" {
			_, again := defined[t.Name]
			unportable = unportable || again
			defined[t.Name] = t
			t.Name = name
		}
		return t
	}
	respelt, err = editRecord(schema, partitionPath, func(partition *avroRecord) (err error) {
		for i := range partition.Fields {
			field := &partition.Fields[i]
			field.Name = fmt.Sprint("p", i)
			field.Type, err = editType(field.Type, func(t avroType) avroType { return respellType(t, field.Name) })
			if err != nil {
				return err
			}
		}
		return nil
	})
	return respelt, unportable, err
}

// schemas holds what was worked out from the texts of schemas. A table's files have few between them.
var schemas = cache.New(1 << 20)

// respelling is what respellSchema made of a schema.
type respelling struct {
	respelt    []byte
	unportable bool
}

func respell(schema []byte) (respelling, error) {
	return cache.Load(schemas, "respelt "+string(schema), func() (respelling, int, error) {
		respelt, unportable, err := respellSchema(schema)
		return respelling{respelt, unportable}, len(respelt), err
	})
}

// editType changes a type, or each branch of a union.
func editType(text json.RawMessage, edit func(avroType) avroType) (json.RawMessage, error) {
	var union []avroType
	if json.Unmarshal(text, &union) == nil {
		for i, branch := range union {
			union[i] = edit(branch)
		}
		return json.Marshal(union)
	}
	var single avroType
	if err := json.Unmarshal(text, &single); err != nil {
		return nil, err
	}
	return json.Marshal(edit(single))
}
