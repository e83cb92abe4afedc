package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/coordination"
	"github.com/graphkeep/graphkeep/internal/embedded"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
)

// rebinding is one move of a root.
type rebinding struct {
	// server owns the connections to Temporal.
	server
	cluster *cluster.Cluster

	to    serverOptions
	from  string
	force bool
}

// rebound is the result of a rebinding. An empty stamp is one that the next server makes.
type rebound struct {
	Temporal string `json:"temporal,omitzero"`
	Database string `json:"database,omitzero"`
	// Ended is the id of the operation that held the slot.
	Ended string `json:"ended,omitzero"`
}

func (a *app) clusterRebind() *cobra.Command {
	command := &cobra.Command{
		Use: "rebind", Short: "Move a stopped root to another Temporal or coordination database", Args: cobra.NoArgs,
		Long: "A root is stamped with its Temporal and its coordination database, and refuses any other.\n" +
			"With neither --temporal nor --state-dir, rebind removes both stamps, and the next server makes its own.\n" +
			"It copies nothing: workflow histories, work items and lanes stay where they were.",
		Example: "  graphkeep cluster rebind --target s3://graphs/prod --temporal temporal:7233",
	}
	const anyPort = "127.0.0.1:0"
	t, r := a.targetFlag(command), &rebinding{to: serverOptions{embedded: embedded.Options{Bind: anyPort, UIBind: anyPort}}}
	flags := command.Flags()
	flags.StringVar(&r.to.temporal, "temporal", "", "move to the Temporal at this `address`; "+temporalVariables)
	flags.StringVar(&r.to.embedded.StateDir, "state-dir", "", "move to the embedded databases in this `directory`")
	flags.StringVar(&r.from, "from", "", "ask the old Temporal, at this `address`, whether an unfinished operation still runs")
	flags.BoolVar(&r.force, "force", false, "interrupt an unfinished operation, even if it still runs")
	command.RunE = a.action(func(ctx context.Context, _ []string) (err error) {
		if r.cluster, err = t.openCluster(ctx); err != nil {
			return err
		}
		r.log = a.log
		result, err := r.run(ctx)
		if err = errors.Join(err, r.stop()); err != nil {
			return err
		}
		return a.print(result, func(p page) {
			if result.Ended != "" {
				p.line("operation %s no longer holds the slot", result.Ended)
			}
			for _, stamp := range [][2]string{{temporalRole, result.Temporal}, {coordination.Role, result.Database}} {
				if stamp[1] == "" {
					stamp[1] = "the next server's"
				}
				p.line("%s:\t%s", stamp[0], stamp[1])
			}
		})
	})
	return command
}

func (r *rebinding) run(ctx context.Context) (result rebound, err error) {
	state, err := r.cluster.State(ctx)
	if err != nil {
		return result, err
	}
	stateDir := r.to.embedded.StateDir
	if r.cluster.Record != nil {
		// The new Temporal comes first, so that a wrong address changes nothing.
		if r.to.temporal != "" || stateDir != "" {
			if result.Temporal, err = r.identify(ctx); err != nil {
				return result, err
			}
		}
		if old := state.Bindings[temporalRole]; old != result.Temporal {
			if result.Ended, err = r.freeSlot(ctx, old); err != nil {
				return result, err
			}
		}
	}
	// A move of Temporal alone must not let the next server start on an empty database.
	if r.to.temporal != "" && stateDir == "" {
		result.Database = state.Bindings[coordination.Role]
	} else if err := r.cluster.Bind(ctx, coordination.Role, "", true); err != nil {
		return result, err
	}
	return result, r.cluster.Bind(ctx, temporalRole, result.Temporal, true)
}

func (r *rebinding) identify(ctx context.Context) (string, error) {
	temporal, err := r.dialTemporal(ctx, r.cluster, r.to)
	if err != nil {
		return "", err
	}
	return temporal.Identity(ctx)
}

// freeSlot ends the active operation, which the new Temporal would not know. A
// worker acts only while the record holds its run, so one that is left over stops.
func (r *rebinding) freeSlot(ctx context.Context, stamp string) (id string, err error) {
	current, err := r.cluster.Record.Read(ctx)
	if err != nil || current.Active == nil {
		return "", err
	}
	run := current.Active.Run()
	if !r.force {
		if err := r.confirmEnded(ctx, run, stamp); err != nil {
			return "", err
		}
	}
	_, err = r.cluster.Record.Update(ctx, func(current *record.Record) error { current.Interrupt(run); return nil })
	return run.OperationID, err
}

func (r *rebinding) confirmEnded(ctx context.Context, run record.Run, stamp string) error {
	if r.from == "" {
		return fault.Conflict("operation %s may still run on the old Temporal; let it end, ask that Temporal with --from, or interrupt it with --force", run.OperationID)
	}
	old, err := r.dialTemporal(ctx, r.cluster, serverOptions{temporal: r.from})
	if err != nil {
		return err
	}
	// Any other Temporal would say that the run is gone.
	if identity, err := old.Identity(ctx); err != nil {
		return err
	} else if identity != stamp {
		return fault.Conflict("--from names %s, and the root is stamped with %s", identity, stamp)
	}
	observed, err := old.Observe(ctx, run, math.MaxInt64)
	if err != nil {
		return fmt.Errorf("ask the old Temporal: %w", err)
	}
	if !observed.Ended {
		return fault.Conflict("operation %s still runs on the old Temporal; let it end, or interrupt it with --force", run.OperationID)
	}
	return nil
}
