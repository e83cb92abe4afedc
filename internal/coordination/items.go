package coordination

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/coordination/rules"
	"github.com/graphkeep/graphkeep/internal/fault"
)

func (c call) submit(request contract.SubmitWorkItemRequest) (result contract.SubmitWorkItemResult, _ error) {
	if request.Context.Graph != c.graph {
		return result, fault.Invalid("context.graph is %.80q, and this is graph %q", request.Context.Graph, c.graph)
	}
	result, used, err := once(c, itemKeys, request.IdempotencyKey, request, func() (contract.SubmitWorkItemResult, error) {
		id := rules.ItemID(c.graph, request)
		admission := rules.Admission{ID: id, Taken: c.Item(id) != nil, Parents: map[string]*rules.Item{}, Load: c.Load(c.tenant), Submitted: c.ItemCount()}
		for _, parent := range request.DependsOn {
			if _, read := admission.Parents[parent]; !read {
				admission.Parents[parent] = c.Item(parent)
			}
		}
		item, result, err := rules.Submit(request, admission, c.Now)
		if err == nil {
			c.AddItem(item, request, c.actor, result.ChangedWorkItemIDs[1:])
		}
		return result, err
	})
	if used == misused {
		return result, rules.ErrKeyReused
	}
	result.Created, result.Replayed = used == firstUse, used == repeated
	return result, err
}

func (c call) get(request contract.GetWorkItemRequest) (contract.WorkItem, error) {
	item := c.Submitted(request.WorkItemID)
	if item == nil || item.Tenant != c.tenant {
		return contract.WorkItem{}, fault.NotFound("the tenant has no work item %.80q", request.WorkItemID)
	}
	return item.Public(), nil
}

// A page of items ends after searchedItems of them, or at pageBytes of text, so that no other call waits long for it.
const (
	searchedItems = 5000
	searchStep    = 250
	pageBytes     = 4 << 20
)

func (c call) list(request contract.ListWorkItemsRequest) (page contract.WorkItemPage, _ error) {
	after, size := *cmp.Or(request.Cursor, new("")), 0
	queue := rules.QueueOf(*cmp.Or(request.Kind, new("")))
	for range searchedItems / searchStep {
		items := c.ItemsAfter(c.tenant, after, searchStep)
		for _, item := range items {
			if (request.State == nil || *request.State == item.State) && (request.Kind == nil || queue == item.Queue) {
				if uint64(len(page.Items)) == request.Limit || size >= pageBytes {
					page.NextCursor = &after
					return page, nil
				}
				shown, err := c.get(contract.GetWorkItemRequest{WorkItemID: item.ID})
				if err != nil {
					return page, err
				}
				encoded, err := json.Marshal(shown)
				if err != nil {
					return page, err
				}
				page.Items, size = append(page.Items, shown), size+len(encoded)
			}
			after = item.ID
		}
		if len(items) < searchStep {
			return page, nil
		}
	}
	page.NextCursor = &after
	return page, nil
}

func (c call) claim(request contract.ClaimWorkItemRequest) (contract.ClaimWorkItemResult, error) {
	dead := c.catchUp(request.WorkItemID)
	var offer rules.Offer
	best := c.best(request)
	if best != nil {
		offer = c.Offer(best.ID)
	}
	hold := c.holdOf(best)
	result := rules.Claim(request, best, offer, hold, c.Load(c.tenant), c.Now)
	if result.Claimed {
		c.save(best, hold)
	}
	result.ChangedWorkItemIDs = append(dead, result.ChangedWorkItemIDs...)
	return result, nil
}

// catchUp files the tenant's items whose lease or wait has ended, and returns the ids of those
// that it made dead letters. A claim of one item makes a dead letter of that item only.
func (c call) catchUp(only *string) (dead []string) {
	bury := func(item *rules.Item) {
		hold := c.holdOf(item)
		rules.DeadLetter(item, hold, c.Now)
		c.save(item, hold)
		dead = append(dead, item.ID)
	}
	for _, item := range c.Due(c.tenant, only == nil) {
		if only == nil && item.StandingAt(c.Now) == rules.Exhausted {
			bury(item)
		} else {
			c.SaveItem(item)
		}
	}
	if only != nil {
		if item := c.Item(*only); item != nil && item.Tenant == c.tenant && item.Standing == rules.Exhausted {
			bury(item)
		}
	}
	slices.Sort(dead)
	return dead
}

