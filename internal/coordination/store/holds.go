package store

import (
	"fmt"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/coordination/rules"
)

// Hold returns a hold of any tenant, or nil.
func (tx *Tx) Hold(id string) *rules.Hold {
	if hold := new(rules.Hold); id != "" && tx.sealed(holdsTable, []byte(id), hold) {
		return hold
	}
	return nil
}

// Holds returns the first holds that a request for status selects.
func (tx *Tx) Holds(request contract.DevelopmentLaneStatusRequest, limit uint64) (holds []*rules.Hold) {
	query, args := "SELECT id, sealed FROM gk_holds WHERE graph = $1 AND tenant = $2", []any{tx.graph.Lifetime, tx.name(request.TenantRef), int64(limit)}
	filter := func(test string, value *string) {
		if value != nil {
			args = append(args, []byte(*value))
			query += fmt.Sprintf(" AND %s $%d", test, len(args))
		}
	}
	filter("id >", request.Cursor)
	filter("id =", request.HoldID)
	filter("lane =", request.LaneID)
	filter("item =", request.WorkItemID)
	var id, sealed []byte
	tx.rows(query+" ORDER BY id LIMIT $3", args, func() {
		holds = append(holds, new(rules.Hold))
		tx.decode(tx.unseal(holdsTable, id, sealed), holds[len(holds)-1])
	}, &id, &sealed)
	return holds
}

// exclusive is the keys that only one hold may have. They are NULL once it is cleaned.
type exclusive struct{ lane, branch, place any }

func (tx *Tx) exclusive(hold *rules.Hold) exclusive {
	if !hold.Exclusive() {
		return exclusive{}
	}
	i := hold.Intent
	return exclusive{
		tx.name(i.TenantRef, i.LaneID),
		tx.name(i.TenantRef, i.RepositoryID, i.Branch),
		tx.box.Hash("place", tx.graph.Lifetime, i.HostRef, i.WorkspaceRef, i.WorktreeLocator),
	}
}

// Rivals finds what other holds have of all that a reservation wants.
func (tx *Tx) Rivals(request contract.ReserveDevelopmentLaneRequest) (rivals rules.Rivals) {
	keys := tx.exclusive(&rules.Hold{Intent: request.Intent})
	rivals.Exclusive = tx.row("SELECT 1 FROM gk_holds WHERE lane_key = $1 OR branch_key = $2 OR place_key = $3", []any{keys.lane, keys.branch, keys.place}, new(int))
	rivals.Attempt = tx.row("SELECT 1 FROM gk_holds WHERE graph = $1 AND item = $2 AND attempt = $3",
		[]any{tx.graph.Lifetime, []byte(request.WorkItemID), int64(request.Attempt)}, new(int))
	for scope := range rivals.Usage {
		rivals.Usage[scope], _ = tx.usage(tx.counter(rules.Scope(scope), request.Intent))
	}
	return rivals
}

// SaveHold stores a hold if it is new or has a new revision, and moves the counters by the change in its charge.
func (tx *Tx) SaveHold(hold *rules.Hold) {
	if hold == nil {
		return
	}
	stored := tx.Hold(hold.ID)
	if stored != nil && stored.Revision == hold.Revision {
		return
	}
	id, keys := []byte(hold.ID), tx.exclusive(hold)
	tx.exec(`INSERT INTO gk_holds VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
		ON CONFLICT (graph, id) DO UPDATE SET lane_key = $7, branch_key = $8, place_key = $9, sealed = $10`,
		tx.graph.Lifetime, id, tx.name(hold.Intent.TenantRef), []byte(hold.Intent.LaneID), []byte(hold.ItemID), int64(hold.Lease.Attempt),
		keys.lane, keys.branch, keys.place, tx.seal(holdsTable, id, tx.encode(hold)))
	for scope := range len(rules.Scoped{}) {
		tx.charge(tx.counter(rules.Scope(scope), hold.Intent), stored.Charge(), hold.Charge())
	}
}

// rehash gives a hold its keyed hashes under a new key. The counters of privateScope start out empty.
func (tx *Tx) rehash(body []byte) {
	var hold rules.Hold
	tx.decode(body, &hold)
	tx.exec("UPDATE gk_holds SET place_key = $1 WHERE graph = $2 AND id = $3", tx.exclusive(&hold).place, tx.graph.Lifetime, []byte(hold.ID))
	tx.charge(tx.counter(privateScope, hold.Intent), rules.Usage{}, hold.Charge())
}
