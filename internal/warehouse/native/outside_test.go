package native_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

const outsideSchema = "nodes: {Item: {properties: {v: long}}}"

// expectListable requires that a prefix and a directory in it both list a file by its location.
func expectListable(t *testing.T, prefix string, store storage.Store) {
	g := testkit.NewGraph(t, outsideSchema)
	g.Outside = []storage.Store{store}
	locate, file := native.LocateOutside(g.Graph), prefix+"/t/data/f"
	holder, key, err := locate(t.Context(), file)
	require.NoError(t, err)
	require.NoError(t, storage.Write(storage.WithReserve(t.Context()), holder, key, []byte("x")))
	for _, directory := range []string{prefix, prefix + "/t"} {
		holder, key, err := locate(t.Context(), directory)
		require.NoError(t, err)
		require.NotEmpty(t, key)
		var listed []string
		for object, err := range holder.List(t.Context(), key+"/") {
			require.NoError(t, err)
			listed = append(listed, holder.Location(object.Key))
		}
		require.Equal(t, []string{file}, listed)
	}
	root := g.Store.Location(native.Directory("u"))
	for _, location := range []string{prefix + "-beside/f", prefix + "/../f", root, root + "/f"} {
		_, _, err := locate(t.Context(), location)
		require.ErrorIs(t, err, tables.ErrBarred, location)
	}
}

func TestOnlyAllowedPlacesOutsideTheRootAreLocated(t *testing.T) {
	t.Parallel()
	prefix := t.TempDir()
	store, err := storage.NewLocal(prefix)
	require.NoError(t, err)
	expectListable(t, prefix, store)
}

func TestAllowedPlacesOnS3AreLocated(t *testing.T) {
	s3, prefix := testkit.StartS3(t), testkit.NewS3Root()
	expectListable(t, prefix, s3.Connect(t, prefix))

	g, bucket := testkit.NewGraph(t, outsideSchema), "s3://"+testkit.Bucket
	g.Outside = []storage.Store{s3.Connect(t, bucket)}
	_, key, err := native.LocateOutside(g.Graph)(t.Context(), bucket)
	require.NoError(t, err)
	require.Empty(t, key, "a whole bucket is no table's own")
}
