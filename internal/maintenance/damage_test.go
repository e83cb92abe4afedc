package maintenance_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/catalog"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/testkit"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

var fullDamage = flag.Bool("damage-full", false, "run cleanup and every other command on every damaged file")

// memoryRoot is a copy of a root that costs no disk write, so that each of many thousand cases has its own.
type memoryRoot struct {
	storage.Store // only for its Location
	mu            sync.Mutex
	objects       map[string][]byte
}

func (m *memoryRoot) Read(_ context.Context, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, found := m.objects[key]
	if !found {
		return nil, fs.ErrNotExist
	}
	return bytes.Clone(data), nil
}

func (m *memoryRoot) Get(ctx context.Context, key string) ([]byte, storage.Version, error) {
	data, err := m.Read(ctx, key)
	return data, storage.Version(data), err
}

func (m *memoryRoot) Put(_ context.Context, key string, data []byte, from storage.Version) (storage.Version, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if storage.Version(m.objects[key]) != from {
		return "", storage.ErrRefused
	}
	m.objects[key] = data
	return storage.Version(data), nil
}

type memoryReader struct{ *bytes.Reader }

func (memoryReader) Close() error { return nil }

func (m *memoryRoot) Open(ctx context.Context, key string) (storage.Reader, error) {
	data, err := m.Read(ctx, key)
	return memoryReader{bytes.NewReader(data)}, err
}

type memoryWriter struct {
	bytes.Buffer
	root *memoryRoot
	key  string
}

func (w *memoryWriter) Abort() {}

func (w *memoryWriter) Close() error {
	_, err := w.root.Put(context.Background(), w.key, w.Bytes(), storage.Absent)
	return err
}

func (m *memoryRoot) Create(_ context.Context, key string) (storage.Writer, error) {
	return &memoryWriter{root: m, key: key}, nil
}

func (m *memoryRoot) Sync(context.Context, []string) error { return nil }

func (m *memoryRoot) List(_ context.Context, prefix string) iter.Seq2[storage.Object, error] {
	m.mu.Lock()
	defer m.mu.Unlock()
	objects := maps.Clone(m.objects)
	return func(yield func(storage.Object, error) bool) {
		for key, data := range objects {
			if strings.HasPrefix(key, prefix) && !yield(storage.Object{Key: key, Size: int64(len(data))}, nil) {
				return
			}
		}
	}
}

func (m *memoryRoot) Delete(_ context.Context, keys []string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range keys {
		delete(m.objects, key)
	}
	return nil
}

// victim is a table of victimRows rows, whose manifest list and manifest get damaged.
type victim struct {
	*testkit.Graph
	key      string
	commands []command
}

// command checks that it sees the whole table, unless it fails and returns why.
type command func(*testing.T, *testkit.Graph) error

const victimRows = 6

func nodeVictim(t *testing.T) victim {
	g := testkit.NewGraph(t, "nodes: {Item: {properties: {v: long}}}")
	var lines []string
	for i := range victimRows {
		lines = append(lines, nodeLine(itemTable, fmt.Sprint("r", i), i))
	}
	g.Load(2, lines...)
	export := func(t *testing.T, g *testkit.Graph) error {
		var out bytes.Buffer
		err := dataset.Export(t.Context(), g.Graph, contract.ExportRequest{}, &out)
		if err == nil {
			require.Equal(t, lines, testkit.SortedLines(out.String()))
		}
		return err
	}
	get := func(t *testing.T, g *testkit.Graph) error {
		for i := range lines {
			_, err := dataset.Get(t.Context(), g.Graph, contract.GetRequest{Table: itemTable, ID: fmt.Sprint("r", i)})
			require.False(t, fault.Is(err, contract.CodeNotFound), "%v", err)
			if err != nil {
				return err
			}
		}
		return nil
	}
	load := func(t *testing.T, g *testkit.Graph) error {
		_, err := g.TryLoad(contract.LoadMerge, 0, nodeLine(itemTable, "new", 0))
		expectRowCount(t, g, itemTable, err, victimRows+1)
		return err
	}
	remove := func(t *testing.T, g *testkit.Graph) error {
		request := contract.DeleteRequest{Table: itemTable, IDs: []string{"r0"}}
		_, err := dataset.Delete(t.Context(), g.Graph, "test", request)
		expectRowCount(t, g, itemTable, err, victimRows-1)
		return err
	}
	return victim{g, itemTable, []command{export, get, load, remove}}
}

