package health

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/plural"
)

// The least scores of the grades.
const (
	goodScore = 80
	fairScore = 50
)

// finding is one thing that a run would put right, and the points that it costs.
type finding struct {
	points float64
	reason string
	remedy contract.OperationKind
}

// saturating grows from 0 towards 1, and is a half at half. It keeps a handful of anything from costing much.
func saturating[N int64 | uint64](count N, half float64) float64 {
	return float64(count) / (float64(count) + half)
}

func share[N int64 | uint64](part, whole N) float64 { return float64(part) / float64(max(whole, 1)) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", math.Ceil(100*share)) }

// optimizeFindings says what an optimize would put right.
func (l *layout) optimizeFindings() (found []finding) {
	add := func(points float64, format string, args ...any) {
		found = append(found, finding{points, fmt.Sprintf(format, args...), contract.KindOptimize})
	}
	debt := l.debt
	if excess := debt.ExcessFiles(); excess > 0 {
		add(70*share(excess, int64(l.dataFiles))*saturating(excess, 20),
			"%s could be %d", plural.Count(debt.Merged, "data file"), debt.Outputs)
	}
	if debt.DeleteFiles > 0 {
		add(40*saturating(debt.DeleteFiles, 20), "readers must apply %s", plural.Count(debt.DeleteFiles, "delete file"))
	}
	if deleted := share(debt.DeletedRows, l.rows); deleted > 0 {
		add(40*deleted, "%s of the stored rows are deleted", percent(deleted))
	}
	if saved := debt.ReadSaved(); saved > 0 {
		add(40*saved, "a filter on %.80q reads %s of the table, and would read %s once it is sorted",
			debt.Key.Column, percent(debt.Key.ReadBefore), percent(debt.Key.ReadAfter))
	}
	if debt.Manifests != "" {
		add(5+15*saturating(l.manifests, 100), "it has %s, and a run would %s",
			plural.Count(l.manifests, "manifest"), debt.Manifests)
	}
	if len(found) == 0 && debt.Work != "" {
		add(2, "a run would %s", debt.Work)
	}
	return found
}

func (t *Table) cleanupFindings(retention error) (found []finding) {
	add := func(points float64, format string, args ...any) {
		found = append(found, finding{points, fmt.Sprintf(format, args...), contract.KindCleanup})
	}
	if retention != nil {
		return []finding{{points: 25, reason: "no snapshot can expire: " + fault.Public(retention).Message}}
	}
	if count := t.ExpirableSnapshots; count > 0 {
		add(20*saturating(count, 100), "%s past retention",
			plural.Count(count, "snapshot")+plural.Word(count, " is", " are"))
	}
	if bytes := t.ReclaimableBytes; bytes > 0 {
		add(20*share(bytes, bytes+t.Bytes)*saturating(bytes, 64<<20), "a cleanup would free about %s", humanize.IBytes(bytes))
	}
	return found
}

// score sums up a table that can be maintained. retention is why its snapshots cannot expire, or nil.
func (t *Table) score(retention error) {
	found := append(t.layout.optimizeFindings(), t.cleanupFindings(retention)...)
	slices.SortStableFunc(found, func(a, b finding) int { return cmp.Compare(b.points, a.points) })
	var points float64
	for _, f := range found {
		points, t.Reasons = points+f.points, append(t.Reasons, f.reason)
		if command := commandFor(f.remedy, t.TypeKey); f.remedy != "" && !slices.Contains(t.Commands, command) {
			t.Commands = append(t.Commands, command)
		}
	}
	t.Score = uint64(max(100-math.Ceil(points), 1))
	switch {
	case t.Score >= goodScore:
		t.Grade = contract.GradeGood
	case t.Score >= fairScore:
		t.Grade = contract.GradeFair
	default:
		t.Grade = contract.GradePoor
	}
}

// block sums up a table that cannot be maintained.
func (t *Table) block(why string) {
	t.Blocker, t.Score, t.Grade = why, 0, contract.GradeBlocked
	t.Reasons = []string{"it cannot be maintained: " + why}
}

var plainWord = regexp.MustCompile(`^[\w.:%-]+$`)

// commandFor is for a POSIX shell. The flag reads its value as CSV.
func commandFor(kind contract.OperationKind, key string) string {
	if strings.ContainsAny(key, "\"\r\n") {
		key = `"` + strings.ReplaceAll(key, `"`, `""`) + `"`
	}
	if !plainWord.MatchString(key) {
		key = "'" + strings.ReplaceAll(key, "'", `'\''`) + "'"
	}
	if kind == contract.KindCleanup {
		key += " --confirm"
	}
	return fmt.Sprintf("graphkeep %s --tables %s", kind, key)
}
