package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/maintenance"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// subject is a root with one shape, and the figures of its passes. It stays as the last one left it.
type subject struct {
	root, pristine string
	busyMS, idleMS []float64
	peakMiB        []int64
	lookups        []time.Duration
}

func (b *bench) newSubject(ctx context.Context, s shape, indexed bool) (*subject, error) {
	dir, err := os.MkdirTemp(b.dir, s.name)
	if err != nil {
		return nil, err
	}
	built := &subject{root: filepath.Join(dir, "root"), pristine: filepath.Join(dir, "pristine")}
	if _, err := s.build(ctx, built.root, indexed, false); err != nil {
		return nil, err
	}
	return built, linkTree(built.root, built.pristine)
}

func (s *subject) takeTurn(ctx context.Context, b *bench) error {
	p, err := b.pass(ctx, s.pristine, s.root)
	s.busyMS, s.idleMS = append(s.busyMS, milliseconds(p.busy.elapsed)), append(s.idleMS, milliseconds(p.idle.elapsed))
	s.peakMiB, s.lookups = append(s.peakMiB, p.peakMiB), append(s.lookups, p.busy.lookups...)
	return err
}

// rival is another format's compaction of the same shape.
type rival struct {
	name, version  string
	args           []string
	busyMS, idleMS []float64
}

func (b *bench) newRival(name string, s shape) *rival {
	r := &rival{name: name, args: []string{name, filepath.Join(b.dir, name+"-"+s.name)}}
	for _, g := range s.groups {
		r.args = append(r.args, g.String())
	}
	return r
}

func (r *rival) takeTurn(ctx context.Context, b *bench) error {
	turn, err := peer[struct {
		Version string  `json:"version"`
		BusyMS  float64 `json:"busy_ms"`
		IdleMS  float64 `json:"idle_ms"`
	}](ctx, b, r.args...)
	r.version, r.busyMS, r.idleMS = turn.Version, append(r.busyMS, turn.BusyMS), append(r.idleMS, turn.IdleMS)
	return err
}

// inTurns gives each entrant so many turns, one after another.
func (b *bench) inTurns(ctx context.Context, runs int, entrants ...func(context.Context, *bench) error) error {
	for range runs {
		for _, takeTurn := range entrants {
			if err := takeTurn(ctx, b); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) besidePeers(ctx context.Context) error {
	for _, s := range b.shapes {
		plain, err := b.newSubject(ctx, s, false)
		if err != nil {
			return err
		}
		indexed, err := b.newSubject(ctx, s, true)
		if err != nil {
			return err
		}
		lance, delta := b.newRival("lance", s), b.newRival("delta", s)
		if err := b.inTurns(ctx, b.runs, plain.takeTurn, indexed.takeTurn, lance.takeTurn, delta.takeTurn); err != nil {
			return err
		}
		busy, idle := median(plain.busyMS), median(plain.idleMS)
		fmt.Printf("%s: %.0f ms, and %.0f ms with nothing to do\n", s.name, busy, idle)
		fmt.Printf("%s, indexed: %.0f ms (ratio %.2f), and %.0f ms\n",
			s.name, median(indexed.busyMS), median(indexed.busyMS)/busy, median(indexed.idleMS))
		for _, r := range []*rival{lance, delta} {
			fmt.Printf("%s, %s %s: %.0f ms (ratio %.2f), and %.0f ms (ratio %.2f)\n", s.name, r.name, r.version,
				median(r.busyMS), busy/median(r.busyMS), median(r.idleMS), idle/median(r.idleMS))
		}
		slices.Sort(plain.lookups)
		fmt.Printf("%s, lookups during the run: median %.1f ms, 99th percentile %.1f ms\n",
			s.name, milliseconds(median(plain.lookups)), milliseconds(plain.lookups[len(plain.lookups)*99/100]))
		if err := b.compareFiles(ctx, s, plain.root); err != nil {
			return err
		}
	}
	return nil
}

// compareFiles sets the first table, as the last run left it, beside the same rows loaded in one commit.
func (b *bench) compareFiles(ctx context.Context, s shape, optimized string) error {
	atOnce := filepath.Join(b.dir, s.name+"-at-once")
	if _, err := s.build(ctx, atOnce, false, true); err != nil {
		return err
	}
	var tables []contract.TableStatus
	for _, root := range []string{optimized, atOnce} {
		g, err := openGraph(ctx, root, measured)
		if err != nil {
			return err
		}
		status, err := maintenance.Status(ctx, native.Warehouse(g), maintenance.Bounds{}, true)
		if err != nil {
			return err
		}
		tables = append(tables, status.Tables[0])
	}
	scans, err := peer[[2]float64](ctx, b, "scan", tables[0].MetadataLocation, tables[1].MetadataLocation)
	if err != nil {
		return err
	}
	fmt.Printf("%s, against the rows written at once: PyIceberg scans in %.1f ms (ratio %.2f), %d bytes (ratio %.2f)\n",
		s.name, scans[0], scans[0]/scans[1], tables[0].Bytes, float64(tables[0].Bytes)/float64(tables[1].Bytes))
	return nil
}

func (b *bench) scale(ctx context.Context) error {
	for _, s := range b.shapes {
		once, err := b.newSubject(ctx, s, false)
		if err != nil {
			return err
		}
		tenfold, err := b.newSubject(ctx, s.tenfold(), false)
		if err != nil {
			return err
		}
		if err := b.inTurns(ctx, min(b.runs, 3), once.takeTurn, tenfold.takeTurn); err != nil {
			return err
		}
		small, large := median(once.busyMS), median(tenfold.busyMS)
		fmt.Printf("%s, tenfold: %.0f ms (%.1f times %.0f ms), peak memory %d MiB (against %d MiB)\n",
			s.name, large, large/small, small, median(tenfold.peakMiB), median(once.peakMiB))
	}
	return nil
}
