package compact

import (
	"slices"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// Debt is what a plan would put right.
type Debt struct {
	// Work is as in Plan.Reasons, and empty if there is no debt.
	Work string
	// Size is what that costs.
	Size Size
	// Merged counts the data files that are rewritten, and Outputs about how many they become.
	Merged, Outputs int64
	// DeleteFiles counts those that are folded or applied.
	DeleteFiles int64
	// DeletedRows and DeletedBytes are dropped from the rewritten files.
	DeletedRows, DeletedBytes int64
	// Key is the column of the table's order whose filters gain the most, if the plan sorts.
	Key contract.KeyEffect
	// Manifests is as in tables.Contents.ManifestWork.
	Manifests string
	// Waiting counts the tasks that the quiet period holds back, which are in none of the above.
	Waiting int
}

// ExcessFiles is how many fewer data files there would be.
func (d Debt) ExcessFiles() int64 { return max(d.Merged-d.Outputs, 0) }

// ReadSaved is the share of the table that a filter for one value of Key would no longer read.
func (d Debt) ReadSaved() float64 { return d.Key.ReadBefore - d.Key.ReadAfter }

// Debt sums up the plan.
func (p *Plan) Debt() Debt {
	d := Debt{
		Work: p.Reasons(), Size: p.Size, Merged: p.Size.Files, Outputs: int64(p.Outputs()),
		DeleteFiles: int64(len(p.equality.Dangling(p.kept))), Manifests: p.contents.ManifestWork(), Waiting: p.Waiting,
	}
	for _, task := range p.Tasks {
		for _, file := range task.Files {
			switch task.Kind {
			case Merge:
				d.DeletedRows += p.deleted.Count(file.Path)
				d.DeletedBytes += file.Bytes - p.liveBytes(file)
			case Fold:
				d.DeleteFiles++
			case Index:
			}
		}
	}
	if !slices.ContainsFunc(p.Tasks, func(task Task) bool { return task.Arrange != nil }) {
		return d
	}
	for _, key := range p.Predict().Keys {
		if key.ReadBefore-key.ReadAfter > d.ReadSaved() {
			d.Key = key
		}
	}
	return d
}

// Replaced counts, for each partition, the data and delete files that the plan would replace.
func (p *Plan) Replaced() map[tables.Partition]int {
	replaced := map[*tables.File]bool{}
	for _, task := range p.Tasks {
		for _, file := range task.Files {
			replaced[file] = replaced[file] || task.Kind != Index
		}
	}
	for _, file := range p.equality.Dangling(p.kept) {
		replaced[file] = true
	}
	counts := map[tables.Partition]int{}
	for file, is := range replaced {
		if is {
			counts[file.Partition]++
		}
	}
	return counts
}
