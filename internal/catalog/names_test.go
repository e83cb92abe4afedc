package catalog

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/graphkeep/graphkeep/internal/testkit" // seeds rapid
)

func TestAKeyGivesBackItsIdentifier(t *testing.T) {
	part := rapid.StringOfN(rapid.RuneFrom([]rune("a.:,%25E3AC /ü")), 1, 6, -1)
	rapid.Check(t, func(t *rapid.T) {
		id := Identifier{rapid.SliceOfN(part, 1, 3).Draw(t, "namespace"), part.Draw(t, "name")}
		require.NotContains(t, id.Key(), ",")
		require.Equal(t, id.Name, nameIn(id.Key()))

		levels, _, _ := strings.Cut(id.Key(), ":")
		var namespace Namespace
		for level := range strings.SplitSeq(levels, ".") {
			plain, err := url.PathUnescape(level)
			require.NoError(t, err)
			namespace = append(namespace, plain)
		}
		require.Equal(t, id.Namespace, namespace)
	})
}
