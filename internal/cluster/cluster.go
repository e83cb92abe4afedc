// Package cluster keeps a root's own state: which graphs it has, its policy,
// and the deployments that change them.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/cache"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	stateKey   = "cluster.json"
	cacheBytes = 256 << 20
)

// Version 2 adds catalogs and rules. A state without them is written as version 1, which the first release can still use.
var stateFormat = storage.Format[State]{Name: "cluster state", Version: 2}

// ErrNoRoot is the cause of opening a location that holds no root.
var ErrNoRoot = errors.New("no cluster.json")

// State is a root's graphs and policy at one moment. Callers never modify it.
type State struct {
	Counter uint64 `json:"counter"`
	// Ledger tells this cluster from any other that had this root.
	Ledger string `json:"ledger"`
	// Standalone marks a root made by init, which has no record and no policy.
	Standalone bool `json:"standalone,omitzero"`
	// Deployment is the id of the last one applied.
	Deployment string `json:"deployment,omitzero"`
	// Graphs maps the name of each graph, and of each attached catalog, to its lifetime.
	Graphs      map[string]string `json:"graphs"`
	Attachments `json:",inline"`
	PolicyText  string `json:"policy,omitzero"`
	// Bindings names, by role, the services that the root is served with.
	Bindings map[string]string `json:"bindings,omitempty"`

	// Policy is PolicyText parsed, and nil for a standalone root.
	Policy  *access.Policy `json:"-"`
	version storage.Version
}

// Attachments are a cluster's catalogs, by name, and its rules.
type Attachments struct {
	Catalogs map[string]contract.CatalogDeclaration `json:"catalogs,omitempty"`
	Rules    []contract.Rule                        `json:"rules,omitempty"`
}

// formatVersion is the lowest that can hold them.
func (a Attachments) formatVersion() int {
	if len(a.Catalogs)+len(a.Rules) > 0 {
		return 2
	}
	return 1
}

// GraphNames is Names without the attached catalogs.
func (s *State) GraphNames() []string {
	return slices.DeleteFunc(s.Names(), func(name string) bool { return s.Catalogs[name].Name != "" })
}

// Names returns the names of the graphs and the attached catalogs, in order.
func (s *State) Names() []string { return slices.Sorted(maps.Keys(s.Graphs)) }

// Cluster is an open root. It is safe for concurrent use.
type Cluster struct {
	Store storage.Store
	// Record is nil for a standalone root.
	Record *record.Keeper

	outside     []storage.Store
	cache       *cache.Cache
	last        atomic.Pointer[State]
	graphs      sync.Map
	connections sync.Map
}

// Open reads the root in store. Its tables may also have files in the stores outside.
func Open(ctx context.Context, store storage.Store, outside ...storage.Store) (*Cluster, error) {
	c := &Cluster{Store: store, outside: outside, cache: cache.New(cacheBytes)}
	state, err := c.State(ctx)
	if err != nil {
		return nil, err
	}
	if !state.Standalone {
		c.Record = record.NewKeeper(store, state.Ledger)
	}
	return c, nil
}

// State reads the current state.
func (c *Cluster) State(ctx context.Context) (*State, error) {
	data, version, err := c.Store.Get(ctx, stateKey)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Because(fault.NotFound("there is no root there; create one with `graphkeep cluster apply` or `graphkeep init`"), ErrNoRoot)
	} else if err != nil {
		return nil, fault.Because(fault.Unavailable("the cluster's state cannot be read"), err)
	}
	if last := c.last.Load(); last != nil && last.version == version {
		return last, nil
	}
	state, err := stateFormat.Decode(data)
	if err == nil && !state.Standalone {
		state.Policy, err = access.ParsePolicy(state.PolicyText)
	}
	if err != nil {
		return nil, fault.Internal(err, "the cluster's state cannot be read")
	}
	state.version = version
	c.last.Store(state)
	return state, nil
}

// edit swaps the state until a swap lands or change returns false, so change
// must recognise its own effect. It gets a copy whose maps it may modify.
func (c *Cluster) edit(ctx context.Context, change func(*State) (bool, error)) error {
	for {
		current, err := c.State(ctx)
		if err != nil {
			return err
		}
		next := *current
		next.Graphs, next.Bindings = map[string]string{}, map[string]string{}
		maps.Copy(next.Graphs, current.Graphs)
		maps.Copy(next.Bindings, current.Bindings)
		if changed, err := change(&next); err != nil || !changed {
			return err
		}
		if err := writeState(ctx, c.Store, &next); !errors.Is(err, storage.ErrRefused) {
			return err
		}
	}
}

