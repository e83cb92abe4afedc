package outside

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	// renewalMargin leaves time for the requests that a credential has signed, and for a wrong clock.
	renewalMargin = 5 * time.Minute
	// assumedLife is for a credential that does not say when it ends. It is the least that AWS grants.
	assumedLife = 15 * time.Minute
	// renewalPause is the least time between two renewals.
	renewalPause = time.Second

	errNotRenewed fault.Condition = "the vended storage credentials have expired, and the catalog gave no others"
)

// grant is a vended credential for the locations under a prefix.
type grant struct {
	Prefix string             `json:"prefix"`
	Config iceberg.Properties `json:"config"`
}

// credentialSchemes says, for the start of each key that holds a storage credential, which scheme it opens.
var credentialSchemes = map[string]string{
	"s3.access-key-id": "s3", "gcs.oauth2.token": "gs", "adls.sas-token": "abfss", "adls.token": "abfss",
}

// opens reports whether the grant holds a credential for a location in its normal form.
func (g grant) opens(location string) bool {
	if !strings.HasPrefix(location+"/", storage.Respell(g.Prefix)) && strings.Contains(g.Prefix, "://") &&
		!strings.HasSuffix(g.Prefix, "://") {
		return false
	}
	for key := range g.Config {
		for start, scheme := range credentialSchemes {
			if strings.HasPrefix(key, start) && strings.HasPrefix(location, scheme+":") {
				return true
			}
		}
	}
	return false
}

// term is the grants of one answer.
type term struct {
	// grants has the longest prefix first.
	grants  []grant
	renewAt time.Time
	// ends is zero if no grant says when.
	ends time.Time
}

func newTerm(grants []grant) *term {
	t := &term{grants: slices.Clone(grants)}
	slices.SortStableFunc(t.grants, func(a, b grant) int { return len(b.Prefix) - len(a.Prefix) })
	for _, g := range grants {
		for key, value := range g.Config {
			millis, err := strconv.ParseInt(value, 10, 64)
			if err != nil || !strings.Contains(key, "token-expires-at") {
				continue
			}
			if ends := time.UnixMilli(millis); t.ends.IsZero() || ends.Before(t.ends) {
				t.ends = ends
			}
		}
	}
	t.schedule()
	return t
}

func (t *term) schedule() {
	life := assumedLife
	if !t.ends.IsZero() {
		life = time.Until(t.ends)
	}
	t.renewAt = time.Now().Add(max(life-renewalMargin, life/2, renewalPause))
}

func (t *term) find(location string) (grant, bool) {
	for _, g := range t.grants {
		if g.opens(location) {
			return g, true
		}
	}
	return grant{}, false
}

// lease keeps one table's vended credentials fresh for as long as its stores are used.
type lease struct {
	// renew asks the catalog for the table again.
	renew    func(context.Context) ([]grant, error)
	renewing sync.Mutex
	term     atomic.Pointer[term]
}

func newLease(grants []grant, renew func(context.Context) ([]grant, error)) *lease {
	l := &lease{renew: renew}
	l.term.Store(newTerm(grants))
	return l
}

// covers returns the prefix of the grant for a location.
func (l *lease) covers(location string) (prefix string, found bool) {
	g, found := l.term.Load().find(location)
	return g.Prefix, found
}

// access is how to reach a location that the lease covers.
func (l *lease) access(properties iceberg.Properties, location string) access {
	g, _ := l.term.Load().find(location)
	merged := maps.Clone(properties)
	maps.Copy(merged, g.Config)
	vended := func(ctx context.Context) (iceberg.Properties, error) {
		current, err := l.current(ctx)
		if err != nil {
			return nil, err
		}
		g, found := current.find(location)
		if !found {
			return nil, errNotRenewed
		}
		return g.Config, nil
	}
	return access{properties: merged, vended: vended}
}

func (l *lease) current(ctx context.Context) (*term, error) {
	if held := l.term.Load(); time.Now().Before(held.renewAt) {
		return held, nil
	}
	l.renewing.Lock()
	defer l.renewing.Unlock()
	held := l.term.Load()
	if time.Now().Before(held.renewAt) {
		return held, nil
	}
	usable := held.ends.IsZero() || time.Now().Before(held.ends)
	if usable {
		// Work need not wait for the catalog while the old credentials last.
		ctx = storage.WithPatience(ctx, 0)
	}
	grants, err := l.renew(ctx)
	if err == nil && len(grants) == 0 {
		err = errors.New("the answer holds no credentials")
	}
	if err == nil {
		l.term.Store(newTerm(grants))
		return l.term.Load(), nil
	}
	if !usable {
		// Only the text is kept: to a store's caller, ErrNoTable or ErrNotExist would mean something else.
		return nil, fmt.Errorf("%w (%s)", errNotRenewed, err.Error())
	}
	slog.WarnContext(ctx, "vended storage credentials were not renewed, and stay in use", "error", err.Error())
	kept := *held
	kept.schedule()
	l.term.Store(&kept)
	return &kept, nil
}
