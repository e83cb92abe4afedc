package coordination

import (
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/coordination/rules"
)

// changeLane is once for a request about a hold and its item. It stores the hold if judge changed it.
func (c call) changeLane(holdID, itemID, key string, request any, judge func(rules.Lane) (rules.Verdict, error)) (contract.DevelopmentLaneResult, error) {
	result, used, err := once(c, laneKeys, key, request, func() (contract.DevelopmentLaneResult, error) {
		lane := rules.Lane{Policies: c.Policies(c.tenant), Hold: c.Hold(holdID), Item: c.Submitted(itemID), Now: c.Now}
		verdict, err := judge(lane)
		c.SaveHold(verdict.Hold)
		return verdict.Result(lane.Policies), err
	})
	if used == misused {
		result.Decision = contract.LaneInputConflict
	}
	return result, err
}

func (c call) reserve(request contract.ReserveDevelopmentLaneRequest) (contract.DevelopmentLaneResult, error) {
	request.NowMS = 0
	return c.changeLane(rules.HoldID(request.Intent), request.WorkItemID, request.IdempotencyKey, request, func(lane rules.Lane) (rules.Verdict, error) {
		verdict := lane.Reserve(request, c.Rivals(request))
		if verdict.Decision == contract.LaneAccepted {
			c.SaveItem(lane.Item.Item)
		}
		return verdict, nil
	})
}

func (c call) renewLane(request contract.RenewDevelopmentLaneRequest) (contract.DevelopmentLaneResult, error) {
	request.NowMS = 0
	return c.changeLane(request.HoldID, request.WorkItemID, request.IdempotencyKey, request, func(lane rules.Lane) (rules.Verdict, error) {
		return lane.Renew(request), nil
	})
}

func (c call) observe(request contract.ObserveDevelopmentLaneRequest) (contract.DevelopmentLaneResult, error) {
	request.NowMS = 0
	return c.changeLane(request.HoldID, request.WorkItemID, request.IdempotencyKey, request, func(lane rules.Lane) (rules.Verdict, error) {
		return lane.Observe(request, c.Totals(c.tenant).Global)
	})
}

func (c call) finish(request contract.FinishDevelopmentLaneRequest) (contract.DevelopmentLaneResult, error) {
	request.NowMS = 0
	return c.changeLane(request.HoldID, request.WorkItemID, request.IdempotencyKey, request, func(lane rules.Lane) (rules.Verdict, error) {
		return lane.Finish(request), nil
	})
}

func (c call) cleanup(request contract.CleanupDevelopmentLaneRequest) (contract.DevelopmentLaneResult, error) {
	request.NowMS = 0
	return c.changeLane(request.HoldID, request.WorkItemID, request.IdempotencyKey, request, func(lane rules.Lane) (rules.Verdict, error) {
		return lane.Cleanup(request, c.Submitted(request.CleanupWorkItemID)), nil
	})
}

func (c call) query(request contract.QueryDevelopmentLaneRequest) (contract.QueryDevelopmentLaneResult, error) {
	return rules.Query(c.tenant, c.Hold(request.HoldID)).QueryResult(), nil
}

func (c call) status(request contract.DevelopmentLaneStatusRequest) (contract.DevelopmentLaneStatusResult, error) {
	totals, holds := c.Totals(c.tenant), c.Holds(request, request.Limit+1)
	result := contract.DevelopmentLaneStatusResult{
		Complete: uint64(len(holds)) <= request.Limit, Counters: totals.Counters(c.Policies(c.tenant).Of(c.tenant)),
		TenantActiveCount: totals.Tenant.Holds, TenantRetainedDiskBytes: totals.Tenant.Retained,
	}
	if !result.Complete {
		holds = holds[:request.Limit]
		result.NextCursor = new(holds[len(holds)-1].ID)
	}
	for _, hold := range holds {
		result.Holds = append(result.Holds, hold.Public())
	}
	return result, nil
}

func (c call) updateQuota(request contract.UpdateDevelopmentLaneQuotaRequest) (contract.UpdateDevelopmentLaneQuotaResult, error) {
	request.NowMS = 0
	result, used, err := once(c, laneKeys, request.IdempotencyKey, request, func() (contract.UpdateDevelopmentLaneQuotaResult, error) {
		policies := c.Policies(c.tenant)
		decision := rules.UpdatePolicy(request, &policies, c.Peak(c.tenant))
		if decision == contract.LaneAccepted {
			c.SavePolicies(c.tenant, policies)
		}
		return rules.PolicyResult(decision, policies.Of(c.tenant), c.Totals(c.tenant)), nil
	})
	if used == misused {
		result.Decision = contract.LaneConflict
	}
	return result, err
}
