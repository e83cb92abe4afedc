package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"

	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/coordination"
	"github.com/graphkeep/graphkeep/internal/embedded"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
)

// RebindOptions say where a root moves. With neither Temporal nor StateDir, it loses both its stamps.
type RebindOptions struct {
	// Temporal is the address of the new, external Temporal.
	Temporal string
	// StateDir is the directory of the new embedded databases.
	StateDir string
	// From is the address of the old Temporal, which is asked whether an unfinished operation still runs.
	From string
	// Force interrupts an unfinished operation without asking.
	Force bool
	Log   *slog.Logger
}

// Rebound is the result of Rebind. An empty stamp is one that the next server makes.
type Rebound struct {
	Temporal string `json:"temporal,omitzero"`
	Database string `json:"database,omitzero"`
	// Ended is the id of the operation that held a slot, or of several with commas between.
	Ended string `json:"ended,omitzero"`
}

// Rebind stamps a stopped root with another Temporal or coordination database. It copies nothing.
func Rebind(ctx context.Context, c *cluster.Cluster, options RebindOptions) (Rebound, error) {
	r := rebinding{RebindOptions: options, cluster: c, server: newServer(options.Log)}
	result, err := r.run(ctx)
	return result, errors.Join(err, r.server.Stop())
}

// rebinding is one move of a root.
type rebinding struct {
	RebindOptions
	cluster *cluster.Cluster
	// server owns the connections to Temporal.
	server *Server
}

func (r *rebinding) run(ctx context.Context) (result Rebound, err error) {
	state, err := r.cluster.State(ctx)
	if err != nil {
		return result, err
	}
	if r.cluster.Record != nil {
		// The new Temporal comes first, so that a wrong address changes nothing.
		result.Temporal, err = r.newStamp(ctx)
		if err != nil {
			return result, err
		}
		oldStamp := state.Bindings[cluster.TemporalRole]
		if oldStamp != result.Temporal {
			result.Ended, err = r.freeSlots(ctx, oldStamp)
			if err != nil {
				return result, err
			}
		}
	}
	// A move of Temporal alone must not let the next server start on an empty database.
	if r.Temporal != "" && r.StateDir == "" {
		result.Database = state.Bindings[coordination.Role]
	} else if err := r.cluster.Bind(ctx, coordination.Role, "", true); err != nil {
		return result, err
	}
	return result, r.cluster.Bind(ctx, cluster.TemporalRole, result.Temporal, true)
}

// newStamp returns the identity of the new Temporal, or "" if the options name none.
func (r *rebinding) newStamp(ctx context.Context) (string, error) {
	if r.Temporal == "" && r.StateDir == "" {
		return "", nil
	}
	options := embedded.Options{StateDir: r.StateDir, Bind: AnyPort, UIBind: embedded.NoUI}
	temporal, err := r.server.dialTemporal(ctx, r.cluster, r.Temporal, options)
	if err != nil {
		return "", err
	}
	return temporal.Identity(ctx)
}

// freeSlots ends the running operations, which the new Temporal would not know. A
// worker acts only while the record holds its run, so one that is left over stops.
func (r *rebinding) freeSlots(ctx context.Context, oldStamp string) (string, error) {
	read, err := r.cluster.Record.Read(ctx)
	if err != nil {
		return "", err
	}
	var ids []string
	for _, entry := range read.Running() {
		ids = append(ids, entry.OperationID)
		if r.Force {
			continue
		}
		if err := r.confirmEnded(ctx, entry.Run(), oldStamp); err != nil {
			return "", err
		}
	}
	_, err = r.cluster.Record.Update(ctx, func(current *record.Record) error {
		for _, entry := range read.Running() {
			current.Interrupt(entry.Run())
		}
		return nil
	})
	return strings.Join(ids, ","), err
}

func (r *rebinding) confirmEnded(ctx context.Context, run record.Run, oldStamp string) error {
	if r.From == "" {
		return fault.Conflict("operation %s may still run on the old Temporal; "+
			"let it end, ask that Temporal with --from, or interrupt it with --force", run.OperationID)
	}
	old, err := r.server.dialTemporal(ctx, r.cluster, r.From, embedded.Options{})
	if err != nil {
		return err
	}
	identity, err := old.Identity(ctx)
	if err != nil {
		return err
	}
	// Any other Temporal would say that the run is gone.
	if identity != oldStamp {
		return fault.Conflict("--from names %s, and the root is stamped with %s", identity, oldStamp)
	}
	observed, err := old.Observe(ctx, run, math.MaxInt64)
	if err != nil {
		return fmt.Errorf("ask the old Temporal: %w", err)
	}
	if !observed.Ended {
		return fault.Conflict("operation %s still runs on the old Temporal; "+
			"let it end, or interrupt it with --force", run.OperationID)
	}
	return nil
}
