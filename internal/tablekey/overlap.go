package tablekey

import (
	"slices"
	"strings"
)

// MayOverlap reports whether two requests could select one table, whatever tables there are or will be.
// Nil selects all. In doubt the answer is yes.
func MayOverlap(one, other []string) bool {
	if one == nil || other == nil {
		return true
	}
	a, b := outlinesOf(one), outlinesOf(other)
	for name := range a.names {
		if b.names[name] || b.mayMatch(name) {
			return true
		}
	}
	for name := range b.names {
		if a.mayMatch(name) {
			return true
		}
	}
	return slices.ContainsFunc(a.patterns, func(p outline) bool { return slices.ContainsFunc(b.patterns, p.meets) })
}

// outline is the text before a pattern's first wildcard, and after its last.
type outline struct{ prefix, suffix string }

func (o outline) meets(other outline) bool {
	return (strings.HasPrefix(o.prefix, other.prefix) || strings.HasPrefix(other.prefix, o.prefix)) &&
		(strings.HasSuffix(o.suffix, other.suffix) || strings.HasSuffix(other.suffix, o.suffix))
}

type outlines struct {
	names    map[string]bool
	patterns []outline
}

func outlinesOf(asked []string) outlines {
	all := outlines{names: map[string]bool{}}
	for _, text := range asked {
		// A key and its dotted form become one, and so do the spellings that Glue and Hive take for one.
		text = strings.ToLower(strings.ReplaceAll(text, ":", "."))
		if first := strings.IndexAny(text, wildcards); first >= 0 {
			all.patterns = append(all.patterns, outline{text[:first], text[strings.LastIndexAny(text, wildcards)+1:]})
		} else {
			all.names[text] = true
		}
	}
	return all
}

func (o outlines) mayMatch(name string) bool {
	return slices.ContainsFunc(o.patterns, func(p outline) bool {
		return strings.HasPrefix(name, p.prefix) && strings.HasSuffix(name, p.suffix)
	})
}
