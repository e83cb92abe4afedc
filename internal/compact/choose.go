package compact

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/graphkeep/graphkeep/internal/tables"
)

// Files and sorted runs are merged only with others of like size. A byte is then rewritten a number of times that
// grows with the logarithm of its table's size, and a large file never is for the sake of a tiny one.
const (
	// A file joins a merge if it is at most fileRatio times all smaller ones together, or is tiny.
	fileRatio = 4
	tinyBytes = 1 << 20
	// For sorted runs the ratio is lower, since they never stop growing.
	runRatio     = 1.5
	tinyRunBytes = 32 << 10
	// In a frugal plan nothing is tiny, and a merge at least doubles the file that a byte is in.
	frugalRatio = 1
)

// IsSmall holds for no two files that together pass the target, and for no file that merging has filled. So runs converge.
func IsSmall(bytes, target int64) bool { return bytes < target/2 }

// isTiny holds for a small file that costs next to nothing to rewrite.
func isTiny(bytes, target int64) bool { return IsSmall(bytes, target) && bytes <= tinyBytes }

func (p *Plan) oversized(f *tables.File) bool {
	return f.Bytes > max(p.rules.TargetBytes, tables.MinRolledBytes)*9/5 && f.Rows > 1
}

// needsRewrite holds for a file that is worth rewriting even alone.
func (p *Plan) needsRewrite(f *tables.File) bool {
	deleted, target := p.deleted.Count(f.Path), p.rules.TargetBytes
	// A graph's own tables have no other way to shed the rows that loads replace.
	cheap := isTiny(f.Bytes, target) || p.Table.Private && IsSmall(f.Bytes, target)
	switch {
	case f.Rows == 0, f.Displaced, p.flawed[f.Path], p.rules.All, p.rules.Reshapes && p.oversized(f):
		return true
	case cheap && !p.rules.Frugal:
		return deleted > 0 || p.equality.MayApply(f)
	}
	return deleted > 0 && deleted*100 >= f.Rows*p.rules.DeletedPercent
}

// group is files that are merged together or not at all.
type group struct {
	files []*tables.File
	bytes int64
	// forced says that it is rewritten whatever its size.
	forced bool
}

func (p *Plan) groupOf(forced bool, files ...*tables.File) group {
	g := group{files: files, forced: forced}
	for _, file := range files {
		g.bytes += p.liveBytes(file)
	}
	return g
}

// alike divides groups into those to merge, and those that are too large for the rest.
func (p *Plan) alike(groups []group, ratio float64, tiny int64) (merged, left []group) {
	if p.rules.Frugal {
		ratio, tiny = frugalRatio, 0
	}
	groups = slices.Clone(groups)
	slices.SortStableFunc(groups, func(a, b group) int {
		if a.forced != b.forced {
			return map[bool]int{true: -1, false: 1}[a.forced]
		}
		return cmp.Compare(a.bytes, b.bytes)
	})
	var count int
	var smaller int64
	for i, g := range groups {
		if g.forced || g.bytes <= tiny || float64(g.bytes) <= ratio*float64(smaller) {
			count = i + 1
		}
		smaller += g.bytes
	}
	return groups[:count], groups[count:]
}

func filesOf(groups []group) (files []*tables.File) {
	for _, g := range groups {
		files = append(files, g.files...)
	}
	return files
}

// sortedRuns divides files into the runs that earlier sorts wrote, if they suit, and the rest. A run whose files
// have become far smaller than the target no longer counts as one.
func (p *Plan) sortedRuns(files []*tables.File, suits func(tables.Run) bool) (runs []group, loose []*tables.File) {
	for _, run := range groupBy(files, (*tables.File).Run) {
		g, id := p.groupOf(false, run...), run[0].Run()
		sparse := len(run) > 1 && g.bytes/int64(len(run)) < p.rules.TargetBytes/8
		if id == (tables.Run{}) || !suits(id) || sparse {
			loose = append(loose, run...)
		} else {
			runs = append(runs, g)
		}
	}
	return runs, loose
}

