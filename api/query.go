package api

import (
	"cmp"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// query reads the parameters into a struct of texts, counts and booleans, by their JSON names.
// An empty value is as none.
func (c *call) query(into any) error {
	query, err := url.ParseQuery(c.gin.Request.URL.RawQuery)
	if err != nil {
		return fault.Invalid("the query cannot be parsed")
	}
	fields := map[string]reflect.Value{}
	target := reflect.ValueOf(into).Elem()
	for _, field := range reflect.VisibleFields(target.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = target.FieldByIndex(field.Index)
		}
	}
	for name, values := range query {
		field, known := fields[name]
		switch {
		case len(values) > 1:
			return fault.Invalid("the query has %.40q twice", name)
		case !known:
			return fault.Invalid("the query has %.40q; it takes %q", name, slices.Sorted(maps.Keys(fields)))
		}
		if expected := setParameter(field, values[0]); expected != "" {
			return fault.Invalid("%s is not %s", name, expected)
		}
	}
	return nil
}

// setParameter says what it expected, if the text is not that.
func setParameter(field reflect.Value, text string) (expected string) {
	switch {
	case field.CanUint():
		count, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 64)
		if field.SetUint(count); err != nil {
			return "a whole number"
		}
	case field.Kind() == reflect.Bool:
		set, err := strconv.ParseBool(cmp.Or(text, "false"))
		if field.SetBool(set); err != nil {
			return "true or false"
		}
	default:
		field.SetString(text)
	}
	return ""
}
