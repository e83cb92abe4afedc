package fault

import (
	"regexp"
	"strings"
)

// pathLike runs from the first word with a slash to the last, since a path may hold spaces.
var pathLike = regexp.MustCompile(`\S*/(.*/)?\S*`)

// WithoutPaths makes what a decoder says of a caller's own input fit to tell that caller:
// one short line, with dots in place of whatever could be a path.
func WithoutPaths(text string) string {
	line := strings.Join(strings.Fields(text), " ")
	return Cut(pathLike.ReplaceAllString(line, "..."))
}