// pack chooses the merges of a partition whose table asks for no order.
func (p *Plan) pack(files []*tables.File) {
	// What a rewrite has clustered stays so.
	runs, _ := p.sortedRuns(files, func(tables.Run) bool { return !p.rules.Reshapes })
	runs = slices.DeleteFunc(runs, func(run group) bool { return len(run.files) == 1 })
	p.keepOrRewrite(filesOf(runs))
	clustered := tables.ByPath(filesOf(runs))

	var candidates []group
	for _, file := range files {
		forced := p.needsRewrite(file)
		switch {
		case clustered[file.Path] != nil:
		case forced, IsSmall(file.Bytes, p.rules.TargetBytes):
			candidates = append(candidates, p.groupOf(forced, file))
		default:
			p.kept = append(p.kept, file)
		}
	}
	merged, left := p.alike(candidates, fileRatio, tinyBytes)
	p.kept = append(p.kept, filesOf(left)...)
	// Rows that were written together stay together.
	chosen := tables.ByPath(filesOf(merged))
	candidates = slices.DeleteFunc(candidates, func(g group) bool { return chosen[g.files[0].Path] == nil })
	for _, bin := range p.bins(candidates, limit{p.rules.TargetBytes, tables.MaxSortedRows}) {
		p.propose(bin, nil)
	}
}

// keepOrRewrite leaves files where they are in their order.
func (p *Plan) keepOrRewrite(files []*tables.File) {
	for _, file := range files {
		p.propose([]group{p.groupOf(p.needsRewrite(file), file)}, nil)
	}
}

// limit is the most live bytes, and the most rows, of one merge.
type limit struct{ bytes, rows int64 }

// sortLimit is that of a sort that can be split into so many parts.
func (p *Plan) sortLimit(parts int64) limit {
	rows := max(parts/tables.PartSpread, 1) * tables.MaxSortedRows
	return limit{max(partBytes, parts*maxPartFiles*p.rules.TargetBytes), rows}
}

// bins divides groups, in order, among merges.
func (p *Plan) bins(groups []group, most limit) (bins [][]group) {
	var size Size
	var bytes int64
	for _, g := range groups {
		own := p.sizeOf(g.files...)
		if len(bins) == 0 || !p.holds(size.plus(own), bytes+g.bytes, most) {
			bins, size, bytes = append(bins, nil), Size{}, 0
		}
		bins[len(bins)-1] = append(bins[len(bins)-1], g)
		size, bytes = size.plus(own), bytes+g.bytes
	}
	return bins
}

func (p *Plan) holds(size Size, bytes int64, most limit) bool {
	return bytes <= most.bytes && size.Rows <= most.rows && p.fits(size)
}

// arrange chooses the sorts of a partition whose table has an order.
func (p *Plan) arrange(files []*tables.File) {
	signature := p.order.Signature()
	apart, files := p.standingApart(files)
	runs, loose := p.sortedRuns(files, func(run tables.Run) bool { return run.Signature == signature && !p.rules.All })
	if len(apart) > 0 {
		runs = append(runs, p.groupOf(false, apart...))
	}
	var candidates []group
	for _, run := range runs {
		// Two runs that are each more than half a sort can never become one.
		if size := p.sizeOf(run.files...); p.holds(size.plus(size), 2*run.bytes, p.sortLimit(maxParts)) {
			candidates = append(candidates, run)
		} else {
			p.keepOrRewrite(run.files)
		}
	}
	for _, file := range p.inKeyOrder(loose) {
		candidates = append(candidates, p.groupOf(p.rules.Reshapes || p.needsRewrite(file) || p.oversized(file), file))
	}
	merged, left := candidates, []group(nil)
	if !p.rules.Reshapes {
		merged, left = p.alike(candidates, runRatio, tinyRunBytes)
	}
	p.keepOrRewrite(filesOf(left))
	chosen := tables.ByPath(filesOf(merged))
	candidates = slices.DeleteFunc(candidates, func(g group) bool { return chosen[g.files[0].Path] == nil })
	for _, stretch := range p.stretches(candidates) {
		for _, bin := range p.bins(stretch, p.sortLimit(maxParts)) {
			p.propose(bin, &tables.Arrangement{ClusterBy: p.order.ClusterBy})
		}
	}
}

// stretches keeps the full files that overlap none of the others, and divides the rest at them. A sort of files
// from both sides of one would overlap it.
func (p *Plan) stretches(groups []group) [][]group {
	forced := tables.ByPath(filesOf(slices.DeleteFunc(slices.Clone(groups), func(g group) bool { return !g.forced })))
	files := p.inKeyOrder(filesOf(groups))
	apart, places, last := p.apartAmong(files), map[*tables.File]int{}, 0
	for _, file := range files {
		places[file] = last
		if apart[file] && forced[file.Path] == nil && !IsSmall(file.Bytes, p.rules.TargetBytes) {
			p.keepOrRewrite([]*tables.File{file})
			places[file], last = -1, last+1
		}
	}
	stretches := make([][]group, last+1)
	for _, g := range groups {
		for _, part := range groupBy(g.files, func(f *tables.File) int { return places[f] }) {
			if place := places[part[0]]; place >= 0 {
				stretches[place] = append(stretches[place], p.groupOf(g.forced, part...))
			}
		}
	}
	return stretches
}

