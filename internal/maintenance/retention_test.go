package maintenance_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/catalog"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/storage/storagetest"
)

const (
	day              = 24 * time.Hour
	maxAgeProperty   = "history.expire.max-snapshot-age-ms"
	minCountProperty = "history.expire.min-snapshots-to-keep"
)

func inMS(d time.Duration) string { return fmt.Sprint(d.Milliseconds()) }

func failuresOf(outcome contract.Outcome) []contract.TableOutcome {
	return slices.DeleteFunc(slices.Clone(outcome.Tables), func(table contract.TableOutcome) bool {
		return table.Outcome != contract.TableFailed
	})
}

// listedIn spells each table of an outcome as its key, its state, and the snapshots and refs that it lost.
func listedIn(outcome contract.Outcome) (tables []string) {
	for _, t := range outcome.Tables {
		tables = append(tables, fmt.Sprint(t.TypeKey, " ", t.Outcome, " ", *t.SnapshotsExpired, " ", t.RefsExpired))
	}
	return tables
}

// edited returns the table's metadata file with a change to its fields.
func (f *foreign) edited(edit func(fields map[string]any)) []byte {
	decoder := json.NewDecoder(bytes.NewReader([]byte(jsonOf(f.t, f.open().Metadata()))))
	decoder.UseNumber()
	var fields map[string]any
	require.NoError(f.t, decoder.Decode(&fields))
	edit(fields)
	return []byte(jsonOf(f.t, fields))
}

// register puts the table of a metadata file in the place of this one.
func (f *foreign) register(location string) {
	c, db := catalog.Catalog{Graph: f.Graph.Graph, Actor: "test"}, catalog.Namespace{"db"}
	if err := c.CreateNamespace(f.t.Context(), db, nil); err != nil {
		require.ErrorIs(f.t, err, catalog.AlreadyExists)
	}
	_, err := c.Register(f.t.Context(), db, catalog.Registration{Name: "t", MetadataLocation: location, Overwrite: true})
	require.NoError(f.t, err)
}

// registerAged registers the table again, with snapshots that are so many days and an hour old.
func (f *foreign) registerAged(days ...int) {
	aged := f.edited(func(fields map[string]any) {
		for i, snapshot := range fields["snapshots"].([]any) {
			made := time.Now().Add(-time.Duration(days[i])*day - time.Hour)
			snapshot.(map[string]any)["timestamp-ms"] = made.UnixMilli()
		}
		delete(fields, "snapshot-log")
	})
	f.register(f.put(".json", aged))
}

// expectSettled previews a cleanup, runs it and runs it again. The preview must be true, and the second run idle.
func expectSettled(t *testing.T, cleanup *reclaim.Cleanup) contract.Outcome {
	t.Helper()
	rehearsal := new(*cleanup)
	rehearsal.Confirm = false
	preview, outcome := cleanUp(t, rehearsal), cleanUp(t, cleanup)
	preview.Previewed = new(false)
	require.Equal(t, preview, outcome)
	again, err := cleanup.Run(t.Context())
	require.NoError(t, err)
	require.Empty(t, again.Commit)
	require.Equal(t, record.CleanupOutcome(false), again.Outcome)
	return outcome
}

func TestSnapshotsExpireByTheirOwnAgesInYoungCommits(t *testing.T) {
	t.Parallel()
	ageOf := func(days time.Duration) iceberg.Properties {
		return iceberg.Properties{maxAgeProperty: inMS(days * day)}
	}
	four := iceberg.Properties{minCountProperty: "4"}
	for name, c := range map[string]struct {
		props                       iceberg.Properties
		keep, olderThan, retainLast uint64
		kept                        int
	}{
		"seven days by default":                {kept: 3},
		"the table's shorter age":              {props: ageOf(2), kept: 2},
		"the table's longer age":               {props: ageOf(20), kept: 4},
		"the table's count":                    {props: four, kept: 4},
		"the flag's age":                       {olderThan: 2, kept: 2},
		"the flag's age if it is longer":       {props: ageOf(2), olderThan: 20, kept: 4},
		"the table's age if it is longer":      {props: ageOf(20), olderThan: 2, kept: 4},
		"no age with keep":                     {keep: 2, kept: 2},
		"all at once with keep 1":              {keep: 1, kept: 1},
		"the table's age with keep":            {props: ageOf(7), keep: 1, kept: 3},
		"keep over the table's shorter age":    {props: ageOf(2), keep: 4, kept: 4},
		"the table's count over keep":          {props: four, keep: 2, kept: 4},
		"keep over the flag's age":             {keep: 4, olderThan: 2, kept: 4},
		"the flag's age over keep":             {keep: 2, olderThan: 20, kept: 4},
		"retain-last in place of keep":         {keep: 10, retainLast: 2, kept: 2},
		"retain-last in place of the table's":  {props: four, olderThan: 2, retainLast: 1, kept: 2},
		"retain-last alone leaves seven days":  {retainLast: 1, kept: 3},
		"retain-last over the flag's age, too": {olderThan: 2, retainLast: 4, kept: 4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, snapshots := appended(t, c.props)
			f.registerAged(30, 10, 6, 1, 0)
			cleanup := newCleanup(f.Graph, c.keep)
			if c.keep == 0 {
				cleanup.Keep = nil
			}
			if c.olderThan > 0 {
				cleanup.OlderThanMS = new(c.olderThan * uint64(day.Milliseconds()))
			}
			if c.retainLast > 0 {
				cleanup.RetainLast = &c.retainLast
			}
			outcome := expectSettled(t, cleanup)
			require.Equal(t, snapshots[5-c.kept:], f.snapshots())
			require.Equal(t, []string{fmt.Sprint("db:t optimized ", 5-c.kept, " 0")}, listedIn(outcome))
		})
	}
}

