package cluster

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// cancelWait is how long a deployment lets a cancelled run stop before it
// deletes the run's graph. Going on sooner is safe, but may leave stray files.
const cancelWait = 10 * time.Second

var errStandalone = fault.Conflict("this is a standalone root, which takes no deployments; create a cluster in another directory")

func deploymentKey(id string) string { return "deployments/" + id + ".json" }

// Apply is Cluster.Apply for a root that may not exist yet.
func Apply(ctx context.Context, store storage.Store, actor string, request contract.DeploymentRequest) (contract.DeploymentResult, error) {
	c, err := Open(ctx, store)
	if errors.Is(err, ErrNoRoot) {
		// Nothing is created for a request that would be refused.
		d, planErr := (&Cluster{}).plan(ctx, &State{}, request)
		if planErr != nil {
			return contract.DeploymentResult{}, planErr
		}
		if request.DryRun {
			return contract.DeploymentResult{Changes: d.changes}, nil
		}
		c, err = openOrCreate(ctx, store, false)
	}
	if err != nil {
		return contract.DeploymentResult{}, err
	}
	return c.Apply(ctx, actor, request)
}

// Apply makes the cluster what request declares, after finishing any deployment
// that a crash left outstanding.
func (c *Cluster) Apply(ctx context.Context, actor string, request contract.DeploymentRequest) (result contract.DeploymentResult, err error) {
	if c.Record == nil {
		return result, errStandalone
	}
	if !request.DryRun {
		if err := c.FinishDeployment(ctx); err != nil {
			return result, err
		}
	}
	state, err := c.State(ctx)
	if err != nil {
		return result, err
	}
	d, err := c.plan(ctx, state, request)
	if err != nil {
		return result, err
	}
	if result.Changes = d.changes; request.DryRun || len(d.changes) == 0 {
		return result, nil
	}
	d.Actor, result.DeploymentID = actor, d.ID
	if err := c.begin(ctx, d); err != nil {
		return result, err
	}
	err = c.finish(ctx, d)
	if err != nil && !errors.Is(err, errAbandoned) {
		err = fault.Because(fault.Unknown("deployment %s is outstanding, and the next apply finishes it. It stopped because: %s", d.ID, fault.Public(err).Message), err)
	}
	return result, err
}

// begin stores the plan, then records it as outstanding. That one swap orders
// the deployment against every submission.
func (c *Cluster) begin(ctx context.Context, d *deployment) error {
	data, err := deploymentFormat.As(d.formatVersion()).Encode(d)
	if err == nil {
		err = storage.Write(ctx, c.Store, deploymentKey(d.ID), data)
	}
	if err == nil {
		err = c.Store.Sync(ctx, []string{deploymentKey(d.ID)})
	}
	if err != nil {
		return fault.Because(fault.Unavailable("the deployment cannot be written"), err)
	}
	_, err = c.Record.Update(ctx, func(r *record.Record) error { return r.BeginDeployment(d.ID, d.Actor, d.affected(), time.Now()) })
	return err
}

// FinishDeployment carries out the outstanding deployment, if there is one.
func (c *Cluster) FinishDeployment(ctx context.Context) error {
	state, err := c.State(ctx)
	if err == nil && state.Deployment == "" {
		// No operation can have run before the first deployment, so no record can have been lost.
		err = c.Record.Create(ctx)
	}
	if err != nil {
		return err
	}
	current, err := c.Record.Read(ctx)
	if err != nil || current.Deployment == nil {
		return err
	}
	data, err := c.Store.Read(ctx, deploymentKey(current.Deployment.ID))
	if errors.Is(err, fs.ErrNotExist) {
		// Another process has just finished it, or a restore lost its plan. Each step
		// leaves a sound cluster, and the next apply plans what is left.
		return c.end(ctx, current.Deployment.ID, nil)
	} else if err != nil {
		return fault.Internal(err, "the outstanding deployment cannot be read")
	}
	d, err := deploymentFormat.Decode(data)
	if err != nil {
		return fault.Internal(err, "the outstanding deployment cannot be read")
	}
	if err := c.finish(ctx, d); !errors.Is(err, errAbandoned) {
		return err
	}
	return nil
}

var (
	errOvertaken = fault.Invalid("another deployment overtook it")
	// errAbandoned is the cause of a deployment's end when its plan no longer fits the cluster.
	errAbandoned = errors.New("the deployment is no longer outstanding")
)

// abandon ends a deployment that no repetition could finish, and that would
// otherwise refuse every operation and every other deployment for good.
func (c *Cluster) abandon(ctx context.Context, d *deployment, cause error) error {
	refusal := fault.New(contract.CodeConflict, "deployment %s no longer fits the cluster, and may be applied in part; apply again. It stopped at: %s",
		d.ID, fault.Public(cause).Message)
	refusal.Disposition.Effects = contract.EffectsUnknown
	return cmp.Or(c.end(ctx, d.ID, nil), fault.Because(refusal, errAbandoned))
}

