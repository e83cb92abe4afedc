package main

import (
	"context"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
)

func (a *app) cluster() *cobra.Command {
	return group("cluster", "Create, change and mend a cluster", a.clusterApply(), a.clusterRepair(), a.clusterRebind())
}

func (a *app) clusterApply() *cobra.Command {
	command := &cobra.Command{
		Use: "apply", Short: "Make the cluster what a cluster file declares; the first apply creates the root", Args: cobra.NoArgs,
		Example: "  graphkeep cluster apply --target ./data --config cluster.yaml",
	}
	t := a.targetFlag(command)
	file := command.Flags().String("config", "", "the cluster `file`")
	allowDelete := command.Flags().Bool("allow-delete", false, "delete graphs that the file no longer declares, with all their data")
	dryRun := command.Flags().Bool("dry-run", false, "show the plan and change nothing")
	mandatory(command, "config")
	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		request, err := cluster.ReadFile(*file)
		if err != nil {
			return err
		}
		request.AllowDelete, request.DryRun = *allowDelete, *dryRun
		result, err := t.apply(ctx, request)
		if err != nil {
			return err
		}
		return a.print(result, func(p page) {
			for _, change := range result.Changes {
				p.line("%s\t%s\t%s\t%s", change.Kind, change.Graph, change.TypeKey, change.Detail)
			}
			switch {
			case len(result.Changes) == 0:
				p.line("the cluster is as declared")
			case result.DeploymentID == "":
				p.line("nothing was changed")
			default:
				p.line("applied deployment %s", result.DeploymentID)
			}
		})
	})
	return command
}

func (t *target) apply(ctx context.Context, request contract.DeploymentRequest) (contract.DeploymentResult, error) {
	if t.served() {
		return t.client().Apply(ctx, request)
	}
	store, err := t.store(ctx)
	if err != nil {
		return contract.DeploymentResult{}, err
	}
	return cluster.Apply(ctx, store, directActor, request)
}

func (a *app) clusterRepair() *cobra.Command {
	command := &cobra.Command{
		Use: "repair", Short: "Mend the operation record, after a restore or if it cannot be read", Args: cobra.NoArgs,
		Long: "Repair refuses from now on every id that could have been accepted so far, so that none\n" +
			"that the record has lost runs again. Ids may be dated a minute ahead, so new ones are refused for a minute.",
		Example: "  graphkeep cluster repair --target ./data",
	}
	t := a.targetFlag(command)
	command.RunE = a.action(func(ctx context.Context, _ []string) error {
		c, err := t.openCluster(ctx)
		if err != nil {
			return err
		}
		repaired, replaced, err := c.Repair(ctx)
		if err != nil {
			return err
		}
		result := struct {
			Replaced bool      `json:"replaced"`
			Mark     time.Time `json:"mark"`
		}{replaced, ulid.Time(*repaired.MarkMS).UTC()}
		return a.print(result, func(p page) {
			if replaced {
				p.line("replaced the unusable record with an empty one")
			}
			p.line("new ids are accepted if minted after %s", result.Mark.Format(time.RFC3339Nano))
		})
	})
	return command
}
