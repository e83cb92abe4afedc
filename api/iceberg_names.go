package api

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/internal/catalog"
)

// segment returns what a path parameter may mean, likeliest first.
//
// Iceberg's Java library writes a space as + and a plus as %2B. Other clients write a space
// as %20, and some leave a plus as it is. Only a client that does not say which it is leaves doubt.
func (c icebergCall) segment(name string) []string {
	path := cmp.Or(c.gin.Request.URL.RawPath, c.gin.Request.URL.EscapedPath())
	position := slices.Index(strings.Split(c.gin.FullPath(), "/"), ":"+name)
	if position < 0 {
		return nil
	}
	raw := strings.Split(path, "/")[position]
	// The server has refused any bad escape.
	withPlus, _ := url.PathUnescape(raw)
	withSpace, _ := url.QueryUnescape(raw)

	switch client := c.gin.GetHeader("X-Client-Version"); {
	case strings.HasPrefix(client, "Apache Iceberg"), strings.Contains(strings.ToUpper(raw), "%2B"):
		return []string{withSpace}
	case client != "", withPlus == withSpace, strings.Contains(raw, "%20"):
		return []string{withPlus}
	}
	return []string{withPlus, withSpace}
}

// resolve finds the namespace and the table that the path names, as far as the route has them.
func (c icebergCall) resolve() (id catalog.Identifier, err error) {
	levels, err := firstStored(c.segment("namespace"), catalog.NoSuchNamespace, func(levels string) error {
		_, err := c.catalog.Properties(c.ctx, strings.Split(levels, levelSeparator))
		return err
	})
	if err != nil {
		return id, err
	}
	id.Namespace = strings.Split(levels, levelSeparator)
	id.Name, err = firstStored(c.segment("table"), catalog.NoSuchTable, func(name string) error {
		return c.catalog.Exists(c.ctx, catalog.Identifier{Namespace: id.Namespace, Name: name})
	})
	return id, err
}

// firstStored picks the first of a name's readings that exists, or else the first. It looks up only a name in doubt.
func firstStored(readings []string, missing catalog.Exception, find func(string) error) (string, error) {
	if len(readings) > 1 {
		for _, reading := range readings {
			if err := find(reading); !errors.Is(err, missing) {
				return reading, err
			}
		}
	}
	return cmp.Or(readings...), nil
}