// pending reports whether the state still lacks the deployment, and fails if it has moved on to another.
func (d *deployment) pending(state *State) (bool, error) {
	if state.Deployment != d.After && state.Deployment != d.ID {
		return false, errOvertaken
	}
	return state.Deployment == d.After, nil
}

func (c *Cluster) pending(ctx context.Context, d *deployment) (bool, error) {
	state, err := c.State(ctx)
	if err != nil {
		return false, err
	}
	return d.pending(state)
}

// finish is a deployment's steps. Each can be repeated, also by two processes at once.
func (c *Cluster) finish(ctx context.Context, d *deployment) error {
	pending, err := c.pending(ctx, d)
	if pending {
		err = c.install(ctx, d)
	}
	if fault.Is(err, contract.CodeBadRequest) {
		return c.abandon(ctx, d, err)
	} else if err != nil {
		return err
	}
	for _, deleted := range d.Delete {
		if err := c.awaitRun(ctx, deleted.Lifetime); err != nil {
			return err
		}
		if err := c.Lifetime(deleted.Name, deleted.Lifetime).Destroy(ctx); err != nil {
			return fault.Internal(err, "the files of graph %q cannot be deleted", deleted.Name)
		}
	}
	return c.end(ctx, d.ID, d.Delete)
}

// install prepares the graphs, then makes the new state current in one swap.
func (c *Cluster) install(ctx context.Context, d *deployment) error {
	about := graph.About{Actor: d.Actor, Kind: "schema"}
	for _, created := range d.Create {
		if err := createGraph(ctx, c.Lifetime(created.Name, created.Lifetime), about, created.Schema); err != nil {
			return err
		}
	}
	for _, altered := range d.Alter {
		if err := alterGraph(ctx, c.Lifetime(altered.Name, altered.Lifetime), about, altered.Schema, func() (bool, error) { return c.pending(ctx, d) }); err != nil {
			return err
		}
	}
	return c.edit(ctx, func(state *State) (bool, error) {
		if pending, err := d.pending(state); !pending {
			return false, err
		}
		state.Deployment, state.PolicyText, state.Attachments = d.ID, d.Policy, d.Attachments
		for _, created := range slices.Concat(d.Create, d.Attach) {
			state.Graphs[created.Name] = created.Lifetime
		}
		for _, deleted := range d.Delete {
			delete(state.Graphs, deleted.Name)
		}
		return true, nil
	})
}

func (c *Cluster) awaitRun(ctx context.Context, lifetime string) error {
	for deadline := time.Now().Add(cancelWait); time.Now().Before(deadline); {
		current, err := c.Record.Read(ctx)
		onGraph := func(entry *record.Entry) bool { return entry.SchemaIdentityDomain == lifetime }
		if err != nil || !slices.ContainsFunc(current.Running(), onGraph) {
			return err
		}
		if err := storage.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) end(ctx context.Context, id string, deleted []graphChange) error {
	_, err := c.Record.Update(ctx, func(r *record.Record) error {
		for _, g := range deleted {
			r.ForgetGraph(g.Lifetime)
		}
		r.EndDeployment(id)
		return nil
	})
	if err != nil {
		return err
	}
	_ = c.Store.Delete(ctx, []string{deploymentKey(id)}) // nothing reads a plan that stays
	return nil
}

// Init creates a graph in a standalone root, and the root if there is none.
func Init(ctx context.Context, store storage.Store, actor string, declared contract.GraphDeclaration) error {
	created, err := parseGraph(declared)
	if err != nil {
		return err
	}
	c, err := openOrCreate(ctx, store, true)
	if err != nil {
		return err
	}
	if c.Record != nil {
		return fault.Conflict("this root is a cluster; add a graph to it with `graphkeep cluster apply`")
	}
	vacant := func(state *State) error {
		if lifetime, exists := state.Graphs[created.Name]; exists && lifetime != created.Lifetime {
			return fault.Conflict("graph %q exists already; nothing was changed", created.Name)
		}
		return nil
	}
	if err := vacant(c.last.Load()); err != nil {
		return err
	}
	if err := createGraph(ctx, c.Lifetime(created.Name, created.Lifetime), graph.About{Actor: actor, Kind: "schema"}, created.Schema); err != nil {
		return err
	}
	return c.edit(ctx, func(state *State) (bool, error) {
		_, exists := state.Graphs[created.Name]
		err := vacant(state)
		state.Graphs[created.Name] = created.Lifetime
		return !exists, err
	})
}
