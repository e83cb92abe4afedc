package tables

import (
	"cmp"
	"context"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// MaxMetadataBytes bounds a client's metadata file, manifest list or manifest, each of which is read whole.
const MaxMetadataBytes = 128 << 20

type manifest struct {
	iceberg.ManifestFile
	files []*File
	// flaw is from flawOf, and group is the manifestfile.Partitioning.Group of the first file.
	flaw, group string
}

// manifestFiles is what a manifest holds, as the cache keeps it.
type manifestFiles struct {
	live []*File
	// partitions holds the values of each partition that has a live file.
	partitions []map[int]any
	unportable bool
}

// ManifestList returns a snapshot's manifests, if its list is whole.
func (t *Table) ManifestList(ctx context.Context, snapshot *table.Snapshot) (listed []iceberg.ManifestFile, err error) {
	defer t.describe(&err, "the manifest list")
	listed, err = t.decodeList(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	return listed, t.checkWhole(ctx, snapshot, listed)
}

func (t *Table) decodeList(ctx context.Context, snapshot *table.Snapshot) (listed []iceberg.ManifestFile, err error) {
	defer guard(&err)
	data, err := t.Files.Read(ctx, snapshot.ManifestList)
	if err != nil {
		return nil, err
	}
	listed, err = manifestfile.ReadList(data)
	return listed, damaged(err)
}

func (t *Table) manifest(ctx context.Context, listed iceberg.ManifestFile) (manifest, error) {
	held, err := cache.Load(t.Cache, t.manifestCacheKey(listed), func() (*manifestFiles, int, error) {
		return t.readManifest(ctx, listed)
	})
	if err != nil {
		return manifest{}, err
	}
	return t.judged(listed, held), nil
}

// ManifestFiles returns the live files of one manifest.
func (t *Table) ManifestFiles(ctx context.Context, listed iceberg.ManifestFile) ([]*File, error) {
	m, err := t.manifest(ctx, listed)
	return m.files, err
}

func (t *Table) uncachedManifest(ctx context.Context, listed iceberg.ManifestFile) (manifest, error) {
	held, _, err := t.readManifest(ctx, listed)
	if err != nil {
		return manifest{}, err
	}
	return t.judged(listed, held), nil
}

// readManifest also returns about how much memory the result takes.
func (t *Table) readManifest(ctx context.Context, listed iceberg.ManifestFile) (_ *manifestFiles, size int, err error) {
	defer t.describe(&err, "a manifest")
	defer guard(&err)
	data, err := t.Files.Read(ctx, listed.FilePath())
	if err != nil {
		return nil, 0, err
	}
	decoded, err := manifestfile.Read(listed, data)
	if err != nil {
		return nil, 0, damaged(err)
	}
	held, seen := &manifestFiles{unportable: decoded.Unportable}, map[Partition]bool{}
	for _, entry := range decoded.Entries {
		if entry.Status == iceberg.EntryStatusDELETED {
			continue
		}
		file := t.newFile(entry.Data, int(listed.PartitionSpecID()), entry.SnapshotID, entry.Sequence,
			entry.FileSequence)
		held.live = append(held.live, file)
		size += file.footprint()
		if !seen[file.Partition] {
			seen[file.Partition] = true
			held.partitions = append(held.partitions, entry.Data.Partition())
		}
	}
	if spec := t.Metadata.PartitionSpecByID(int(listed.PartitionSpecID())); spec != nil && len(held.live) > 0 {
		err = t.checkPartitionFields(spec, held.partitions[0])
	}
	return held, size, err
}

// judged joins a manifest's files with what one list says of them.
func (t *Table) judged(listed iceberg.ManifestFile, held *manifestFiles) manifest {
	var partitioning manifestfile.Partitioning
	if spec := t.Metadata.PartitionSpecByID(int(listed.PartitionSpecID())); spec != nil {
		partitioning = t.partitioning(spec, t.schema)
	}
	m := manifest{ManifestFile: listed, files: held.live, flaw: flawOf(listed, held, partitioning)}
	if len(m.files) > 0 {
		m.group = partitioning.Group(m.files[0].Data)
	}
	return m
}

// listing is a manifest's location, what its entries inherit from its list, and what they are checked against.
type listing struct {
	location string
	numbers  [11]int64
}

func listingOf(m iceberg.ManifestFile) listing {
	return listing{m.FilePath(), [...]int64{
		m.SequenceNum(), m.SnapshotID(), int64(m.PartitionSpecID()), int64(m.ManifestContent()), m.Length(),
		int64(m.AddedDataFiles()), int64(m.ExistingDataFiles()), m.AddedRows(), m.ExistingRows(), m.DeletedRows(),
		*cmp.Or(m.FirstRowID(), new(int64(-1))),
	}}
}

func (t *Table) manifestCacheKey(m iceberg.ManifestFile) string {
	return t.CacheKey(fmt.Sprint("manifest ", listingOf(m).numbers), m.FilePath())
}
