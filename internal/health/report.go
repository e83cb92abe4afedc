package health

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/tablekey"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

const (
	worstPartitions = 10
	newestSnapshots = 50
)

// Report describes the table with a key.
func (s *Surveyor) Report(ctx context.Context, of cluster.Site, key string) (report contract.TableReport, err error) {
	site := s.siteOf(of)
	err = warehouse.View(ctx, site.warehouse, func(pin warehouse.Pin) error {
		// The listing knows which tables the cluster leaves out.
		listed, err := site.warehouse.List(ctx, pin, []string{key})
		if fault.Is(err, contract.CodeBadRequest) && !warehouse.Halts(err) || err == nil && !listed[0].Named {
			return warehouse.Replaced
		}
		if err != nil {
			return err
		}
		t, assessed, err := site.load(ctx, pin, listed[0].TypeKey)
		if err != nil {
			return err
		}
		report = contract.TableReport{Graph: of.Name, Health: assessed.TableHealth}
		if t == nil {
			return nil
		}
		return site.describe(ctx, t, &report)
	})
	if errors.Is(err, warehouse.Replaced) {
		err = fault.NotFound("%q has no table %.160q", of.Name, tablekey.OfName(key))
	}
	return report, err
}

// describe leaves out what cannot be read of a table that is blocked.
func (a assessor) describe(ctx context.Context, t *tables.Table, report *contract.TableReport) error {
	target := a.bounds.TargetOf(t)
	report.FormatVersion, report.TargetFileBytes = uint64(t.Version()), uint64(target)
	report.Settings = append(a.warehouse.Rules().Explain(t.Key, t.Properties()), ownSettings(t)...)
	// The score has the reason if there is no forecast.
	forecast, _ := reclaim.ForecastOf(t.Metadata, a.warehouse.Atomic(), time.Now())
	report.Snapshots = snapshotsOf(t.Metadata, forecast.Snapshots)
	contents, err := t.Contents(ctx)
	var plan *compact.Plan
	if err == nil {
		report.FileSizes = sizeClasses(contents.Fragments, target)
		plan, err = a.plan(ctx, t)
	}
	if err == nil {
		report.Partitions, report.WorstPartitions = partitionsOf(t, contents, plan.Replaced(), target)
	}
	if report.Health.Grade == contract.GradeBlocked {
		return context.Cause(ctx)
	}
	return err
}

// ownSettings lists those of Iceberg's own settings that steer a run.
func ownSettings(t *tables.Table) (settings []contract.AppliedSetting) {
	for _, name := range slices.Sorted(maps.Keys(t.Properties())) {
		steers := []string{table.WriteTargetFileSizeBytesKey, table.WriteFormatDefaultKey, "gc.enabled"}
		if slices.Contains(steers, name) || strings.HasPrefix(name, "history.expire.") {
			value := fault.Cut(t.Properties()[name])
			settings = append(settings, contract.AppliedSetting{TypeKey: t.Key, Name: name, Value: value})
		}
	}
	var columns []string
	for _, field := range t.Metadata.SortOrder().Fields() {
		name, _ := t.Schema().FindColumnName(field.SourceID())
		columns = append(columns, name)
	}
	if columns == nil {
		return settings
	}
	order := contract.AppliedSetting{TypeKey: t.Key, Name: "sort order", Value: fault.Cut(strings.Join(columns, ","))}
	return append(settings, order)
}

func snapshotsOf(metadata table.Metadata, expirable []int64) (infos []contract.SnapshotInfo) {
	all, current := slices.Clone(metadata.Snapshots()), metadata.CurrentSnapshot()
	slices.SortStableFunc(all, func(a, b table.Snapshot) int { return cmp.Compare(a.TimestampMs, b.TimestampMs) })
	for _, snapshot := range slices.Backward(all[max(len(all)-newestSnapshots, 0):]) {
		summary := *cmp.Or(snapshot.Summary, &table.Summary{})
		count := func(name string) uint64 { return uint64(max(summary.Properties.GetInt(name, 0), 0)) }
		infos = append(infos, contract.SnapshotInfo{
			SnapshotID: strconv.FormatInt(snapshot.SnapshotID, 10), At: time.UnixMilli(snapshot.TimestampMs).UTC(),
			Operation: string(summary.Operation), BytesAdded: count("added-files-size"),
			FilesAdded:   count("added-data-files") + count("added-delete-files"),
			FilesRemoved: count("deleted-data-files") + count("removed-delete-files"),
			Current:      current != nil && current.SnapshotID == snapshot.SnapshotID,
			Expirable:    slices.Contains(expirable, snapshot.SnapshotID),
		})
	}
	return infos
}

// sizeClasses has a class start at half the target, so that none holds both small files and others.
func sizeClasses(files []*tables.File, target int64) []contract.SizeClass {
	starts := slices.Compact([]int64{
		0, target / 8192, target / 2048, target / 512, target / 128, target / 32, target / 8, target / 2, 2 * target,
	})
	classes := make([]contract.SizeClass, len(starts))
	for i, start := range starts {
		classes[i] = contract.SizeClass{FromBytes: uint64(start), Small: compact.IsSmall(start, target)}
	}
	for _, file := range files {
		size := max(file.Bytes, 0)
		next, _ := slices.BinarySearch(starts, size+1)
		classes[max(next-1, 0)].Files++
		classes[max(next-1, 0)].Bytes += uint64(size)
	}
	return classes
}

func partitionsOf(
	t *tables.Table, contents *tables.Contents, replaced map[tables.Partition]int, target int64,
) (count uint64, worst []contract.PartitionHealth) {
	all := map[tables.Partition]*contract.PartitionHealth{}
	of := func(file *tables.File) *contract.PartitionHealth {
		if all[file.Partition] == nil {
			all[file.Partition] = &contract.PartitionHealth{
				Partition: fault.Cut(t.PartitionName(file)), FilesToRewrite: uint64(replaced[file.Partition]),
			}
		}
		all[file.Partition].Bytes += uint64(max(file.OwnBytes(), 0))
		return all[file.Partition]
	}
	for _, file := range contents.Fragments {
		partition := of(file)
		partition.DataFiles++
		if compact.IsSmall(file.Bytes, target) {
			partition.SmallFiles++
		}
	}
	count = uint64(len(all))
	for _, file := range contents.Deletes {
		of(file).DeleteFiles++
	}
	for partition := range replaced {
		worst = append(worst, *all[partition])
	}
	slices.SortFunc(worst, func(a, b contract.PartitionHealth) int {
		return cmp.Or(cmp.Compare(b.FilesToRewrite, a.FilesToRewrite), strings.Compare(a.Partition, b.Partition))
	})
	return count, worst[:min(len(worst), worstPartitions)]
}
