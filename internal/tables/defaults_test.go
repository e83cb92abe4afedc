package tables

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
)

func TestDefaultsAreReadFromTheirJSONForm(t *testing.T) {
	const id = "f79c3e09-677c-4bbd-a479-3f349cb785e7"
	for _, c := range []struct {
		kind, value string
		// want is nil for a value that must be refused.
		want any
	}{
		{"boolean", `false`, false},
		{"int", `-4`, int32(-4)},
		{"long", `9007199254740991`, int64(1<<53 - 1)},
		{"long", `9007199254740993`, nil},
		{"float", `0.1`, float32(0.1)},
		{"double", `1e300`, 1e300},
		{"decimal(38, 2)", `"123456789012345678.91"`, iceberg.Decimal{Val: decimal128.FromU64(12345678901234567891), Scale: 2}},
		{"date", `"1969-12-31"`, iceberg.Date(-1)},
		{"time", `"00:00:01.000002"`, iceberg.Time(1_000_002)},
		{"timestamp", `"1970-01-01T00:00:01.000002"`, iceberg.Timestamp(1_000_002)},
		{"timestamptz", `"1970-01-01T00:00:01.000002+00:00"`, iceberg.Timestamp(1_000_002)},
		{"timestamp_ns", `"1970-01-01T00:00:01.000000002"`, iceberg.TimestampNano(1_000_000_002)},
		{"timestamptz_ns", `"1970-01-01T00:00:01+00:00"`, iceberg.TimestampNano(1_000_000_000)},
		{"string", `"(null)"`, "(null)"},
		{"uuid", `"` + id + `"`, uuid.MustParse(id)},
		{"binary", `"00FF"`, []byte{0, 255}},
		{"fixed[2]", `"00ff"`, []byte{0, 255}},
		{"fixed[2]", `"00"`, nil},
		{"date", `"soon"`, nil},
	} {
		var field iceberg.NestedField
		text := fmt.Sprintf(`{"id":1,"name":"a","required":true,"type":%q,"initial-default":%s}`, c.kind, c.value)
		require.NoError(t, json.Unmarshal([]byte(text), &field))
		form, err := arrowSchema(iceberg.NewSchema(0, field))
		require.NoError(t, err)
		column, err := defaults(field, form.Field(0).Type, 3)
		if c.want == nil {
			require.ErrorContains(t, err, "default value", text)
			continue
		}
		require.NoError(t, err, text)
		require.Equal(t, c.want, literalAt(column, 2).Any(), text)
	}
}
