package health

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/maintenance"
)

// RestFactor is how many times its own length must pass after a survey before one starts that nobody waits for.
// A large catalog is then left in peace most of the time.
const RestFactor = 4

// Surveyor assesses the tables of any graphs and catalogs, and remembers what it found. It is safe for concurrent use.
type Surveyor struct {
	bounds maintenance.Bounds
	log    *slog.Logger

	// lasting is the context of the surveys in the background.
	lasting    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup

	mu    sync.Mutex
	sites map[string]*site
}

// NewSurveyor judges tables as runs within bounds would.
func NewSurveyor(ctx context.Context, bounds maintenance.Bounds, log *slog.Logger) *Surveyor {
	s := &Surveyor{bounds: bounds, log: log, sites: map[string]*site{}}
	s.lasting, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	return s
}

// Close ends the surveys in the background.
func (s *Surveyor) Close() error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.background.Wait()
	return nil
}

func (s *Surveyor) siteOf(of cluster.Site) *site {
	identity := of.Identity()
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.sites[of.Name]; known == nil || known.identity != identity {
		s.sites[of.Name] = &site{
			assessor: assessor{of.Warehouse(""), s.bounds}, identity: identity,
			log: s.log.With("graph", of.Name), turn: make(chan struct{}, 1),
		}
	}
	return s.sites[of.Name]
}

// Survey assesses the tables that a request selects or, for nil, all of them, as they are now.
func (s *Surveyor) Survey(ctx context.Context, of cluster.Site, asked []string) (*Survey, error) {
	if asked != nil {
		return s.siteOf(of).survey(ctx, asked, nil)
	}
	return s.siteOf(of).surveyAll(ctx)
}

// Recent is Survey of all tables, but with a maxAge other than 0 it is Last, and waits only if there has been none.
func (s *Surveyor) Recent(ctx context.Context, of cluster.Site, maxAge time.Duration) (*Survey, error) {
	site := s.siteOf(of)
	if maxAge == 0 || site.last.Load() == nil {
		return site.surveyAll(ctx)
	}
	return s.lastOf(site, maxAge), nil
}

// Last returns the last survey of all tables, or nil. If that is older than maxAge, it starts another.
func (s *Surveyor) Last(of cluster.Site, maxAge time.Duration) *Survey {
	return s.lastOf(s.siteOf(of), maxAge)
}

func (s *Surveyor) lastOf(site *site, maxAge time.Duration) *Survey {
	last, failed := site.last.Load(), site.failed.Load()
	stale := last == nil || time.Since(last.At) > max(maxAge, (1+RestFactor)*last.Took)
	if stale && (failed == nil || time.Since(failed.at) > maxAge) {
		s.refresh(site)
	}
	if last != nil && failed != nil {
		last = new(*last)
		last.Warning = failed.detail
	}
	return last
}

func (s *Surveyor) refresh(site *site) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lasting.Err() != nil || site.refreshing.Swap(true) {
		return
	}
	s.background.Go(func() {
		defer site.refreshing.Store(false)
		if _, err := site.surveyAll(s.lasting); err != nil && s.lasting.Err() == nil {
			site.failed.Store(&failure{time.Now(), fault.Detail(s.lasting, site.log, err)})
		}
	})
}