func TestFilesOfExpiredSnapshotsStayWhileACommitReachesThem(t *testing.T) {
	t.Parallel()
	f, _ := appended(t, iceberg.Properties{maxAgeProperty: "1"})
	first, cleanup := f.open().Metadata().Snapshots()[0], newCleanup(f.Graph, 0)
	cleanup.Keep = nil
	require.Zero(t, *expectSettled(t, cleanup).FilesRemoved)
	require.Len(t, f.snapshots(), 1)
	require.FileExists(t, first.ManifestList)
	cleanUp(t, newCleanup(f.Graph, 1))
	require.NoFileExists(t, first.ManifestList)
}

func (f *foreign) commitElsewhere(commits int) {
	for range commits {
		f.Load(0, nodeLine(itemTable, fmt.Sprint(time.Now().UnixNano()), 1))
	}
}

func TestAQuietTableKeepsItsSnapshotsWhileOthersCommit(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	f.alter(table.NewSetSnapshotRefUpdate(table.MainBranch, snapshots[4], table.BranchRef, 0, 1, 1))
	f.commitElsewhere(12)
	outcome := expectSettled(t, newCleanup(f.Graph, 10))
	require.Empty(t, outcome.Tables)
	require.Len(t, f.Log(), 10)
	require.Equal(t, snapshots, f.snapshots())
}

func TestKeepSparesWhatTheNewestCommitsMadeAndNoBranchReaches(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	f.alter(setMain(snapshots[0]))
	require.Empty(t, expectSettled(t, newCleanup(f.Graph, 5)).Tables)
	require.Equal(t, snapshots, f.snapshots())

	// The cleanup's own commit is one of the three.
	expectSettled(t, newCleanup(f.Graph, 3))
	require.Equal(t, []int64{snapshots[0], snapshots[4]}, f.snapshots())
}

func TestAStagedSnapshotStaysFiveDaysUnlessItsTableSaysOtherwise(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		props iceberg.Properties
		days  int
		kept  bool
	}{
		{nil, 4, true},
		{nil, 5, false},
		{iceberg.Properties{maxAgeProperty: inMS(10 * day)}, 9, true},
		{iceberg.Properties{maxAgeProperty: inMS(day)}, 2, false},
	} {
		f, snapshots := appended(t, c.props)
		staged := f.addEmptyCommit(iceberg.Properties{"wap.id": "audit"}, time.Now())
		f.alter(setMain(snapshots[4]))
		f.registerAged(30, 30, 30, 30, 30, c.days)
		expectSettled(t, newCleanup(f.Graph, 1))
		require.Equal(t, c.kept, slices.Contains(f.snapshots(), staged), c)
	}
}

func TestRefsExpirePastTheirAge(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, iceberg.Properties{"history.expire.max-ref-age-ms": inMS(20 * day)})
	f.alter(
		table.NewSetSnapshotRefUpdate("old", snapshots[0], table.BranchRef, 0, 0, 0),
		table.NewSetSnapshotRefUpdate("lasting", snapshots[1], table.TagRef, (40*day).Milliseconds(), 0, 0),
		table.NewSetSnapshotRefUpdate("brief", snapshots[3], table.TagRef, day.Milliseconds(), 0, 0))
	f.registerAged(30, 30, 10, 2, 2)
	require.Equal(t, []string{"db:t optimized 0 2"}, listedIn(expectSettled(t, newCleanup(f.Graph, 100))))
	require.Equal(t, []string{"db:t optimized 3 0"}, listedIn(expectSettled(t, newCleanup(f.Graph, 1))))
	require.Equal(t, []int64{snapshots[1], snapshots[4]}, f.snapshots())
	require.NotNil(t, f.open().SnapshotByName("lasting"))
}

