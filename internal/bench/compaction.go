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

// figures are the medians of a shape's passes.
type figures struct {
	busyMS, idleMS float64
	peakMiB        int64
	lookups        []time.Duration
}

// measure builds a shape once and optimizes it runs times, calling between after
// each. The root stays as the last run left it.
func (b *bench) measure(ctx context.Context, s shape, indexed bool, runs int, between func() error) (f figures, err error) {
	root, pristine := filepath.Join(b.dir, "root"), filepath.Join(b.dir, "pristine")
	if err := os.RemoveAll(root); err != nil {
		return f, err
	}
	if _, err := s.build(ctx, root, indexed, false); err != nil {
		return f, err
	}
	if err := linkTree(root, pristine); err != nil {
		return f, err
	}
	var busy, idle []float64
	var peaks []int64
	for range runs {
		p, err := b.pass(ctx, pristine, root)
		if err == nil && between != nil {
			err = between()
		}
		if err != nil {
			return f, err
		}
		busy, idle, peaks = append(busy, milliseconds(p.busy.elapsed)), append(idle, milliseconds(p.idle.elapsed)), append(peaks, p.peakMiB)
		f.lookups = append(f.lookups, p.busy.lookups...)
	}
	slices.Sort(f.lookups)
	return figures{median(busy), median(idle), median(peaks), f.lookups}, nil
}

func (b *bench) besideLance(ctx context.Context) error {
	for _, s := range b.shapes {
		args := []string{"lance"}
		for _, g := range s.groups {
			args = append(args, g.String())
		}
		var busy, idle []float64
		var version string
		ours, err := b.measure(ctx, s, false, b.runs, func() error {
			lance, err := peer[struct {
				Version string  `json:"version"`
				BusyMS  float64 `json:"busy_ms"`
				IdleMS  float64 `json:"idle_ms"`
			}](ctx, args...)
			busy, idle, version = append(busy, lance.BusyMS), append(idle, lance.IdleMS), lance.Version
			return err
		})
		if err != nil {
			return err
		}
		fmt.Printf("%s: %.0f ms, Lance %s %.0f ms, ratio %.2f\n", s.name, ours.busyMS, version, median(busy), ours.busyMS/median(busy))
		fmt.Printf("%s, nothing to do: %.0f ms, Lance %.0f ms, ratio %.2f\n", s.name, ours.idleMS, median(idle), ours.idleMS/median(idle))
		fmt.Printf("%s, lookups during the run: median %.1f ms, 99th percentile %.1f ms\n",
			s.name, milliseconds(median(ours.lookups)), milliseconds(ours.lookups[len(ours.lookups)*99/100]))
		if err := b.compareFiles(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// compareFiles sets the first table, as the last run left it, beside the same rows loaded in one commit.
func (b *bench) compareFiles(ctx context.Context, s shape) error {
	atOnce := filepath.Join(b.dir, s.name+"-at-once")
	if _, err := s.build(ctx, atOnce, false, true); err != nil {
		return err
	}
	var tables []contract.TableStatus
	for _, root := range []string{filepath.Join(b.dir, "root"), atOnce} {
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
	scans, err := peer[[2]float64](ctx, "scan", tables[0].MetadataLocation, tables[1].MetadataLocation)
	if err != nil {
		return err
	}
	fmt.Printf("%s, against the rows written at once: PyIceberg scans in %.1f ms (ratio %.2f), %d bytes (ratio %.2f)\n",
		s.name, scans[0], scans[0]/scans[1], tables[0].Bytes, float64(tables[0].Bytes)/float64(tables[1].Bytes))
	return nil
}

func (b *bench) indexed(ctx context.Context) error {
	for _, s := range b.shapes {
		f, err := b.measure(ctx, s, true, b.runs, nil)
		if err != nil {
			return err
		}
		fmt.Printf("%s, indexed: %.0f ms\n", s.name, f.busyMS)
	}
	return nil
}

func (b *bench) scale(ctx context.Context) error {
	for _, s := range b.shapes {
		once, err := b.measure(ctx, s, false, min(b.runs, 3), nil)
		if err != nil {
			return err
		}
		tenfold, err := b.measure(ctx, s.tenfold(), false, min(b.runs, 3), nil)
		if err != nil {
			return err
		}
		fmt.Printf("%s, tenfold: %.0f ms (%.1f times %.0f ms), peak memory %d MiB (against %d MiB)\n",
			s.name, tenfold.busyMS, tenfold.busyMS/once.busyMS, once.busyMS, tenfold.peakMiB, once.peakMiB)
	}
	return nil
}
