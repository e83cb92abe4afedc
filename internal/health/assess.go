// Package health says how much each table would gain from a run, and why. It reads metadata and position deletes, and
// no data file. Its figures are those of the plans that runs would make.
package health

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// An unchanged table is looked at again after these times.
const (
	// retentionRecheck finds the snapshots that have grown old, and reads no manifest.
	retentionRecheck = 10 * time.Minute
	// quietRecheck finds the partitions whose quiet period is over.
	quietRecheck = time.Minute
	// faultRecheck finds that a table can be read again.
	faultRecheck = 30 * time.Second
)

// Table is the assessment of one table. It is never modified.
type Table struct {
	contract.TableHealth
	// Unasked is what a run would do that nobody asked for, such as the autopilot's.
	Unasked compact.Debt
	// Improvable says that a run which was asked for has work.
	Improvable bool
	// Expirable says that a cleanup has work.
	Expirable bool
	// Blocker says why no optimize can work on the table.
	Blocker string
	// Branch names one that is ahead of main, if there is one.
	Branch string

	layout *layout
	// location is that of the metadata which was read, and recheckAt when the assessment no longer follows from it.
	location  string
	recheckAt time.Time
}

// layout is what follows from a table's manifests.
type layout struct {
	// state is as in stateOf. recheckAt is zero if the layout follows from that alone.
	state     [sha256.Size]byte
	recheckAt time.Time

	dataFiles, smallFiles, deleteFiles, manifests uint64
	bytes, rows                                   int64
	debt, unasked                                 compact.Debt
	disabled                                      bool
}

// stateOf covers all of a table that its plans depend on.
func stateOf(t *tables.Table) [sha256.Size]byte {
	var list string
	if snapshot := t.Metadata.CurrentSnapshot(); snapshot != nil {
		list = snapshot.ManifestList
	}
	if t.Private {
		// Its sidecars change with no snapshot.
		list = t.MetadataLocation
	}
	return sha256.Sum256(fmt.Appendf(nil, "%s %q %d %d %d %q",
		t.UUID(), list, t.Version(), t.Schema().ID, t.Metadata.SortOrder().OrderID(), t.Properties()))
}

func (l *layout) holds(t *tables.Table, now time.Time) bool {
	return l != nil && l.state == stateOf(t) && (l.recheckAt.IsZero() || now.Before(l.recheckAt))
}

// assessor assesses the tables of one warehouse.
type assessor struct {
	warehouse warehouse.Warehouse
	bounds    maintenance.Bounds
}

// plan is what an optimize would do, but for its ceilings and quiet periods, which only put the work off.
func (a assessor) plan(ctx context.Context, t *tables.Table) (*compact.Plan, error) {
	_, rules, err := a.bounds.RulesOf(a.warehouse.Rules(), t)
	if err != nil {
		return nil, err
	}
	rules.QuietSeconds = 0
	return compact.NewPlan(ctx, t, rules)
}

// layoutOf also counts the files of a table that cannot be planned, if it can read them.
func (a assessor) layoutOf(ctx context.Context, t *tables.Table, now time.Time) (*layout, error) {
	l := &layout{state: stateOf(t)}
	contents, err := t.Contents(ctx)
	if err != nil {
		return l, err
	}
	unasked := a.bounds
	unasked.Unasked = true
	own, rules, err := unasked.RulesOf(a.warehouse.Rules(), t)
	l.count(contents, a.bounds.TargetOf(t))
	if err != nil {
		return l, err
	}
	l.disabled = !own.Enabled
	plan, err := a.plan(ctx, t)
	if err != nil {
		return l, err
	}
	if l.debt = plan.Debt(); l.debt.Work == "" {
		return l, nil
	}
	if plan, err = compact.NewPlan(ctx, t, rules); err != nil {
		return l, err
	}
	if l.unasked = plan.Debt(); l.unasked.Waiting > 0 {
		l.recheckAt = now.Add(min(quietRecheck, time.Duration(rules.QuietSeconds)*time.Second))
	}
	return l, nil
}

func (l *layout) count(contents *tables.Contents, target int64) {
	l.dataFiles, l.deleteFiles = uint64(len(contents.Fragments)), uint64(len(contents.Deletes))
	l.manifests = uint64(contents.Manifests())
	for _, file := range contents.Fragments {
		l.rows += file.Rows
		if compact.IsSmall(file.Bytes, target) {
			l.smallFiles++
		}
	}
	for _, file := range contents.Files() {
		l.bytes += file.OwnBytes()
	}
}

// assess reads no manifest if known, which may be nil, is the layout of the same snapshot.
// With an error, the result has what could be counted.
func (a assessor) assess(ctx context.Context, t *tables.Table, known *layout) (_ *Table, err error) {
	now := time.Now()
	assessed := &Table{layout: known, location: t.MetadataLocation, recheckAt: now.Add(retentionRecheck)}
	if !known.holds(t, now) {
		assessed.layout, err = a.layoutOf(ctx, t, now)
	}
	l := assessed.layout
	if !l.recheckAt.IsZero() {
		assessed.recheckAt = l.recheckAt
	}
	forecast, retentionErr := reclaim.ForecastOf(t.Metadata, a.warehouse.Atomic(), now)
	assessed.TableHealth = contract.TableHealth{
		TypeKey: t.Key, DataFiles: l.dataFiles, SmallFiles: l.smallFiles, DeleteFiles: l.deleteFiles,
		Manifests: l.manifests, Snapshots: uint64(len(t.Metadata.Snapshots())), Bytes: uint64(max(l.bytes, 0)),
		RewriteBytes: uint64(l.debt.Size.Bytes), Disabled: l.disabled,
		ExpirableSnapshots: uint64(len(forecast.Snapshots)), ReclaimableBytes: forecast.Bytes,
	}
	// A table that cannot be rewritten can still lose snapshots.
	assessed.Expirable = !forecast.Empty()
	if err != nil {
		return assessed, err
	}
	assessed.Unasked, assessed.Improvable = l.unasked, l.debt.Work != ""
	assessed.Branch, _ = t.BranchAhead()
	assessed.score(retentionErr)
	return assessed, nil
}