func writeState(ctx context.Context, store storage.Store, state *State) error {
	state.Counter++
	data, err := stateFormat.As(state.formatVersion()).Encode(state)
	if err == nil {
		_, err = storage.Replace(ctx, store, stateKey, data, state.version)
	}
	if err != nil {
		return fault.Internal(err, "the cluster's state cannot be written")
	}
	return nil
}

// openOrCreate opens the root in store, first making it without graphs if there is none.
func openOrCreate(ctx context.Context, store storage.Store, standalone bool) (*Cluster, error) {
	c, err := Open(ctx, store)
	if !errors.Is(err, ErrNoRoot) {
		return c, err
	}
	if err := writeState(ctx, store, &State{Ledger: graph.NewID(), Standalone: standalone}); err != nil && !errors.Is(err, storage.ErrRefused) {
		return nil, err
	}
	return Open(ctx, store)
}

// Graph returns the graph that state has under a name.
func (c *Cluster) Graph(state *State, name string) (*graph.Graph, error) {
	site, err := c.Site(state, name)
	if err == nil && site.Attached() {
		return nil, fault.Invalid("%q is an attached catalog, which has no commits, rows or work items here; "+
			"use status, optimize, verify, cleanup or schedule", name)
	}
	return site.Graph, err
}

// Lifetime returns one lifetime of a graph, which may have been deleted.
func (c *Cluster) Lifetime(name, lifetime string) *graph.Graph {
	g, known := c.graphs.Load(lifetime)
	if !known {
		opened := graph.Open(c.Store, c.cache, name, lifetime)
		opened.Outside = c.outside
		g, _ = c.graphs.LoadOrStore(lifetime, opened)
	}
	return g.(*graph.Graph)
}

// OnlyGraph returns the one name in names, for a caller who gave none.
func OnlyGraph(names []string) (string, error) {
	switch len(names) {
	case 0:
		return "", fault.NotFound("there is no graph here that you may use")
	case 1:
		return names[0], nil
	}
	return "", fault.Invalid("there are several graphs; choose one with --graph: %s", strings.Join(names, ", "))
}

// OpenRuns returns the function that tells a cleanup of g which runs have not
// ended. The one with its own nonce needs only its own commit, since history must go on showing that it landed.
func (c *Cluster) OpenRuns(g *graph.Graph, own string) func(context.Context) ([]reclaim.OpenRun, error) {
	return func(ctx context.Context) ([]reclaim.OpenRun, error) {
		if c.Record == nil {
			return nil, nil
		}
		current, err := c.Record.Read(ctx)
		if err != nil {
			return nil, err
		}
		var runs []reclaim.OpenRun
		for _, entry := range current.Open() {
			if entry.SchemaIdentityDomain != g.Lifetime {
				continue
			}
			run := reclaim.OpenRun{Nonce: entry.Nonce, Claim: entry.Claim}
			if entry.Nonce == own {
				run.Claim, run.Input = nil, cmp.Or(entry.Claim, &record.Claim{}).Commit
			} else if current.Holds(entry.Run()) {
				run.Input = entry.InputCommit
				if entry.State == contract.StateAccepted {
					run.Since = entry.AcceptedAt
				}
			}
			runs = append(runs, run)
		}
		return runs, nil
	}
}

// TemporalRole names the root's stamp of its Temporal.
const TemporalRole = "Temporal"

// Bind stamps the root with the service that fills a role, such as its Temporal.
// If it is stamped with another, Bind refuses unless told to replace the stamp.
func (c *Cluster) Bind(ctx context.Context, role, service string, replace bool) error {
	return c.edit(ctx, func(state *State) (bool, error) {
		bound := state.Bindings[role]
		if bound != "" && bound != service && !replace {
			return false, fault.Conflict("this root is served with another %s (%s, and this is %s); "+
				"stop every process that serves it, then run `graphkeep cluster rebind`", role, bound, service)
		}
		state.Bindings[role] = service
		return bound != service, nil
	})
}
