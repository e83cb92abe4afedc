package maintenance_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

var foreignSeeds = flag.Int("foreign.seeds", 24, "how many random catalog tables to optimize")

// domain is a primitive type with a few of its values, so that keys and partitions often meet.
type domain struct {
	kind, wider iceberg.Type
	values      [4]string
}

var domains = []domain{
	{iceberg.PrimitiveTypes.Bool, nil, [4]string{"true", "false", "true", "false"}},
	{iceberg.PrimitiveTypes.Int32, longType, [4]string{"0", "-11", "7", "2147483647"}},
	{longType, nil, [4]string{"0", "-1", "9007199254740993", "12"}},
	{iceberg.PrimitiveTypes.Float32, iceberg.PrimitiveTypes.Float64, [4]string{"0.100000001490116119384765625", "NaN", "0", "-2.5"}},
	{iceberg.PrimitiveTypes.Float64, nil, [4]string{"0.1", "NaN", "0", "-1e300"}},
	{iceberg.DecimalTypeOf(9, 2), iceberg.DecimalTypeOf(20, 2), [4]string{"0.00", "-1.28", "1234567.89", "0.05"}},
	{iceberg.DecimalTypeOf(30, 0), nil, [4]string{"0", "-1", "123456789012345678901234567890", "256"}},
	{iceberg.PrimitiveTypes.Date, nil, [4]string{"1970-01-01", "1969-12-31", "2024-02-29", "2024-02-01"}},
	{iceberg.PrimitiveTypes.Time, nil, [4]string{"00:00:00", "23:59:59.999999", "12:00:00", "00:00:00.000001"}},
	{iceberg.PrimitiveTypes.Timestamp, nil, [4]string{"1970-01-01T00:00:00", "1969-12-31T23:59:59.999999", "2024-02-29T10:00:00", "2024-02-29T10:30:00"}},
	{iceberg.PrimitiveTypes.TimestampTz, nil, [4]string{"1970-01-01T00:00:00Z", "1901-01-01T00:00:00Z", "2024-02-29T10:00:00Z", "2024-02-29T11:00:00.5Z"}},
	{stringType, nil, [4]string{"", "<nil>", "añb", "añc"}},
	{iceberg.PrimitiveTypes.Binary, nil, [4]string{"a", "\x00", "\x00\xff", "ab\x00"}},
	{iceberg.FixedTypeOf(2), nil, [4]string{"\x00\x00", "\x00\xff", "ab", "\xff\x00"}},
	{iceberg.PrimitiveTypes.UUID, nil, [4]string{
		"00000000-0000-0000-0000-000000000000", "f79c3e09-677c-4bbd-a479-3f349cb785e7", "00000000-0000-0000-0000-000000000001", "ffffffff-ffff-4fff-bfff-ffffffffffff",
	}},
}

var transforms = []iceberg.Transform{
	iceberg.IdentityTransform{}, iceberg.IdentityTransform{}, iceberg.BucketTransform{NumBuckets: 2}, iceberg.TruncateTransform{Width: 2},
	iceberg.YearTransform{}, iceberg.MonthTransform{}, iceberg.DayTransform{}, iceberg.HourTransform{}, iceberg.VoidTransform{},
}

// drawnRow gives each field that is not null a number: a value of its domain, or the length of a list or map.
type drawnRow map[int]int

// placedRow is a live row and where the client knows it to be. After a rewrite it has no path.
type placedRow struct {
	values drawnRow
	file   entry
	at     int
}

// client changes a table at random, and keeps the rows that it must then hold.
type client struct {
	*foreign
	random  *rand.Rand
	fields  []iceberg.NestedField
	domains map[int]domain
	lastID  int
	// partitionIDs numbers each pair of a source and a transform.
	partitionIDs map[string]int
	live         []placedRow
}

func pick[T any](c *client, from []T) T { return from[c.random.IntN(len(from))] }

func (c *client) newField(depth int) iceberg.NestedField {
	c.lastID++
	field := column(c.lastID, fmt.Sprint("c", c.lastID), nil)
	switch shape := c.random.IntN(9); {
	case depth < 2 && shape <= 1:
		field.Type = &iceberg.StructType{FieldList: []iceberg.NestedField{c.newField(depth + 1), c.newField(depth + 1)}}
	case depth < 2 && shape == 2:
		element := c.newField(depth + 1)
		field.Type = &iceberg.ListType{ElementID: element.ID, Element: element.Type}
	case depth < 2 && shape == 3:
		value := c.newField(depth + 1)
		c.lastID++
		field.Type = &iceberg.MapType{KeyID: c.lastID, KeyType: stringType, ValueID: value.ID, ValueType: value.Type}
	default:
		c.domains[field.ID] = pick(c, domains)
		field.Type = c.domains[field.ID].kind
	}
	return field
}