func catalogVictim(t *testing.T, totals bool) victim {
	f := newForeign(t, pairSchema, nil)
	var entries []entry
	for k := range 3 {
		entries = append(entries, f.pairs(fmt.Sprintf(`[{"k":%d},{"k":%d}]`, 2*k, 2*k+1)))
	}
	f.add(entries...)
	if totals {
		summary := iceberg.Properties{"total-data-files": "3", "total-delete-files": "0", "total-records": "6"}
		f.addEmptyCommit(summary, time.Now())
	}
	// A client's append, made from a list that it read before the damage.
	current := f.open().CurrentSnapshot()
	manifests, err := current.Manifests(icebergio.LocalFS{})
	require.NoError(t, err)
	next := table.Snapshot{
		SnapshotID: 1, ParentSnapshotID: &current.SnapshotID, SequenceNumber: current.SequenceNumber + 1,
		Summary: &table.Summary{Operation: table.OpAppend},
	}
	var list bytes.Buffer
	err = iceberg.WriteManifestList(2, &list, 1, next.ParentSnapshotID, &next.SequenceNumber, 0, manifests)
	require.NoError(t, err)
	next.ManifestList = f.put(".avro", list.Bytes())
	commit := func(updates ...table.Update) command {
		return func(t *testing.T, g *testkit.Graph) error {
			next.TimestampMs = time.Now().UnixMilli()
			change := catalog.Change{Identifier: catalog.Identifier{Namespace: catalog.Namespace{"db"}, Name: "t"}}
			require.NoError(t, json.Unmarshal([]byte(jsonOf(t, updates)), &change.Updates))
			_, err := catalog.Catalog{Graph: g.Graph}.Commit(t.Context(), change)
			expectRowCount(t, g, foreignKey, err, victimRows)
			return err
		}
	}
	return victim{f.Graph, foreignKey, []command{
		commit(table.NewSetPropertiesUpdate(iceberg.Properties{"owner": "test"})),
		commit(table.NewAddSnapshotUpdate(&next), setMain(1)),
	}}
}

// expectRowCount requires status to give a table's rows after a write, or the victim's own if that failed.
func expectRowCount(t *testing.T, g *testkit.Graph, key string, failure error, rows int) {
	if failure != nil {
		rows = victimRows
	}
	require.EqualValues(t, rows, g.Status()[key].Rows)
}

// optimize requires a dry run and a run to fail or defer the table, or to merge all its three fragments.
func (v victim) optimize(t *testing.T, g *testkit.Graph) error {
	run := g.NewRun()
	run.Tables = []string{v.key}
	report, err := run.DryRun(t.Context())
	require.NoError(t, err)
	result, err := run.Run(t.Context())
	require.NoError(t, err)
	for _, outcome := range []contract.TableOutcome{report.Tables[0], result.Outcome.Tables[0]} {
		if outcome.Outcome != contract.TableFailed && outcome.Outcome != contract.TableDeferred {
			require.EqualValues(t, 3, outcome.FragmentsRemoved, "%+v", outcome)
		}
	}
	expectRowCount(t, g, v.key, nil, victimRows)
	if outcome := result.Outcome.Tables[0]; outcome.Outcome != contract.TableOptimized {
		return errors.New(outcome.Detail)
	}
	return nil
}

// damagedForms yields a file with a bit of each byte flipped, and cut at each length.
func damagedForms(whole []byte) iter.Seq2[string, []byte] {
	random, stride := rand.New(rand.NewPCG(1, 2)), 1
	if testing.Short() {
		stride = 17
	}
	return func(yield func(string, []byte) bool) {
		for i := 0; i < len(whole); i += stride {
			bit, flipped := random.IntN(8), bytes.Clone(whole)
			flipped[i] ^= 1 << bit
			if !yield(fmt.Sprintf("bit %d of byte %d flipped", bit, i), flipped) {
				return
			}
			if !yield(fmt.Sprint("cut to ", i), whole[:i]) {
				return
			}
		}
	}
}

