package api

import (
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// query reads a listing's parameters: limit, and those that texts names.
func (c *call) query(limit *uint64, texts map[string]*string) error {
	query, err := url.ParseQuery(c.gin.Request.URL.RawQuery)
	if err != nil {
		return fault.Invalid("the query cannot be parsed")
	}
	for name, values := range query {
		switch {
		case len(values) > 1:
			return fault.Invalid("the query has %.40q twice", name)
		case texts[name] != nil:
			*texts[name] = values[0]
		case name != "limit":
			return fault.Invalid("the query has %.40q; it takes limit and %q", name, slices.Sorted(maps.Keys(texts)))
		case values[0] != "":
			if *limit, err = strconv.ParseUint(values[0], 10, 64); err != nil {
				return fault.Invalid("limit is not a whole number")
			}
		}
	}
	return nil
}