// best returns the item that a claim would win, or nil.
func (c call) best(request contract.ClaimWorkItemRequest) *rules.Item {
	for {
		var item *rules.Item
		if request.WorkItemID != nil {
			item = c.Item(*request.WorkItemID)
		} else {
			item = c.Best(c.tenant, request.QueueRef)
		}
		if item == nil || item.Standing != rules.Claimable || !rules.Selects(request, item) {
			return nil
		}
		if item.StandingAt(c.Now) == rules.Claimable {
			return item
		}
		// Its deadline has passed. Filing it takes it out of the running for good.
		c.SaveItem(item)
	}
}

func (c call) holdOf(item *rules.Item) *rules.Hold {
	if item == nil {
		return nil
	}
	return c.Hold(item.HoldID)
}

func (c call) save(item *rules.Item, hold *rules.Hold) {
	c.SaveItem(item)
	c.SaveHold(hold)
}

func (c call) renewLease(request contract.RenewWorkItemLeaseRequest) (contract.RenewWorkItemLeaseResult, error) {
	item := c.Item(request.WorkItemID)
	result := rules.RenewLease(request, item, c.Now)
	if result.Renewed {
		c.SaveItem(item)
	}
	return result, nil
}

// transition is once for a commit, a cancel or a deferral of an item. Under a blank key nothing is stored or replayed.
func transition[Result any](c call, id, key string, request any, run func(*rules.Item, *rules.Hold) (Result, error)) (Result, error) {
	move := func() (Result, error) {
		item := c.Item(id)
		return run(item, c.holdOf(item))
	}
	if strings.TrimSpace(key) == "" {
		return move()
	}
	result, used, err := once(c, itemKeys, key, request, move)
	if used == misused {
		err = rules.ErrKeyReused
	}
	return result, err
}

// settle stores what a transition changed, and adds the children that it releases to the result.
func (c call) settle(result *contract.WorkItemTransition, item *rules.Item, hold *rules.Hold) {
	if len(result.ChangedWorkItemIDs) == 0 {
		return
	}
	if c.save(item, hold); item.State == contract.ItemSucceeded {
		for _, child := range c.TakeChildren(item.ID) {
			rules.Release(child, c.Now)
			c.SaveItem(child)
			result.ChangedWorkItemIDs = append(result.ChangedWorkItemIDs, child.ID)
		}
	}
}

func (c call) commit(request contract.CommitWorkItemResultRequest) (contract.WorkItemTransition, error) {
	request.NowMS = 0
	return transition(c, request.WorkItemID, request.IdempotencyKey, request, func(item *rules.Item, hold *rules.Hold) (contract.WorkItemTransition, error) {
		result, err := rules.Commit(request, item, hold, c.Now)
		c.settle(&result, item, hold)
		return result, err
	})
}

func (c call) cancel(request contract.CancelWorkItemRequest) (contract.WorkItemTransition, error) {
	request.NowMS = 0
	return transition(c, request.WorkItemID, request.IdempotencyKey, request, func(item *rules.Item, hold *rules.Hold) (contract.WorkItemTransition, error) {
		result := rules.Cancel(request, item, hold, c.Now)
		c.settle(&result, item, hold)
		return result, nil
	})
}

func (c call) postpone(request contract.DeferWorkItemRequest) (contract.DeferWorkItemResult, error) {
	request.NowMS = 0
	return transition(c, request.WorkItemID, request.IdempotencyKey, request, func(item *rules.Item, hold *rules.Hold) (contract.DeferWorkItemResult, error) {
		result, err := rules.Defer(request, item, hold, c.Now)
		c.settle(&result.WorkItemTransition, item, hold)
		return result, err
	})
}
