package compact

import (
	"cmp"
	"slices"

	"github.com/graphkeep/graphkeep/internal/dataset/index"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/tables/manifestfile"
)

// Result is what one task, or several, have staged. Its JSON is in run journals.
type Result struct {
	Outputs []Output `json:"outputs"`
	// Folded are the IDs of the delete files that were applied. Remainders hold what the position
	// deletes among them take from the data files that stay.
	Folded     []string        `json:"folded"`
	Remainders []tables.Packed `json:"residue"`
	// Searched holds the data files that stay, and whose matches of the folded equality deletes are in the remainders.
	Searched []Source        `json:"searched,omitempty"`
	Sidecars []index.Sidecar `json:"sidecars"`
	// Files are the keys of all that was written.
	Files []string `json:"files"`
}

// Output is one merge's new data files: the rows of its sources in order, less the dropped ones.
type Output struct {
	// File is nil if no row was left. More holds the files after the first, which the first release does not know of.
	File    *tables.Packed  `json:"file,omitzero"`
	More    []tables.Packed `json:"more,omitempty"`
	Sources []Source        `json:"sources"`
	// Sorted means that the rows are in another order instead. Parts tells which, and is in the order of the files.
	Sorted bool            `json:"sorted,omitzero"`
	Parts  []tables.Sorted `json:"parts,omitempty"`
	// Repartitioned means that the rows have changed partitions.
	Repartitioned bool `json:"repartitioned,omitzero"`
}

func (o Output) files() []tables.Packed {
	if o.File == nil {
		return nil
	}
	return append([]tables.Packed{*o.File}, o.More...)
}

func (o *Output) addFiles(added []tables.Packed) {
	if all := append(o.files(), added...); len(all) > 0 {
		o.File, o.More = &all[0], all[1:]
	}
}

// splitRun is empty unless the output is of parts of a split sort.
func (o Output) splitRun() string {
	if len(o.Parts) == 0 {
		return ""
	}
	return o.Parts[0].Run
}

// placed reports whether each row's new place is known.
func (o Output) placed() bool {
	unplaced := func(part tables.Sorted) bool { return part.Rows > 0 && part.Places == "" }
	return !o.Sorted || len(o.Parts) > 0 && !slices.ContainsFunc(o.Parts, unplaced)
}

// Source is a data file that a merge read.
type Source struct {
	Path string `json:"path"`
	// Dropped holds the positions of the rows left out, and Matched those of them that equality deletes took.
	Dropped packedRows `json:"dropped,omitempty"`
	Matched packedRows `json:"matched,omitempty"`
	// FirstRowID is nil if its rows had no ids. Those from before an upgrade get theirs with the next commit.
	FirstRowID *int64 `json:"first_row_id,omitzero"`
}

// Staged is a table's unpublished work.
type Staged struct {
	UUID string `json:"uuid"`
	// Sequence is that of the snapshot that was read.
	Sequence int64 `json:"sequence"`
	// Version is the table's format version then. The first release, which wrote none, took only the second.
	Version manifestfile.Version `json:"version,omitzero"`
	// QuietSeconds is as in Rules.
	QuietSeconds int64 `json:"quiet_seconds,omitzero"`
	// ClusterBy is as in Rules.
	ClusterBy []int `json:"cluster_by,omitempty"`
	Result
	// Examined says that the first release's data files which stay were found sound.
	Examined bool `json:"examined,omitzero"`
	// MendsManifests says that the table is worth a commit even if no file changes.
	MendsManifests bool `json:"mends_manifests,omitzero"`
}

// Add takes in the result of a task. The parts of a sort, which follow each other, become one output.
func (s *Staged) Add(r Result) {
	for _, output := range r.Outputs {
		last := len(s.Outputs) - 1
		if last < 0 || output.splitRun() == "" || output.splitRun() != s.Outputs[last].splitRun() {
			s.Outputs = append(s.Outputs, output)
			continue
		}
		s.Outputs[last].addFiles(output.files())
		s.Outputs[last].Parts = append(s.Outputs[last].Parts, output.Parts...)
	}
	s.Folded = append(s.Folded, r.Folded...)
	s.Remainders = append(s.Remainders, r.Remainders...)
	s.Searched = append(s.Searched, r.Searched...)
	s.Sidecars = append(s.Sidecars, r.Sidecars...)
	s.Files = append(s.Files, r.Files...)
}

// Empty reports whether publishing the work would change nothing.
func (s *Staged) Empty() bool {
	return len(s.Outputs)+len(s.Folded)+len(s.Sidecars) == 0 && !s.Examined && !s.MendsManifests
}

// Novel reports whether the first release would publish the work wrongly.
func (s *Staged) Novel() bool {
	novel := func(o Output) bool { return len(o.More) > 0 || o.Repartitioned }
	return s.version() != manifestfile.Version2 || len(s.Searched) > 0 || slices.ContainsFunc(s.Outputs, novel)
}

func (s *Staged) version() manifestfile.Version { return cmp.Or(s.Version, manifestfile.Version2) }

// Count is how many data files the work removes and adds.
func (s *Staged) Count() (removed, added uint64) {
	for _, output := range s.Outputs {
		removed, added = removed+uint64(len(output.Sources)), added+uint64(len(output.files()))
	}
	return removed, added
}
