package attached

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/internal/warehouse"
)

// journalGrace spares the journal of a run that was accepted after the caller read the open ones.
const journalGrace = time.Hour

// SweepJournals deletes what interrupted runs left in the root. open holds the nonces of the runs that have not ended.
func (c *Catalog) SweepJournals(ctx context.Context, open []string) error {
	var keys []string
	for object, err := range c.options.Journal.List(ctx, warehouse.Runs) {
		if err != nil {
			return err
		}
		ofRun := func(nonce string) bool { return strings.HasPrefix(object.Key, warehouse.RunPrefix(nonce)) }
		if time.Since(object.Modified) > journalGrace && !slices.ContainsFunc(open, ofRun) {
			keys = append(keys, object.Key)
		}
	}
	return c.options.Journal.Delete(ctx, keys)
}
