package reclaim

import (
	"strconv"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/graphkeep/graphkeep/contract"
)

// Forecast is what a cleanup with no options would take from a table.
type Forecast struct {
	Due
	// Bytes is the size of the files that the children of those snapshots removed, by their own summaries.
	// A tag or a branch may still hold some.
	Bytes uint64
}

// ForecastOf reads only a table's metadata. inGraph is false for a table of an attached catalog.
func ForecastOf(metadata table.Metadata, inGraph bool, now time.Time) (Forecast, error) {
	policy := policyOf(contract.OperationRequest{})
	if inGraph {
		policy = new(Cleanup).policy()
	}
	due, err := policy.Due(metadata, now)
	forecast, expiring := Forecast{Due: due}, map[int64]bool{}
	for _, id := range due.Snapshots {
		expiring[id] = true
	}
	for _, snapshot := range metadata.Snapshots() {
		if parent := snapshot.ParentSnapshotID; parent != nil && expiring[*parent] {
			removed, _ := strconv.ParseUint(summaryOf(&snapshot)["removed-files-size"], 10, 63) // it may be absent
			forecast.Bytes += removed
		}
	}
	return forecast, err
}
