// Package rules decides how one table is maintained: by the defaults, then the cluster's rules in their order, and
// then the table's own properties.
package rules

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

// propertyPrefix makes a setting's name that of a table property.
const propertyPrefix = "graphkeep."

// Table is what applies to one table.
type Table struct {
	// Enabled is false for a table that only a request which names it may touch.
	Enabled bool
	// ClusterBy has commas between its columns.
	ClusterBy string
	// MinInputFiles is the fewest small files that are worth merging.
	MinInputFiles int64
	// QuietSeconds is how long a partition is left alone after an overwrite or a delete.
	QuietSeconds int64
	// DeleteOutside lets a cleanup delete in a registered table's own location.
	DeleteOutside bool
}

// Default is what applies if nothing is set.
var Default = Table{Enabled: true, MinInputFiles: 2}

// setting joins a field of Table to its name and to the field of a rule.
type setting struct {
	name  string
	parse func(text string) (expected string)
	// inRule is empty if the rule does not set it.
	inRule func(contract.Rule) string
}

func (t *Table) settings() []setting {
	const longestQuiet = math.MaxInt64 / int64(time.Second)
	return []setting{
		{"enabled", boolean(&t.Enabled), func(r contract.Rule) string { return spell(r.Enabled) }},
		{"cluster-by", columns(&t.ClusterBy), func(r contract.Rule) string { return strings.Join(r.ClusterBy, ",") }},
		{"min-input-files", number(&t.MinInputFiles, 2, math.MaxInt32), func(r contract.Rule) string { return spell(r.MinInputFiles) }},
		{"quiet-seconds", number(&t.QuietSeconds, 0, longestQuiet), func(r contract.Rule) string { return spell(r.QuietSeconds) }},
		{"delete-outside", boolean(&t.DeleteOutside), func(r contract.Rule) string { return spell(r.DeleteOutside) }},
	}
}

func spell[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func boolean(field *bool) func(string) string {
	return func(text string) string {
		*field = strings.EqualFold(text, "true")
		if !*field && !strings.EqualFold(text, "false") {
			return "true or false"
		}
		return ""
	}
}

// ExpectedColumns describes the lists for which ValidColumns holds.
const ExpectedColumns = "one to four different columns"

// ValidColumns reports whether a table could be clustered by columns with some names.
func ValidColumns(names []string) bool {
	different := len(slices.Compact(slices.Sorted(slices.Values(names))))
	return different == len(names) && different >= 1 && different <= 4 && !slices.Contains(names, "")
}

// ClusterColumns returns the names in ClusterBy.
func (t Table) ClusterColumns() (names []string) {
	for name := range strings.SplitSeq(t.ClusterBy, ",") {
		if t.ClusterBy != "" {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}

// columns takes an empty text, with which a table opts out of a rule.
func columns(field *string) func(string) string {
	return func(text string) string {
		*field = text
		if text != "" && !ValidColumns(Table{ClusterBy: text}.ClusterColumns()) {
			return ExpectedColumns
		}
		return ""
	}
}

// ClusterProperty is the table property that sets ClusterBy.
const ClusterProperty = propertyPrefix + "cluster-by"

func number(field *int64, least, most int64) func(string) string {
	return func(text string) string {
		var err error
		*field, err = strconv.ParseInt(text, 10, 64)
		if err != nil || *field < least || *field > most {
			return fmt.Sprintf("a whole number from %d to %d", least, most)
		}
		return ""
	}
}

// Check refuses a rule that has a value out of range, or is for none of the graphs and catalogs with some names.
func Check(rule contract.Rule, names []string) error {
	where, _, slashed := strings.Cut(rule.Tables, "/")
	if !slashed || !slices.ContainsFunc(names, tablekey.NewPattern(where).Matches) {
		return fault.Invalid("the tables of a rule are a declared graph's or catalog's name, a slash and a pattern, "+
			"as in lake/db.*, and not %.160q", rule.Tables)
	}
	for _, s := range new(Table).settings() {
		text := s.inRule(rule)
		if expected := s.parse(text); text != "" && expected != "" {
			return fault.Invalid("in the rule for %.160q, %s must be %s", rule.Tables, s.name, expected)
		}
	}
	return nil
}

// Set is the rules of one graph or catalog. The zero Set has none.
type Set struct {
	rules []matcher
	// defaults, if set, take the place of Default.
	defaults *Table
}

// Unasked returns the set for a run that nobody asked for, whose defaults have it wait for more to gain. shared says
// that other engines write the table, whose running jobs a rewrite could fail.
func (s Set) Unasked(shared bool) Set {
	s.defaults = &Table{Enabled: true, MinInputFiles: 5}
	if shared {
		s.defaults.QuietSeconds = 600
	}
	return s
}

type matcher struct {
	contract.Rule
	tables tablekey.Pattern
}

// For returns those of a cluster's rules that are for the graph or catalog with a name.
func For(name string, all []contract.Rule) (s Set) {
	for _, rule := range all {
		where, tables, _ := strings.Cut(rule.Tables, "/")
		if tablekey.NewPattern(where).Matches(name) {
			s.rules = append(s.rules, matcher{rule, tablekey.NewPattern(tables)})
		}
	}
	return s
}

// Resolve refuses a property that it cannot read: whoever set it meant something other than the default.
func (s Set) Resolve(key string, properties iceberg.Properties) (Table, error) {
	resolved := *cmp.Or(s.defaults, &Default)
	for _, setting := range resolved.settings() {
		applied, set := s.find(setting, key, properties)
		if !set {
			continue
		}
		if expected := setting.parse(applied.Value); expected != "" {
			return Table{}, fault.Invalid("the table's property %s%s must be %s", propertyPrefix, setting.name, expected)
		}
	}
	return resolved, nil
}

// Explain lists the settings of a table that are not left to their defaults, and where each comes from.
func (s Set) Explain(key string, properties iceberg.Properties) (all []contract.AppliedSetting) {
	for _, setting := range new(Table).settings() {
		if applied, set := s.find(setting, key, properties); set {
			applied.Value = fault.Cut(applied.Value)
			all = append(all, applied)
		}
	}
	return all
}

func (s Set) find(setting setting, key string, properties iceberg.Properties) (applied contract.AppliedSetting, set bool) {
	applied = contract.AppliedSetting{TypeKey: key, Name: setting.name}
	if text, own := properties[propertyPrefix+setting.name]; own {
		applied.Value = strings.TrimSpace(text)
		return applied, true
	}
	for _, rule := range s.rules {
		if text := setting.inRule(rule.Rule); text != "" && rule.tables.Matches(key) {
			applied.Value, applied.Rule = text, rule.Tables
		}
	}
	return applied, applied.Rule != ""
}
