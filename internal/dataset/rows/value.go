package rows

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/plural"
)

const blobPrefix = "base64:"

// JSON has no numbers for these, so they travel as strings.
var nonFinite = map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}

func (p *Parser) appendValue(column array.Builder, declared graph.ValueType, value jsontext.Value) error {
	switch {
	case isNull(value) && declared.Nullable:
		column.AppendNull()
		return nil
	case isNull(value):
		return fmt.Errorf("it is missing or null, and its type is %s, not %[1]s?", declared) //nolint:staticcheck // the ? is part of a type
	case !declared.List:
		return appendScalar(column, declared.Scalar, value)
	case value.Kind() != '[':
		return expected("an array for "+declared.String(), value)
	}
	list, length := column.(*array.ListBuilder), 0
	list.Append(true)
	p.scanner.start(value)
	err := p.scanner.each(func([]byte) error {
		length++
		element, err := p.scanner.next()
		if err == nil {
			err = appendScalar(list.ValueBuilder(), declared.Scalar, element)
		}
		if err != nil {
			return fmt.Errorf("element %d: %w", length, err)
		}
		return nil
	})
	if err == nil && declared.Length > 0 && length != declared.Length {
		err = fmt.Errorf("expected %s, and found %d", plural.Count(declared.Length, "number"), length)
	}
	return err
}

// appendScalar appends a zero value along with an error, which ends the batch.
func appendScalar(column array.Builder, scalar graph.Scalar, value jsontext.Value) error {
	switch scalar {
	case graph.String:
		if value.Kind() != '"' {
			return expected("a string in quotes", value)
		}
		column.(*array.StringBuilder).BinaryBuilder.Append(unquote(value))
	case graph.Bool:
		if value.Kind() != 't' && value.Kind() != 'f' {
			return expected("true or false", value)
		}
		column.(*array.BooleanBuilder).Append(value.Kind() == 't')
	case graph.Int:
		n, err := parseInteger(value, 32)
		column.(*array.Int32Builder).Append(int32(n))
		return err
	case graph.Long:
		n, err := parseInteger(value, 64)
		column.(*array.Int64Builder).Append(n)
		return err
	case graph.Float:
		x, err := parseFloat(value, 32)
		column.(*array.Float32Builder).Append(float32(x))
		return err
	case graph.Double:
		x, err := parseFloat(value, 64)
		column.(*array.Float64Builder).Append(x)
		return err
	case graph.Date:
		day, err := parseDate(value)
		column.(*array.Date32Builder).Append(arrow.Date32FromTime(day))
		return err
	case graph.Timestamp:
		instant, err := parseTimestamp(value)
		column.(*array.TimestampBuilder).Append(arrow.Timestamp(instant.UnixMicro()))
		return err
	case graph.Blob:
		blob, err := parseBlob(value)
		column.(*array.BinaryBuilder).Append(blob)
		return err
	}
	return nil
}

// parseInteger takes any spelling of a whole number, such as the 5.0 that data frames write.
func parseInteger(value jsontext.Value, bits int) (int64, error) {
	if value.Kind() != '0' {
		return 0, expected("a whole number without quotes", value)
	}
	if n, err := strconv.ParseInt(string(value), 10, bits); err == nil {
		return n, nil
	}
	text := string(value)
	if bytes.ContainsAny(value, ".eE") {
		// The rough value comes first: it bounds the work that the exact one takes.
		rough, _ := strconv.ParseFloat(text, 64)
		_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
		exact := new(big.Rat)
		if len(text) > 64 || len(exponent) > 4 || rough != math.Trunc(rough) {
			return 0, expected("a whole number", value)
		}
		if _, ok := exact.SetString(text); !ok || !exact.IsInt() {
			return 0, expected("a whole number", value)
		}
		text = exact.Num().String()
	}
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil {
		return 0, expected(fmt.Sprintf("a whole number that fits in %d bits", bits), value)
	}
	return n, nil
}

func parseFloat(value jsontext.Value, bits int) (float64, error) {
	if value.Kind() == '"' {
		if x, special := nonFinite[string(unquote(value))]; special {
			return x, nil
		}
	}
	if value.Kind() != '0' {
		return 0, expected("a number without quotes", value)
	}
	x, err := strconv.ParseFloat(string(value), bits)
	if err != nil {
		return 0, expected(fmt.Sprintf("a number that fits in %d bits", bits), value)
	}
	return x, nil
}

// parseDate also takes midnight in UTC, which is how data frames write a date.
func parseDate(value jsontext.Value) (time.Time, error) {
	day, err := parseTimestamp(value)
	if _, offset := day.Zone(); err != nil || offset != 0 || day.Unix()%(24*60*60) != 0 || day.Nanosecond() != 0 {
		return time.Time{}, expected(`a date such as "2024-12-31"`, value)
	}
	return day, nil
}

var timestampSyntax = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[Tt ](\d\d:\d\d)(:\d\d(?:\.\d{1,6})?)?(0*) ?(?:[Zz]|UTC|([+-]\d\d)(?::?(\d\d))?)?)?$`)

// parseTimestamp takes ISO 8601 as databases and data frames write it. No offset means UTC.
func parseTimestamp(value jsontext.Value) (time.Time, error) {
	if value.Kind() == '"' {
		if part := timestampSyntax.FindStringSubmatch(string(unquote(value))); part != nil && (part[4] == "" || len(part[3]) == len(":00.000000")) {
			instant, err := time.Parse(time.RFC3339Nano,
				part[1]+"T"+cmp.Or(part[2], "00:00")+cmp.Or(part[3], ":00")+cmp.Or(part[5], "+00")+":"+cmp.Or(part[6], "00"))
			if err == nil && fitsYear(instant) {
				return instant, nil
			}
		}
	}
	return time.Time{}, expected(`a time such as "2024-12-31T23:59:59Z", to the microsecond at most`, value)
}

// fitsYear reports whether a time can be written with a year of four digits.
func fitsYear(instant time.Time) bool {
	year := instant.UTC().Year()
	return year >= 0 && year <= 9999
}

func parseBlob(value jsontext.Value) ([]byte, error) {
	if value.Kind() != '"' || !bytes.HasPrefix(unquote(value), []byte(blobPrefix)) {
		return nil, expected(`a string that starts with "`+blobPrefix+`"`, value)
	}
	blob, err := base64.RawStdEncoding.AppendDecode([]byte{}, bytes.TrimRight(unquote(value)[len(blobPrefix):], "=\r\n"))
	if err != nil {
		return nil, errors.New("the text after " + blobPrefix + " is not base64")
	}
	return blob, nil
}