// standingApart takes out the full files that overlap no other full one, whoever wrote them. They are as good as one run.
func (p *Plan) standingApart(files []*tables.File) (apart, rest []*tables.File) {
	full := slices.DeleteFunc(slices.Clone(files), func(f *tables.File) bool { return IsSmall(f.Bytes, p.rules.TargetBytes) })
	isApart := p.apartAmong(full)
	// A run that overlaps nothing brings its small files along.
	whole := map[tables.Run]bool{}
	for _, file := range full {
		before, seen := whole[file.Run()]
		whole[file.Run()] = isApart[file] && (before || !seen)
	}
	for _, file := range files {
		inRun := file.Run().Signature == p.order.Signature()
		if !p.rules.All && (inRun && whole[file.Run()] || !inRun && isApart[file] && !p.oversized(file)) {
			apart = append(apart, file)
		} else {
			rest = append(rest, file)
		}
	}
	return apart, rest
}

// leading returns the ranges of the one column by which the order divides files, and nothing if there is none.
func (p *Plan) leading(files []*tables.File) map[*tables.File]tables.Range {
	ranges := map[*tables.File]tables.Range{}
	if keys := p.order.Keys(); len(keys) == 1 {
		for _, file := range files {
			ranges[file] = p.Table.RangeOf(file, keys[0])
		}
	}
	return ranges
}

func (p *Plan) inKeyOrder(files []*tables.File) []*tables.File {
	ranges := p.leading(files)
	return slices.SortedStableFunc(slices.Values(files), func(a, b *tables.File) int {
		return cmp.Or(bytes.Compare(ranges[a].Lower, ranges[b].Lower), bytes.Compare(ranges[a].Upper, ranges[b].Upper))
	})
}

// apartAmong holds for each of some files whose range at most touches the others'. Files that share a
// single value overlap, since the order's later columns would divide them.
func (p *Plan) apartAmong(files []*tables.File) map[*tables.File]bool {
	ranges, apart := p.leading(files), map[*tables.File]bool{}
	if slices.ContainsFunc(files, func(f *tables.File) bool { return !ranges[f].Known() }) {
		return nil
	}
	var furthest *tables.File
	for _, file := range p.inKeyOrder(files) {
		own, before := ranges[file], ranges[furthest]
		sameValue := bytes.Equal(own.Upper, before.Lower)
		apart[file] = furthest == nil || bytes.Compare(own.Lower, before.Upper) >= 0 && !sameValue
		if !apart[file] {
			apart[furthest] = false
		}
		if furthest == nil || bytes.Compare(own.Upper, before.Upper) > 0 || bytes.Equal(own.Lower, before.Upper) {
			furthest = file
		}
	}
	return apart
}

// repartition moves files of earlier specs to the current one.
func (p *Plan) repartition(files []*tables.File) {
	var groups []group
	for _, file := range slices.Concat(byPartition(files)...) {
		if p.busy[file.Partition] {
			p.propose([]group{p.groupOf(true, file)}, nil)
		} else {
			groups = append(groups, p.groupOf(true, file))
		}
	}
	for _, bin := range p.bins(groups, p.sortLimit(1)) {
		p.propose(bin, &tables.Arrangement{ClusterBy: p.order.ClusterBy, Repartition: true})
	}
}

// propose makes a task of some groups if that is worth while, and otherwise keeps their files.
func (p *Plan) propose(groups []group, how *tables.Arrangement) {
	files := filesOf(groups)
	size := p.sizeOf(files...)
	// A ceiling may have no room for MinInputFiles.
	nearCeiling := !p.fits(size.plus(size))
	enough := int64(len(files)) >= p.rules.MinInputFiles || !IsSmall(size.Bytes, p.rules.TargetBytes) || nearCeiling
	switch {
	case len(groups) > 1 && enough, slices.ContainsFunc(groups, func(g group) bool { return g.forced }):
		p.proposed = append(p.proposed, Task{Kind: Merge, Files: files, Arrange: how})
	case len(files) == 1 && !p.needsRewrite(files[0]):
		p.kept = append(p.kept, files...)
	default:
		p.keepOrRewrite(files)
	}
}
