package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// Authorize checks a request on the tables that asked selects or, for nil, on the site and all its tables.
func (s Site) Authorize(ctx context.Context, policy *access.Policy, request access.Request, asked []string) error {
	return policy.RequireTables(request, asked == nil, func() ([]string, error) {
		keys, err := s.Keys(ctx, asked)
		if err != nil || asked == nil || !s.Attached() {
			return keys, err
		}
		return s.asListed(ctx, keys)
	})
}

// asListed spells keys as the catalog lists them. Glue and Hive find db:orders under DB:Orders too,
// which a rule on db:orders would not match.
func (s Site) asListed(ctx context.Context, keys []string) (spelled []string, _ error) {
	listed, err := s.Keys(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if _, exact := slices.BinarySearch(listed, key); exact {
			spelled = append(spelled, key)
			continue
		}
		differs := func(other string) bool { return !strings.EqualFold(other, key) }
		alike := slices.DeleteFunc(slices.Clone(listed), differs)
		if len(alike) == 0 {
			return nil, fault.Invalid("tables names %.160q, which catalog %q does not list", key, s.Name)
		}
		spelled = append(spelled, alike...)
	}
	return spelled, nil
}
