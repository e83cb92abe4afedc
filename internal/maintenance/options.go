package maintenance

import (
	"cmp"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/rules"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/where"
)

// The sizes that a target may have.
const (
	MinTargetBytes = 1 << 10
	MaxTargetBytes = 1 << 40
)

// CheckRewrite refuses what no table could be rewritten by.
func CheckRewrite(asked []string, options contract.RewriteOptions) error {
	if len(asked) == 0 {
		return fault.Invalid("a rewrite needs tables; a pattern such as db.* takes many")
	}
	if target := options.TargetFileBytes; target != nil && (*target < MinTargetBytes || *target > MaxTargetBytes) {
		return fault.Invalid("target_file_bytes (--target-file-bytes) must be from 1 KiB to 1 TiB")
	}
	if options.ClusterBy != nil && !rules.ValidColumns(options.ClusterBy) {
		return fault.Invalid("cluster_by (--cluster-by) must be %s", rules.ExpectedColumns)
	}
	if options.Where == "" {
		return nil
	}
	_, err := where.Parse(options.Where)
	return err
}

func (o *Optimize) kind() contract.OperationKind {
	if o.Options != nil {
		return contract.KindRewrite
	}
	return contract.KindOptimize
}

// TargetOf is the size that a table's files are merged up to.
func (b Bounds) TargetOf(t *tables.Table) int64 { return cmp.Or(t.TargetBytes(), b.TargetFileBytes) }

// RulesOf returns what applies to a table, and the rules by which an optimize within the bounds plans it.
func (b Bounds) RulesOf(set rules.Set, t *tables.Table) (rules.Table, compact.Rules, error) {
	own, err := b.resolve(set, t)
	if err != nil {
		return own, compact.Rules{}, err
	}
	r, err := (&Optimize{Bounds: b}).rulesFor(t, own)
	return own, r, err
}

func (b Bounds) resolve(set rules.Set, t *tables.Table) (rules.Table, error) {
	if b.Unasked {
		set = set.Unasked(!t.Private)
	}
	return set.Resolve(t.Key, t.Properties())
}

// rulesFor joins the run's bounds, what applies to a table, and the options of a rewrite, which win.
func (o *Optimize) rulesFor(t *tables.Table, own rules.Table) (r compact.Rules, err error) {
	r = compact.Rules{
		TargetBytes: o.Bounds.TargetOf(t), DeletedPercent: o.Bounds.DeletedPercent, Frugal: o.Bounds.Unasked,
		MinInputFiles: own.MinInputFiles, QuietSeconds: own.QuietSeconds, Reshapes: o.Options != nil,
	}
	options, columns := *cmp.Or(o.Options, &contract.RewriteOptions{}), own.ClusterColumns()
	if options.ClusterBy != nil {
		columns = options.ClusterBy
	}
	if options.TargetFileBytes != nil {
		r.TargetBytes = int64(*options.TargetFileBytes)
	}
	r.All = options.All
	if r.ClusterBy, err = t.ColumnIDs(columns); err != nil || options.Where == "" {
		return r, err
	}
	condition, err := where.Parse(options.Where)
	if err == nil {
		r.Where, err = condition.Bind(t)
	}
	return r, err
}