// newRow gives values to fields, and to none under a null.
func (c *client) newRow(row drawnRow, fields []iceberg.NestedField) drawnRow {
	for _, field := range fields {
		if n := c.random.IntN(5); n < 4 {
			row[field.ID] = n
			if nested, ok := field.Type.(iceberg.NestedType); ok {
				c.newRow(row, nested.Fields())
			}
		}
	}
	return row
}

// render gives a field's value for JSON. shift makes the elements of a list differ.
func (c *client) render(row drawnRow, field iceberg.NestedField, shift int) any {
	n, present := row[field.ID]
	if !present {
		return nil
	}
	items := []any{}
	switch kind := field.Type.(type) {
	case *iceberg.StructType:
		return c.object(row, kind.FieldList, shift)
	case *iceberg.ListType:
		for i := range n {
			items = append(items, c.render(row, kind.ElementField(), shift+i))
		}
		return items
	case *iceberg.MapType:
		for i := range n {
			items = append(items, map[string]any{"key": fmt.Sprint(i), "value": c.render(row, kind.ValueField(), shift+i)})
		}
		return items
	case iceberg.BinaryType, iceberg.FixedType:
		return base64.StdEncoding.EncodeToString([]byte(c.domains[field.ID].values[(n+shift)%4]))
	}
	return c.domains[field.ID].values[(n+shift)%4]
}

func (c *client) object(row drawnRow, fields []iceberg.NestedField, shift int) map[string]any {
	object := map[string]any{}
	for _, field := range fields {
		object[field.Name] = c.render(row, field, shift)
	}
	return object
}

func (c *client) json(fields []iceberg.NestedField, rows []drawnRow) string {
	objects := []any{}
	for _, row := range rows {
		objects = append(objects, c.object(row, fields, 0))
	}
	return jsonOf(c.t, objects)
}

func (c *client) file(fields []iceberg.NestedField, rows []drawnRow, e entry) entry {
	return c.write(batchOf(c.t, iceberg.NewSchema(0, fields...), true, c.json(fields, rows)), e)
}

// leaves returns the primitive fields that are in no list or map.
func leaves(fields []iceberg.NestedField) (found []iceberg.NestedField) {
	for _, field := range fields {
		switch kind := field.Type.(type) {
		case *iceberg.StructType:
			found = append(found, leaves(kind.FieldList)...)
		case iceberg.PrimitiveType:
			found = append(found, field)
		}
	}
	return found
}

func (c *client) partition(spec iceberg.PartitionSpec, row drawnRow) map[int]any {
	values, schema := map[int]any{}, iceberg.NewSchema(0, c.fields...)
	for _, field := range spec.Fields() {
		values[field.FieldID] = nil
		n, present := row[field.SourceID()]
		if !present {
			continue
		}
		text := c.domains[field.SourceID()].values[n]
		kind, _ := schema.FindTypeByID(field.SourceID())
		literal, err := iceberg.StringLiteral(text).To(kind)
		require.NoError(c.t, err)
		if value := field.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: true}); value.Valid {
			values[field.FieldID] = value.Val.Any()
		}
	}
	return values
}

// samePartition goes by the rows, so that it holds across a widening.
func (c *client) samePartition(spec iceberg.PartitionSpec, a, b drawnRow) bool {
	return fmt.Sprintf("%#v", c.partition(spec, a)) == fmt.Sprintf("%#v", c.partition(spec, b))
}

// appendRows writes two files for each of a few partitions, so that all get merged.
func (c *client) appendRows() (entries []entry) {
	spec := c.open().Spec()
	for range 1 + c.random.IntN(2) {
		first, fields := c.newRow(drawnRow{}, c.fields), slices.Clone(c.fields)
		for _, field := range spec.Fields() {
			if _, identity := field.Transform.(iceberg.IdentityTransform); identity && len(fields) > 1 && c.random.IntN(2) == 0 {
				fields = slices.DeleteFunc(fields, func(f iceberg.NestedField) bool { return f.ID == field.SourceID() })
			}
		}
		for range 2 {
			rows := []drawnRow{first}
			for range 12 {
				if row := c.newRow(drawnRow{}, c.fields); c.samePartition(spec, first, row) {
					rows = append(rows, row)
				}
			}
			file := c.file(fields, rows, entry{spec: spec.ID(), partition: c.partition(spec, first)})
			for at, row := range rows {
				c.live = append(c.live, placedRow{row, file, at})
			}
			entries = append(entries, file)
		}
	}
	return entries
}