// sweep damages one of the victim's files in every way. Every command starts by reading the table, so each
// case is read. Most are refused for their header, and only a sample of those is cleaned up. The other commands
// run where damage past the header still reads, and on the same sample.
func (v victim) sweep(t *testing.T, location string, live []string) {
	root := v.Faults.Store
	objects := map[string][]byte{}
	for object, err := range root.List(t.Context(), "") {
		require.NoError(t, err)
		objects[object.Key], err = os.ReadFile(root.Location(object.Key))
		require.NoError(t, err)
	}
	keyOf := func(location string) string { return strings.TrimPrefix(location, root.Location("")+"/") }
	whole := objects[keyOf(location)]
	header := whole[:bytes.Index(whole, whole[len(whole)-16:])+16]
	pinned := headEntry(t, v.Graph, v.key)
	with := func(content []byte) (*testkit.Graph, *memoryRoot) {
		copied := &memoryRoot{Store: root, objects: maps.Clone(objects)}
		copied.objects[keyOf(location)] = content
		return testkit.OpenGraph(t, copied), copied
	}
	commands := append(slices.Clone(v.commands), v.optimize)
	for _, command := range commands {
		g, _ := with(whole)
		require.NoError(t, command(t, g), "with no damage")
	}

	var current string
	defer func() { t.Log("the last case:", current) }()
	cases, cleaned, commanded := 0, 0, 0
	for name, content := range damagedForms(whole) {
		current = name
		cases++
		g, copied := with(content)
		opened, err := native.Open(t.Context(), g.Graph, pinned)
		require.NoError(t, err)
		contents, readErr := opened.Contents(t.Context())
		if readErr == nil {
			require.Len(t, contents.Fragments, 3)
		}

		sampled, pastHeader := *fullDamage || cases%101 == 0, bytes.HasPrefix(content, header)
		if sampled || pastHeader || readErr == nil {
			cleaned++
			outcome := cleanUp(t, newCleanup(g, 1))
			for _, location := range live {
				require.True(t, copied.objects[keyOf(location)] != nil, "%s is gone", location)
			}
			require.True(t, readErr == nil || len(outcome.Tables) == 1, "cleanup did not report %v", readErr)
		}
		if sampled || pastHeader && (readErr == nil || len(content) == len(header)) {
			commanded++
			for _, command := range commands {
				g, _ := with(content)
				_ = command(t, g) // To fail is right.
			}
		}
	}
	t.Logf("%d cases read, %d cleaned up, %d given to every command", cases, cleaned, commanded)
}

func TestNoDamageToAListOrManifestLosesAFileOrARow(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T) victim{
		"node table":            nodeVictim,
		"catalog table":         func(t *testing.T) victim { return catalogVictim(t, true) },
		"catalog with no total": func(t *testing.T) victim { return catalogVictim(t, false) },
	} {
		for i, file := range []string{"list", "manifest"} {
			t.Run(name+" "+file, func(t *testing.T) {
				t.Parallel()
				v := prepare(t)
				live := reachOf(t, v.HeadTable(v.key).Metadata.CurrentSnapshot())
				v.sweep(t, live[i], live)
			})
		}
	}
}

func TestAPathThatDamageTurnedIntoItsNeighboursIsDoubt(t *testing.T) {
	t.Parallel()
	f := newForeign(t, pairSchema, nil)
	f.add(f.pairs(`[{"k":1}]`))
	// The manifest that is in storage has the first file in the place of the second.
	first, second := f.pairs(`[{"k":2}]`), f.pairs(`[{"k":3}]`)
	require.Equal(t, first.bytes, second.bytes)
	next := *f.open().CurrentSnapshot()
	next.SnapshotID, next.SequenceNumber = 1, 2
	spec := *iceberg.UnpartitionedSpec
	file, err := iceberg.NewDataFileBuilder(
		spec, iceberg.EntryContentData, first.path, iceberg.ParquetFile, nil, nil, nil, 1, first.bytes)
	require.NoError(t, err)
	added := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &next.SnapshotID, nil, nil, file.Build())
	var manifest, list bytes.Buffer
	location := f.put(".avro", nil)
	listed, err := iceberg.WriteManifest(location, &manifest, 2, spec, pairSchema, 1, []iceberg.ManifestEntry{added, added})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(location, manifest.Bytes(), 0o600))
	err = iceberg.WriteManifestList(2, &list, 1, nil, &next.SequenceNumber, 0, []iceberg.ManifestFile{listed})
	require.NoError(t, err)
	next.ManifestList = f.put(".avro", list.Bytes())
	f.alter(table.NewAddSnapshotUpdate(&next), setMain(1))
	expectOnlyFailure(t, f.Graph, 1, foreignKey, "names one file twice")
}
