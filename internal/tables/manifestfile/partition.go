package manifestfile

import (
	"math/big"
	"reflect"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/graphkeep/graphkeep/internal/fault"

	"github.com/graphkeep/graphkeep/internal/tables/avrofile"
)

// Partitioning is the fields of a partition spec, each with the type of its values.
// That is iceberg.UnknownType if the table no longer records it, or has a transform that is unknown here.
type Partitioning []iceberg.NestedField

// valuesOf returns a file's partition values in the order of the fields. Each is nil, a bool, an int32,
// an int64, a float32, a float64, a string, a []byte, a uuid.UUID, or a decimal's unscaled *big.Int.
func (p Partitioning) valuesOf(file iceberg.DataFile) ([]any, error) {
	if len(p) == 0 {
		return nil, nil
	}
	byID, values := file.Partition(), make([]any, len(p))
	for i, field := range p {
		if byID[field.ID] == nil {
			continue
		}
		values[i] = plainValue(field.Type, byID[field.ID])
		if values[i] == nil {
			return nil, fault.Invalid("a value of partition field %.64q cannot be written as its type, %s",
				field.Name, field.Type)
		}
	}
	return values, nil
}

// plainValue converts a value, which may predate a widening of its type. It returns nil if the two do not fit.
func plainValue(kind iceberg.Type, value any) any {
	if value == nil {
		return nil
	}
	v := reflect.ValueOf(value)
	switch kind := kind.(type) {
	case iceberg.BooleanType:
		if v.Kind() == reflect.Bool {
			return v.Bool()
		}
	case iceberg.Int32Type, iceberg.DateType:
		if v.CanInt() && v.Int() == int64(int32(v.Int())) {
			return int32(v.Int())
		}
	case iceberg.Int64Type, iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType,
		iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		if v.CanInt() {
			return v.Int()
		}
	case iceberg.Float32Type:
		if v.Kind() == reflect.Float32 {
			return float32(v.Float())
		}
	case iceberg.Float64Type:
		if v.CanFloat() {
			return v.Float()
		}
	case iceberg.StringType:
		if v.Kind() == reflect.String {
			return v.String()
		}
	case iceberg.BinaryType:
		if content := bytesOf(v); content != nil {
			return content
		}
	case iceberg.FixedType:
		if content := bytesOf(v); content != nil && len(content) == kind.Len() {
			return content
		}
	case iceberg.UUIDType:
		if id, err := uuid.FromBytes(bytesOf(v)); err == nil {
			return id
		}
		if id, err := uuid.Parse(v.String()); err == nil {
			return id
		}
	case iceberg.DecimalType:
		if v.CanConvert(reflect.TypeFor[iceberg.Decimal]()) {
			return unscaled(kind, v.Convert(reflect.TypeFor[iceberg.Decimal]()).Interface().(iceberg.Decimal))
		}
	}
	return nil
}

func unscaled(kind iceberg.DecimalType, value iceberg.Decimal) any {
	number := value.Val.BigInt()
	if value.Scale != kind.Scale() || shortestLength(number) > avrofile.DecimalBytes(kind.Precision()) {
		return nil
	}
	return number
}

// bytesOf copies a slice or an array of bytes. It returns nil only for anything else: Avro writes a nil slice as null.
func bytesOf(v reflect.Value) []byte {
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Array || v.Type().Elem().Kind() != reflect.Uint8 {
		return nil
	}
	content := make([]byte, v.Len())
	reflect.Copy(reflect.ValueOf(content), v)
	return content
}

// shortestLength is how many bytes hold a number in two's complement.
func shortestLength(number *big.Int) int {
	if number.Sign() < 0 {
		number = new(big.Int).Not(number)
	}
	return number.BitLen()/8 + 1
}

// twosComplement writes a number in so many bytes, the most significant first.
func twosComplement(number *big.Int, length int) []byte {
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*length))
	return new(big.Int).Mod(number, modulus).FillBytes(make([]byte, length))
}

// Group says which files may share a manifest. Java orders a UUID as two signed numbers, and other engines
// as unsigned bytes. No pair of bounds suits both, unless the UUIDs agree in their two sign bits.
func (p Partitioning) Group(file iceberg.DataFile) string {
	var signs []byte
	for _, field := range p {
		if _, isUUID := field.Type.(iceberg.UUIDType); !isUUID {
			continue
		}
		// A null is in no bound, so it goes with the zero UUID.
		id, _ := plainValue(field.Type, file.Partition()[field.ID]).(uuid.UUID)
		signs = append(signs, id[0]>>7, id[8]>>7)
	}
	return string(signs)
}