func (c *client) deleteByPosition() []entry {
	like := pick(c, c.live).file
	var positions []position
	c.live = slices.DeleteFunc(c.live, func(row placedRow) bool {
		doomed := like.path != "" && row.file.path == like.path && c.random.IntN(2) == 0
		if doomed {
			positions = append(positions, position{row.file.path, row.at})
		}
		return doomed
	})
	if positions == nil {
		return nil
	}
	return []entry{c.deletePositions(like, positions...)}
}

// deleteByKey deletes in the partition of a row, or everywhere under the first spec.
func (c *client) deleteByKey() []entry {
	victim, metadata := pick(c, c.live), c.open().Metadata()
	spec := *metadata.PartitionSpecByID(pick(c, []int{0, victim.file.spec}))
	if !hasSources(metadata.CurrentSchema(), spec) {
		return nil
	}
	keys := slices.Compact([]int{pick(c, leaves(c.fields)).ID, pick(c, leaves(c.fields)).ID})
	c.live = slices.DeleteFunc(c.live, func(row placedRow) bool {
		inScope := spec.IsUnpartitioned() || row.file.spec == spec.ID() && c.samePartition(spec, row.values, victim.values)
		return inScope && !slices.ContainsFunc(keys, func(id int) bool {
			a, hasA := row.values[id]
			b, hasB := victim.values[id]
			return hasA != hasB || c.domains[id].values[a] != c.domains[id].values[b]
		})
	})
	e := entry{content: iceberg.EntryContentEqDeletes, keys: keys, spec: spec.ID(), partition: c.partition(spec, victim.values)}
	return []entry{c.file(c.fields, []drawnRow{victim.values}, e)}
}

// evolve renames, widens, drops, adds and reorders fields at every depth. The first column and those in use stay.
func (c *client) evolve(fields []iceberg.NestedField, inUse func(iceberg.NestedField) bool, depth int) (next []iceberg.NestedField) {
	for i, field := range fields {
		switch kind := field.Type.(type) {
		case *iceberg.StructType:
			field.Type = &iceberg.StructType{FieldList: c.evolve(kind.FieldList, inUse, depth+1)}
		case *iceberg.ListType:
			field.Type = &iceberg.ListType{ElementID: kind.ElementID, Element: c.evolve(kind.Fields(), inUse, depth+1)[0].Type}
		default:
			if wider := c.domains[field.ID].wider; wider != nil && c.random.IntN(2) == 0 {
				field.Type = wider
			}
		}
		if c.random.IntN(4) == 0 {
			field.Name += "r"
		}
		if i == 0 || inUse(field) || c.random.IntN(5) > 0 {
			next = append(next, field)
		}
	}
	if c.random.IntN(2) == 0 {
		next = slices.Insert(next, 1, c.newField(depth))
	}
	return next
}

func (c *client) evolveSchema() {
	opened, used := c.open(), map[int]bool{}
	spec := opened.Spec()
	for _, field := range spec.Fields() {
		used[field.SourceID()] = true
	}
	for _, field := range opened.SortOrder().Fields() {
		used[field.SourceID()] = true
	}
	c.fields = c.evolve(c.fields, func(field iceberg.NestedField) bool {
		return slices.ContainsFunc(leaves([]iceberg.NestedField{field}), func(leaf iceberg.NestedField) bool { return used[leaf.ID] })
	}, 0)
	c.setSchema(c.fields...)
}

func (c *client) transformed() (int, iceberg.Transform) {
	for {
		if source, transform := pick(c, leaves(c.fields)), pick(c, transforms); transform.CanTransform(source.Type) {
			return source.ID, transform
		}
	}
}

func (c *client) evolveSpec() {
	bySource := map[int]iceberg.PartitionField{}
	for range 1 + c.random.IntN(2) {
		source, transform := c.transformed()
		name := fmt.Sprint("p", source, "_", strings.NewReplacer("[", "", "]", "").Replace(transform.String()))
		if c.partitionIDs[name] == 0 {
			c.partitionIDs[name] = 1000 + len(c.partitionIDs)
		}
		bySource[source] = iceberg.PartitionField{SourceIDs: []int{source}, FieldID: c.partitionIDs[name], Name: name, Transform: transform}
	}
	c.setSpec(slices.SortedFunc(maps.Values(bySource), func(a, b iceberg.PartitionField) int { return a.FieldID - b.FieldID })...)
}

