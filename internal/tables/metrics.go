package tables

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/tables/splice"
)

// metricsMode is how much a manifest entry says about a column: nothing, its counts, or also its
// bounds, which a positive mode cuts to that many characters or bytes.
type metricsMode int

const (
	noMetrics   metricsMode = -1
	countsOnly  metricsMode = 0
	shortBounds metricsMode = 16
	// keyBounds tell apart the files of a run whose keys, such as URLs, start alike.
	keyBounds  metricsMode = 256
	fullBounds metricsMode = math.MaxInt32
)

// Unless a table sets a default mode, only this many of its columns get metrics.
const (
	inferredColumnsKey     = "write.metadata.metrics.max-inferred-column-defaults"
	defaultInferredColumns = 100
)

// parseMode gives otherwise for a mode that is not set or, as Java does, not understood.
func parseMode(text string, otherwise metricsMode) metricsMode {
	text = strings.ToLower(strings.TrimSpace(text))
	if mode, named := map[string]metricsMode{"none": noMetrics, "counts": countsOnly, "full": fullBounds}[text]; named {
		return mode
	}
	digits, truncates := strings.CutPrefix(strings.TrimSuffix(text, ")"), "truncate(")
	if length, err := strconv.ParseInt(digits, 10, 32); truncates && err == nil && length > 0 {
		return metricsMode(length)
	}
	return otherwise
}

// metricsModes gives the mode of each column of the table that is in no list or map. keys get longer bounds.
func (t *Table) metricsModes(keys []int) map[int]metricsMode {
	modes, inferred := map[int]metricsMode{}, t.props.GetInt(inferredColumnsKey, defaultInferredColumns)
	sorted := map[int]bool{}
	for _, field := range t.Metadata.SortOrder().Fields() {
		sorted[field.SourceID()] = field.Transform.PreservesOrder()
	}
	for i, id := range primitiveIDs(t.schema.Fields(), false) {
		mode := shortBounds
		if i >= inferred {
			mode = noMetrics
		}
		mode = parseMode(t.props[table.DefaultWriteMetricsModeKey], mode)
		if sorted[id] && mode <= countsOnly {
			mode = shortBounds
		}
		if slices.Contains(keys, id) {
			mode = max(mode, keyBounds)
		}
		name, _ := t.schema.FindColumnName(id)
		modes[id] = parseMode(t.props[table.MetricsModeColumnConfPrefix+"."+name], mode)
	}
	return modes
}

// longBounded returns the columns for which a file of a run has more than short bounds.
func longBounded(f *File) (ids []int) {
	for id, bound := range f.Data.LowerBoundValues() {
		if f.Run() != (Run{}) && utf8.RuneCount(bound) > int(shortBounds) {
			ids = append(ids, id)
		}
	}
	return ids
}

// addMetrics puts a written file's figures in its manifest entry. The writer has decided which
// bounds may be stated. A column in a list or a map gets only its size, as engines disagree on
// what its counts would mean.
func addMetrics(
	entry *iceberg.DataFileBuilder, schema *iceberg.Schema, modes map[int]metricsMode, file *splice.Summary,
) {
	sizes, counts, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for _, c := range file.Columns {
		if c.ID == 0 {
			continue // it is a part of a variant
		}
		if c.Bytes > 0 {
			sizes[c.ID] = c.Bytes
		}
		mode := modes[c.ID]
		if c.Repeated || mode == noMetrics {
			continue
		}
		counts[c.ID], nulls[c.ID] = c.Count, c.Nulls
		kind, _ := schema.FindTypeByID(c.ID)
		if isFloat(kind) {
			nans[c.ID] = c.NaNs
		}
		if mode == countsOnly || c.Least == nil {
			continue
		}
		least, greatest := shorten(kind, c.Least, c.Greatest, int(mode))
		if least != nil {
			lower[c.ID] = least
		}
		if greatest != nil {
			upper[c.ID] = greatest
		}
	}
	entry.ColumnSizes(sizes).ValueCounts(counts).NullValueCounts(nulls).NaNValueCounts(nans)
	entry.LowerBoundValues(lower).UpperBoundValues(upper).SplitOffsets(file.Offsets)
}

func isFloat(kind iceberg.Type) bool {
	return kind == iceberg.Type(iceberg.PrimitiveTypes.Float32) || kind == iceberg.Type(iceberg.PrimitiveTypes.Float64)
}

// shorten cuts bounds to a length, and gives nil for one that cannot then hold.
func shorten(kind iceberg.Type, least, greatest []byte, length int) (lower, upper []byte) {
	switch kind.(type) {
	case iceberg.StringType:
		if !utf8.Valid(least) || !utf8.Valid(greatest) {
			return nil, nil
		}
		lower, upper = firstRunes(least, length), firstRunes(greatest, length)
		if len(upper) < len(greatest) {
			upper = textAbove(upper)
		}
	case iceberg.BinaryType:
		lower, upper = least[:min(length, len(least))], greatest[:min(length, len(greatest))]
		if len(upper) < len(greatest) {
			upper = bytesAbove(upper)
		}
	default:
		return least, greatest
	}
	return bytes.Clone(lower), bytes.Clone(upper)
}

func firstRunes(text []byte, n int) []byte {
	end := 0
	for ; n > 0 && end < len(text); n-- {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return text[:end]
}

// textAbove returns text, no longer than prefix, that follows all which starts with prefix. It is nil if there is none.
func textAbove(prefix []byte) []byte {
	const beforeSurrogates, afterSurrogates = 0xd7ff, 0xe000
	for runes := bytes.Runes(prefix); len(runes) > 0; runes = runes[:len(runes)-1] {
		switch last := &runes[len(runes)-1]; *last {
		case utf8.MaxRune:
			continue
		case beforeSurrogates:
			*last = afterSurrogates
		default:
			*last++
		}
		return []byte(string(runes))
	}
	return nil
}

// bytesAbove is textAbove for binary values.
func bytesAbove(prefix []byte) []byte {
	for i, b := range slices.Backward(prefix) {
		if b < 0xff {
			return append(bytes.Clone(prefix[:i]), b+1)
		}
	}
	return nil
}
