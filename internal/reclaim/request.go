package reclaim

import (
	"math"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	// In an attached catalog, only its age tells an orphan from the file of a writer that has not committed yet.
	defaultOrphanAge = 3 * 24 * time.Hour
	leastOrphanAge   = 24 * time.Hour
)

// CheckRequest refuses options of a cleanup that do not suit each other, or a graph or an attached catalog.
func CheckRequest(request contract.OperationRequest, attached bool) error {
	ageGiven := request.OrphansOlderThanMS != nil
	switch {
	case request.RetainLast != nil && *request.RetainLast == 0:
		return fault.Invalid("retain_last (--retain-last) must be 1 or more")
	case attached && request.Keep != nil:
		return fault.Invalid("keep (--keep) counts a graph's commits, and an attached catalog has none; " +
			"use retain_last (--retain-last)")
	case !attached && (ageGiven || request.AllowYoungOrphans):
		return fault.Invalid("a graph's cleanup always removes orphans, " +
			"and takes their age from GRAPHKEEP_CLEANUP_GRACE_SECONDS")
	case !request.Orphans && (ageGiven || request.AllowYoungOrphans):
		return fault.Invalid("an age for orphans needs orphans (--orphans)")
	case orphanAge(request) < leastOrphanAge && !request.AllowYoungOrphans:
		return fault.Invalid("files under a day old may belong to a writer that has not committed yet; " +
			"if nothing is writing, add allow_young_orphans (--allow-young-orphans)")
	}
	return nil
}

// orphanAge is never shortened by the age for snapshots, but whoever gives a longer one expects nothing younger to go.
func orphanAge(request contract.OperationRequest) time.Duration {
	switch {
	case request.OrphansOlderThanMS != nil:
		return millisecondsOf(*request.OrphansOlderThanMS)
	case request.OlderThanMS != nil:
		return max(millisecondsOf(*request.OlderThanMS), defaultOrphanAge)
	}
	return defaultOrphanAge
}

func millisecondsOf(count uint64) time.Duration {
	return durationOf(int64(min(count, math.MaxInt64)), time.Millisecond)
}

// policyOf gives an attached catalog's tables the rules of Iceberg's Java library.
func policyOf(request contract.OperationRequest) Policy {
	policy := Policy{RetainLast: request.RetainLast, DefaultAge: icebergAge}
	if request.OlderThanMS != nil {
		policy.OlderThan = new(millisecondsOf(*request.OlderThanMS))
	}
	return policy
}