func (c *client) step() {
	var entries []entry
	switch choice := c.random.IntN(10); {
	case choice == 0 || choice == 1:
		c.evolveSchema()
	case choice == 2:
		c.evolveSpec()
	case choice <= 4 && len(c.live) > 0:
		entries = c.deleteByPosition()
	case choice <= 6 && len(c.live) > 0:
		// An upsert's new rows share the sequence number of its delete, which spares them.
		if entries = c.deleteByKey(); choice == 6 {
			entries = append(entries, c.appendRows()...)
		}
	default:
		entries = c.appendRows()
	}
	if entries != nil {
		c.add(entries...)
	}
}

func (c *client) rows() string {
	var rows []drawnRow
	for _, row := range c.live {
		rows = append(rows, row.values)
	}
	return c.json(c.fields, rows)
}

// writtenTable is a random table that no run has touched.
func writtenTable(t *testing.T, seed int) *client {
	c := &client{
		foreign: newForeign(t, iceberg.NewSchema(0, column(1, "c1", longType)), nil), random: rand.New(rand.NewPCG(uint64(seed), 7)),
		fields: []iceberg.NestedField{column(1, "c1", longType)}, domains: map[int]domain{1: domains[2]}, lastID: 1, partitionIDs: map[string]int{},
	}
	for range 4 {
		c.fields = append(c.fields, c.newField(0))
	}
	c.setSchema(c.fields...)
	if seed%4 > 0 {
		c.evolveSpec()
	}
	if seed%3 == 0 {
		source, transform := c.transformed()
		c.setOrder(table.SortField{SourceIDs: []int{source}, Transform: transform, Direction: table.SortDESC, NullOrder: table.NullsLast})
	}
	c.add(c.appendRows()...)
	for range 8 {
		c.step()
	}
	return c
}

// randomTable writes to a table before and during runs, until a run finds nothing to do.
func randomTable(t *testing.T, seed int) *client {
	c := writtenTable(t, seed)
	c.expectOptimized(c.step, c.step)
	require.NotEqual(t, contract.TableFailed, c.optimize().Outcome)
	require.Equal(t, contract.TableUnchanged, c.optimize().Outcome)
	cleanUp(t, newCleanup(c.Graph, 1))
	return c
}

func TestOptimizeChangesNoValueOfARandomTable(t *testing.T) {
	t.Parallel()
	seeds := *foreignSeeds
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			c := randomTable(t, seed)
			// The scanner reads by the schema of the last snapshot.
			c.add()
			c.expectRows(c.rows())

			// Each partition has one fragment, whose rows belong in it.
			metadata, wanted, found := c.open().Metadata(), map[string]int64{}, map[string]int64{}
			for _, row := range c.live {
				if spec := *metadata.PartitionSpecByID(row.file.spec); hasSources(metadata.CurrentSchema(), spec) {
					wanted[partitionName(spec.ID(), c.partition(spec, row.values))]++
				}
			}
			for _, file := range c.files() {
				require.Equal(t, iceberg.EntryContentData, file.ContentType())
				if hasSources(metadata.CurrentSchema(), *metadata.PartitionSpecByID(int(file.SpecID()))) {
					found[partitionName(int(file.SpecID()), file.Partition())] = file.Count()
				}
			}
			require.Equal(t, wanted, found)
		})
	}
}

func partitionName(spec int, values map[int]any) string {
	name := fmt.Sprint(spec)
	for _, id := range slices.Sorted(maps.Keys(values)) {
		switch value := values[id].(type) {
		case nil:
		case float32:
			name += fmt.Sprint(" ", id, "=", float64(value))
		case iceberg.DecimalLiteral:
			name += fmt.Sprint(" ", id, "=", iceberg.Decimal(value))
		case iceberg.Date:
			name += fmt.Sprint(" ", id, "=", int32(value))
		default:
			name += fmt.Sprint(" ", id, "=", value)
		}
	}
	return name
}

func TestPyIcebergReadsTheSameFromARandomTable(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "python")
	args := []string{"compare"}
	for seed := range *foreignSeeds / 3 {
		c := randomTable(t, 1000+seed)
		expected := parquetOf(t, batchOf(t, iceberg.NewSchema(0, c.fields...), true, c.rows()))
		args = append(args, c.Store.Location(c.metadataKey()), c.put(".parquet", expected))
	}
	require.Equal(t, strings.Repeat("same\n", len(args)/2), string(testkit.Python(t, "testdata/foreign.py", args...)))
}
