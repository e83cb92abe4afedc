// Package tablekey spells the keys of tables, such as db:orders, and finds the tables that users mean by a name.
package tablekey

import (
	"regexp"
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// A key's own punctuation is escaped in its parts, and so is the comma that
// separates keys on a command line. A dot means nothing after the colon.
var (
	escapeLevel = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C", ".", "%2E").Replace
	escapeName  = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C").Replace
	unescape    = strings.NewReplacer("%25", "%", "%3A", ":", "%2C", ",", "%2E", ".").Replace
)

// Namespace is a namespace as it stands in a key.
func Namespace(levels []string) string {
	escaped := make([]string, len(levels))
	for i, level := range levels {
		escaped[i] = escapeLevel(level)
	}
	return strings.Join(escaped, ".")
}

// Of returns the key of a table.
func Of(namespace []string, name string) string { return Namespace(namespace) + ":" + escapeName(name) }

// Split reverses Of.
func Split(key string) (namespace []string, name string) {
	levels, name, _ := strings.Cut(key, ":")
	for level := range strings.SplitSeq(levels, ".") {
		namespace = append(namespace, unescape(level))
	}
	return namespace, unescape(name)
}

// Dotted is a key as SQL writes the table's name.
func Dotted(key string) string { return strings.Replace(key, ":", ".", 1) }

// Pattern matches keys. In its text * stands for any characters, and ? for one.
type Pattern struct{ expression *regexp.Regexp }

// NewPattern takes any text.
func NewPattern(text string) Pattern {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(text, "\uFFFD"))
	wild := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(strings.ReplaceAll(quoted, `\\`, `\x5c`))
	return Pattern{regexp.MustCompile("(?s)^" + wild + "$")}
}

// Matches tries the key and its dotted form.
func (p Pattern) Matches(key string) bool {
	return p.expression.MatchString(key) || p.expression.MatchString(Dotted(key))
}

// Choice is a table that a request selects.
type Choice struct {
	Key string `json:"key"`
	// Named says that the request gave its name, and did not only match it with a pattern.
	Named bool `json:"named,omitzero"`
}

// Source is a set of tables to choose from.
type Source struct {
	// Description ends the sentence "which ... does not have".
	Description string
	Has         func(key string) (bool, error)
	// All returns every key in order. Choose calls it once at most, and only if it must.
	All func() ([]string, error)
}

// Choose returns the tables that some keys, dotted names and patterns select, in that order or, for nil, all of them.
// It refuses a list that is empty, names a table twice, or has an entry that selects nothing.
func (s Source) Choose(asked []string) ([]Choice, error) {
	if asked != nil && len(asked) == 0 {
		return nil, fault.Invalid("tables is empty; leave it out to take every table")
	}
	c := chooser{Source: s, places: map[string]int{}}
	if asked == nil || slices.ContainsFunc(asked, IsPattern) {
		var err error
		if c.all, err = s.All(); err != nil {
			return nil, err
		}
	}
	if asked == nil {
		c.addAll(c.all)
	}
	for _, text := range asked {
		if err := c.add(text); err != nil {
			return nil, err
		}
	}
	return c.chosen, nil
}

const wildcards = "*?"

// IsPattern reports whether an entry of a request's tables has a wildcard.
func IsPattern(text string) bool { return strings.ContainsAny(text, wildcards) }

// OfName returns the key that a key or a dotted name stands for.
func OfName(text string) string {
	if dot := strings.LastIndex(text, "."); dot >= 0 && !strings.Contains(text, ":") {
		return text[:dot] + ":" + text[dot+1:]
	}
	return text
}

type chooser struct {
	Source
	all    []string
	chosen []Choice
	places map[string]int
}

func (c *chooser) add(text string) (err error) {
	key := OfName(text)
	var exists bool
	if IsPattern(text) {
		// A table's own name may hold a star.
		_, exists = slices.BinarySearch(c.all, key)
	} else if strings.Contains(key, ":") {
		exists, err = c.Has(key)
	}
	switch {
	case err != nil:
		return err
	case exists:
		return c.addNamed(key)
	case IsPattern(text):
		return c.addMatches(text)
	}
	return fault.Invalid("tables names %.160q, which %s does not have; a key looks like node:Person or db.orders",
		text, c.Description)
}

func (c *chooser) addNamed(key string) error {
	c.addAll([]string{key})
	choice := &c.chosen[c.places[key]]
	if choice.Named {
		return fault.Invalid("tables names %q twice", key)
	}
	choice.Named = true
	return nil
}

func (c *chooser) addMatches(text string) error {
	pattern := NewPattern(text)
	matches := slices.DeleteFunc(slices.Clone(c.all), func(key string) bool { return !pattern.Matches(key) })
	if len(matches) == 0 {
		return fault.Invalid("tables has the pattern %.160q, which matches no table of %s", text, c.Description)
	}
	c.addAll(matches)
	return nil
}

func (c *chooser) addAll(keys []string) {
	for _, key := range keys {
		if _, chosen := c.places[key]; !chosen {
			c.places[key] = len(c.chosen)
			c.chosen = append(c.chosen, Choice{Key: key})
		}
	}
}
