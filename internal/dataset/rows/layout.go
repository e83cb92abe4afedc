package rows

import (
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
)

// Layout is what a caller says about files of one table.
type Layout struct {
	Renames Renames
	// Decimal and DateOrder are empty unless the caller named them.
	Decimal   contract.DecimalMark
	DateOrder contract.DateOrder
}

// Renames gives a file's column the name of a property. An empty name leaves it out.
type Renames map[string]string

// ParseLayout checks the options. columns is one CSV record of COLUMN=PROPERTY.
func ParseLayout(columns string, decimal contract.DecimalMark, order contract.DateOrder) (Layout, error) {
	layout := Layout{Renames{}, decimal, order}
	if decimal != "" && !slices.Contains(decimal.Values(), string(decimal)) {
		return layout, fmt.Errorf("the decimal mark %.40q is not one of %q", decimal, decimal.Values())
	}
	if order != "" && !slices.Contains(order.Values(), string(order)) {
		return layout, fmt.Errorf("the date order %.40q is not one of %q", order, order.Values())
	}
	if columns == "" {
		return layout, nil
	}
	usage := errors.New("--columns takes COLUMN=PROPERTY with commas between, and COLUMN= to leave one out")
	pairs, err := csv.NewReader(strings.NewReader(columns)).Read()
	if err != nil {
		return layout, usage
	}
	for _, pair := range pairs {
		at := strings.LastIndexByte(pair, '=')
		if at < 0 {
			return layout, usage
		}
		layout.Renames[strings.TrimSpace(pair[:at])] = strings.TrimSpace(pair[at+1:])
	}
	return layout, nil
}

// checkFound refuses a renamed column that a file lacks, which is probably misspelt.
func (r Renames) checkFound(names []string) error {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("--columns names %.80q, and the file has no such column", name)
		}
	}
	return nil
}

// role is what a column of a CSV file is for.
type role int

const (
	unknown role = iota
	ignored
	// filling goes into columns of the table.
	filling
	// typeName says which type each row has.
	typeName
	// vacant must be empty.
	vacant
)

// heading is one column of a CSV file.
type heading struct {
	name  string
	role  role
	fills []graph.Property
	// named says that the caller has named the column, and so vouches for cells that look like a spreadsheet's doing.
	named bool
}

// neo4jHeading matches a heading of neo4j-admin, such as born:int, tags:string[] or personId:ID(Person).
// One with options in braces stays unknown, since those change what its cells mean.
var neo4jHeading = regexp.MustCompile(`^([^:]*):(\w+)(?:\[\])?(?:\([^)]*\))?$`)

// keyNames are other tools' names for the key columns, in lower case. Those with an underscore are APOC's.
var keyNames = map[string]string{
	":id": graph.IDColumn, "_id": graph.IDColumn,
	":start_id": graph.SrcColumn, "_start": graph.SrcColumn, "from": graph.SrcColumn, "source": graph.SrcColumn,
	":end_id": graph.DstColumn, "_end": graph.DstColumn, "to": graph.DstColumn, "target": graph.DstColumn,
}

var separators = strings.NewReplacer(" ", "", "_", "", "-", "")

// folded is equal for "First Name" and "first_name".
func folded(name string) string { return separators.Replace(strings.ToLower(name)) }

// headings finds the columns of a type by the names that a file may have for them.
type headings struct {
	declared     *graph.Type
	renames      Renames
	exact, loose map[string][]graph.Property
}

func newHeadings(declared *graph.Type, renames Renames) headings {
	h := headings{declared, renames, map[string][]graph.Property{}, map[string][]graph.Property{}}
	for _, column := range declared.Columns() {
		h.exact[column.Name] = []graph.Property{column}
		h.loose[folded(column.Name)] = append(h.loose[folded(column.Name)], column)
	}
	return h
}

func (h headings) column(name string) []graph.Property {
	if exact := h.exact[name]; exact != nil {
		return exact
	}
	if loose := h.loose[folded(name)]; len(loose) == 1 {
		return loose
	}
	return nil
}

func (h headings) read(cell string) heading {
	found := heading{name: strings.TrimSpace(cell), role: filling}
	name, renamed := h.renames[found.name]
	if !renamed {
		name = found.name
	}
	found.named = renamed
	marker, stem := strings.ToLower(name), name
	if parts := neo4jHeading.FindStringSubmatch(name); parts != nil {
		marker, stem = ":"+strings.ToLower(parts[2]), parts[1]
	}
	key := keyNames[marker]
	switch {
	case h.exact[name] != nil:
		found.fills = h.exact[name]
	case renamed && name == "", marker == ":ignore":
		found.role = ignored
	case marker == ":label", marker == ":type", marker == "_labels", marker == "_type":
		found.role = typeName
	case name == "", key != "" && h.exact[key] == nil && name[0] == '_':
		found.role = vacant
	case key != "" && h.exact[key] != nil:
		found.fills = h.exact[key]
		// Neo4j keeps an id under the name before the colon too.
		if own := h.column(stem); marker == ":id" && own != nil && own[0].Name != key {
			found.fills = slices.Concat(found.fills, own)
		}
	case h.column(stem) != nil:
		found.fills = h.column(stem)
	default:
		found.role = unknown
	}
	return found
}

// readAll refuses a header that does not give each required column once.
func (h headings) readAll(cells []string) ([]heading, error) {
	var all []heading
	var names []string
	filledBy := map[string]string{}
	for i, cell := range cells {
		found := h.read(cell)
		if found.role == unknown {
			return nil, fmt.Errorf("column %.80q: %s has no such property; --columns gives it another name, or leaves it out",
				found.name, h.declared.Key)
		}
		if i == 0 && found.name == "" && found.role == vacant {
			found.role = ignored // the row labels that pandas and R add
		}
		for _, column := range found.fills {
			if other, taken := filledBy[column.Name]; taken {
				return nil, fmt.Errorf("columns %.80q and %.80q both give %q; --columns can leave one out",
					other, found.name, column.Name)
			}
			filledBy[column.Name] = found.name
		}
		all, names = append(all, found), append(names, found.name)
	}
	if err := h.renames.checkFound(names); err != nil {
		return nil, err
	}
	for _, column := range h.declared.Columns() {
		optional := column.Type.Nullable || column.Name == graph.IDColumn && h.declared.IsEdge()
		if _, given := filledBy[column.Name]; !given && !optional {
			return nil, fmt.Errorf("the header has no column for %q; --columns gives one that name", column.Name)
		}
	}
	return all, nil
}