func TestOnlySelectedTablesLoseSnapshotsAndFiles(t *testing.T) {
	t.Parallel()
	f, snapshots := appended(t, nil)
	f.commitElsewhere(2)
	item := headEntry(t, f.Graph, itemTable).UUID
	litter(t, f.Graph, f.uuid.String())
	before, stray := filesOfTable(t, f.Graph, f.uuid.String()), litter(t, f.Graph, item)
	cleanup := newCleanup(f.Graph, 1)
	cleanup.Tables = []string{"node.*"}
	require.Empty(t, expectSettled(t, cleanup).Tables)
	require.Len(t, f.Log(), 1)
	require.Equal(t, snapshots, f.snapshots())
	require.Equal(t, before, filesOfTable(t, f.Graph, f.uuid.String()))
	require.NotContains(t, storedFiles(t, f.Graph), stray)

	// Nor does a table that is not selected lose what an earlier cleanup listed.
	stray = litter(t, f.Graph, item)
	ref, err := f.Ref(t.Context())
	require.NoError(t, err)
	_, err = f.Condemn(t.Context(), ref, ref.Floor, []string{stray})
	require.NoError(t, err)
	cleanup.Tables = []string{"db.t"}
	outcome := expectSettled(t, cleanup)
	require.Equal(t, []string{"db:t optimized 4 0"}, listedIn(outcome))
	require.EqualValues(t, len(before)+1-len(filesOfTable(t, f.Graph, f.uuid.String())), outcome.Tables[0].FilesRemoved)
	require.Contains(t, storedFiles(t, f.Graph), stray)

	cleanup.Tables = []string{"db.none"}
	_, err = cleanup.Run(t.Context())
	require.ErrorContains(t, err, "does not have")
}

func TestADisabledTableIsPassedOverUnlessItIsNamed(t *testing.T) {
	t.Parallel()
	for _, byRule := range []bool{false, true} {
		f, snapshots := appended(t, nil)
		cleanup := newCleanup(f.Graph, 1)
		if byRule {
			cleanup.Rules = rules.For("g", []contract.Rule{{Tables: "g/db.*", Enabled: new(false)}})
		} else {
			f.alter(table.NewSetPropertiesUpdate(iceberg.Properties{"graphkeep.enabled": "false"}))
		}
		for _, cleanup.Tables = range [][]string{nil, {"db.*"}} {
			require.Empty(t, cleanUp(t, cleanup).Tables)
			require.Equal(t, snapshots, f.snapshots())
		}
		cleanup.Tables = []string{"db.t"}
		require.Equal(t, []string{"db:t optimized 4 0"}, listedIn(cleanUp(t, cleanup)))
	}
}

// outcomeLedger keeps the outcome of a claim, as the record does.
type outcomeLedger struct {
	record.Unrecorded
	outcome *contract.Outcome
	refusal error
}

func (l outcomeLedger) Claim(_ context.Context, _ record.Claim, result record.Result) error {
	*l.outcome = result.Outcome
	return l.refusal
}

func TestALaterAttemptListsATableExactlyIfItsExpiryLanded(t *testing.T) {
	t.Parallel()
	f, _ := appended(t, nil)
	var claimed contract.Outcome
	cleanup := newCleanup(f.Graph, 1)
	cleanup.Ledger = outcomeLedger{outcome: &claimed, refusal: record.ErrCancelled}
	result, err := cleanup.Run(t.Context())
	require.ErrorIs(t, err, record.ErrCancelled)
	require.Empty(t, result.Outcome.Tables)
	require.Equal(t, []string{"db:t failed 0 0"}, listedIn(record.Unpublished(claimed, false)))

	cleanup.Ledger, cleanup.Earlier = outcomeLedger{outcome: &claimed}, claimed
	f.Faults.Intercept(func(_ context.Context, call storagetest.Call, do func() error) error {
		if call.Verb == storagetest.Delete {
			return os.ErrClosed
		}
		return do()
	})
	result, err = cleanup.Run(t.Context())
	require.Error(t, err)
	require.Equal(t, []string{"db:t optimized 4 0"}, listedIn(claimed))

	f.Faults.Intercept(nil)
	cleanup.Published, cleanup.Earlier = result.Commit, claimed
	require.Equal(t, []string{"db:t optimized 4 0"}, listedIn(cleanUp(t, cleanup)))
}
