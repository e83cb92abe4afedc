package store

import (
	"math"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/coordination/rules"
)

// exhaustedDue files an exhausted item before every time, so that a search for due items can take it or leave it.
const exhaustedDue = -1

func (tx *Tx) items(query string, args ...any) (items []*rules.Item) {
	var body []byte
	tx.rows(query, args, func() {
		items = append(items, new(rules.Item))
		tx.decode(body, items[len(items)-1])
	}, &body)
	if tx.err != nil {
		return nil
	}
	return items
}

func first[T any](found []*T) *T {
	if len(found) == 0 {
		return nil
	}
	return found[0]
}

// Item returns an item of any tenant, or nil.
func (tx *Tx) Item(id string) *rules.Item {
	return first(tx.items("SELECT body FROM gk_items WHERE graph = $1 AND id = $2", tx.graph.Lifetime, []byte(id)))
}

// ItemsAfter returns up to limit of a tenant's items, in the order of their ids.
func (tx *Tx) ItemsAfter(tenant, id string, limit int64) []*rules.Item {
	// An empty slice may be sent as NULL, and no id sorts between this one and itself with a NUL.
	return tx.items("SELECT body FROM gk_items WHERE graph = $1 AND id >= $2 AND tenant = $3 ORDER BY id LIMIT $4",
		tx.graph.Lifetime, []byte(id+"\x00"), tx.name(tenant), limit)
}

// submission is what is sealed of an item. The first release wrote no actor, and passes over one.
type submission struct {
	contract.SubmitWorkItemRequest
	Actor string `json:"actor,omitzero"`
}

// Submitted returns an item with its request, or nil.
func (tx *Tx) Submitted(id string) *rules.Submitted {
	var stored submission
	item := tx.Item(id)
	if item == nil || !tx.sealed(specsTable, []byte(id), &stored) {
		return nil
	}
	return &rules.Submitted{Item: item, Request: stored.SubmitWorkItemRequest, Actor: stored.Actor}
}

// Offer returns what a claim tells of an item.
func (tx *Tx) Offer(id string) (offer rules.Offer) {
	var body []byte
	tx.row("SELECT offer FROM gk_specs WHERE graph = $1 AND id = $2", []any{tx.graph.Lifetime, []byte(id)}, &body)
	tx.decode(body, &offer)
	return offer
}

// Due returns the tenant's items that must be filed again by now, and the exhausted ones if asked.
func (tx *Tx) Due(tenant string, exhausted bool) []*rules.Item {
	from := int64(0)
	if exhausted {
		from = exhaustedDue
	}
	return tx.items("SELECT body FROM gk_items WHERE tenant = $1 AND due_at >= $2 AND due_at <= $3", tx.name(tenant), from, int64(tx.Now))
}

// Best returns the first in rank of the tenant's items that are filed as claimable, within one queue if it is named.
func (tx *Tx) Best(tenant string, kind *string) *rules.Item {
	const best = " = $1 AND claimable = 1 ORDER BY priority, deadline, created_at, id LIMIT 1"
	if kind != nil {
		return first(tx.items("SELECT body FROM gk_items WHERE queue"+best, tx.queue(tenant, rules.QueueOf(*kind))))
	}
	return first(tx.items("SELECT body FROM gk_items WHERE tenant"+best, tx.name(tenant)))
}

func (tx *Tx) queue(tenant string, queue rules.Queue) []byte {
	return tx.name(tenant, string(queue[:]))
}

// Load counts a tenant's items as they are filed.
func (tx *Tx) Load(tenant string) (load rules.Load) {
	tx.row("SELECT unfinished, in_flight FROM gk_tenants WHERE graph = $1 AND id = $2", []any{tx.graph.Lifetime, tx.name(tenant)}, &load.Unfinished, &load.InFlight)
	return load
}

// ItemCount is the number of items ever added to the graph.
func (tx *Tx) ItemCount() (count uint64) {
	tx.row("SELECT submitted FROM gk_graphs WHERE graph = $1", []any{tx.graph.Lifetime}, &count)
	return count
}

// AddItem stores a new item, which waits for the named parents. The request is sealed whole, since its metadata may hold an intent.
func (tx *Tx) AddItem(item *rules.Item, request contract.SubmitWorkItemRequest, actor string, parents []string) {
	graph, id, deadline := tx.graph.Lifetime, []byte(item.ID), math.Inf(1)
	if item.Deadline != nil {
		deadline = *item.Deadline
	}
	tx.count(1)
	claimable, due := tx.file(item)
	tx.exec("INSERT INTO gk_items VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
		graph, id, tx.name(item.Tenant), tx.queue(item.Tenant, item.Queue), item.Priority, deadline, int64(item.CreatedAt), claimable, due, tx.encode(item))
	tx.exec("INSERT INTO gk_specs VALUES ($1, $2, $3, $4)",
		graph, id, tx.encode(rules.Offer{Kind: request.Kind, PayloadRef: request.InputRef}), tx.seal(specsTable, id, tx.encode(submission{request, actor})))
	for _, parent := range parents {
		tx.exec("INSERT INTO gk_waits VALUES ($1, $2, $3)", graph, []byte(parent), id)
	}
}

// SaveItem files an item that this call has read, and stores it.
func (tx *Tx) SaveItem(item *rules.Item) {
	claimable, due := tx.file(item)
	tx.exec("UPDATE gk_items SET claimable = $1, due_at = $2, body = $3 WHERE graph = $4 AND id = $5", claimable, due, tx.encode(item), tx.graph.Lifetime, []byte(item.ID))
}

// file updates an item's standing and its tenant's counts, and returns its indexed columns.
func (tx *Tx) file(item *rules.Item) (claimable int64, dueAt *int64) {
	was := item.Standing
	if due := item.File(tx.Now); due != nil {
		dueAt = new(int64(min(*due, math.MaxInt64)))
	} else if item.Standing == rules.Exhausted {
		dueAt = new(int64(exhaustedDue))
	}
	unfinished := one(item.Standing != rules.Closed) - one(was != rules.Closed)
	inFlight := one(item.Standing == rules.InFlight) - one(was == rules.InFlight)
	if unfinished != 0 || inFlight != 0 {
		tx.exec(`INSERT INTO gk_tenants AS t VALUES ($1, $2, $3, $4)
			ON CONFLICT (graph, id) DO UPDATE SET unfinished = t.unfinished + $3, in_flight = t.in_flight + $4`,
			tx.graph.Lifetime, tx.name(item.Tenant), unfinished, inFlight)
	}
	return one(item.Standing == rules.Claimable), dueAt
}

func one(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// TakeChildren returns the items that wait for a parent, in the order of their ids, and forgets that they do.
func (tx *Tx) TakeChildren(parent string) []*rules.Item {
	children := tx.items(`SELECT body FROM gk_waits w CROSS JOIN gk_items i
		WHERE w.graph = $1 AND w.id = $2 AND i.graph = w.graph AND i.id = w.child ORDER BY w.child`, tx.graph.Lifetime, []byte(parent))
	if len(children) > 0 {
		tx.exec("DELETE FROM gk_waits WHERE graph = $1 AND id = $2", tx.graph.Lifetime, []byte(parent))
	}
	return children
}
