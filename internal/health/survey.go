package health

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

// Survey is the assessments of some tables. It is never modified.
type Survey struct {
	*standings
	Graph string
	// Commit is the one that was read. An attached catalog has none.
	Commit string
	At     time.Time
	Took   time.Duration
	// Warning is as in contract.GraphHealth.
	Warning string
}

// standings is a survey's tables, with what pages need of them worked out once.
type standings struct {
	Tables []*Table
	Totals contract.HealthTotals
	// recheckAt is the first of the tables'.
	recheckAt time.Time
	sorted    map[contract.HealthOrder]func() []*Table
}

// measures gives what each order puts the most of first. Ties go by key.
var measures = map[contract.HealthOrder]func(*Table) uint64{
	contract.ByScore:       func(t *Table) uint64 { return 100 - t.Score },
	contract.ByName:        func(*Table) uint64 { return 0 },
	contract.ByBytes:       func(t *Table) uint64 { return t.Bytes },
	contract.ByDataFiles:   func(t *Table) uint64 { return t.DataFiles },
	contract.BySmallFiles:  func(t *Table) uint64 { return t.SmallFiles },
	contract.ByDeleteFiles: func(t *Table) uint64 { return t.DeleteFiles },
	contract.BySnapshots:   func(t *Table) uint64 { return t.Snapshots },
	contract.ByReclaimable: func(t *Table) uint64 { return t.ReclaimableBytes },
}

// newStandings leaves out the nils.
func newStandings(assessed []*Table) *standings {
	s := &standings{
		Tables:    slices.DeleteFunc(assessed, func(t *Table) bool { return t == nil }),
		recheckAt: time.Now().Add(retentionRecheck), sorted: map[contract.HealthOrder]func() []*Table{},
	}
	for _, t := range s.Tables {
		addUp(&s.Totals, t)
		if t.recheckAt.Before(s.recheckAt) {
			s.recheckAt = t.recheckAt
		}
	}
	for order, measure := range measures {
		s.sorted[order] = sync.OnceValue(func() []*Table {
			return slices.SortedFunc(slices.Values(s.Tables), func(a, b *Table) int {
				return cmp.Or(cmp.Compare(measure(b), measure(a)), strings.Compare(a.TypeKey, b.TypeKey))
			})
		})
	}
	return s
}

func addUp(totals *contract.HealthTotals, t *Table) {
	switch t.Grade {
	case contract.GradeGood:
		totals.Good++
	case contract.GradeFair:
		totals.Fair++
	case contract.GradePoor:
		totals.Poor++
	case contract.GradeBlocked:
		totals.Blocked++
	}
	totals.Tables++
	totals.DataFiles += t.DataFiles
	totals.SmallFiles += t.SmallFiles
	totals.DeleteFiles += t.DeleteFiles
	totals.Bytes += t.Bytes
	totals.ReclaimableBytes += t.ReclaimableBytes
}

// Without returns the survey less some tables.
func (s *Survey) Without(hidden func(key string) bool) *Survey {
	rest := *s
	rest.standings = newStandings(slices.DeleteFunc(slices.Clone(s.Tables), func(t *Table) bool { return hidden(t.TypeKey) }))
	return &rest
}

// Worst returns up to so many tables, the lowest score first.
func (s *Survey) Worst(count int) []*Table {
	return s.sorted[contract.ByScore]()[:min(count, len(s.Tables))]
}

// Asked returns the tables that a query names, or nil for all.
func Asked(query contract.HealthQuery) []string {
	if query.Tables == "" {
		return nil
	}
	return strings.Split(query.Tables, ",")
}

// CheckQuery refuses what Page cannot answer.
func CheckQuery(query contract.HealthQuery) error {
	if query.Sort != "" && measures[query.Sort] == nil {
		return fault.Invalid("sort must be one of %q", query.Sort.Values())
	}
	if _, err := strconv.ParseUint(cmp.Or(query.Cursor, "0"), 10, 31); err != nil {
		return fault.Invalid("cursor is not the next_cursor of a page of tables")
	}
	return nil
}

// Page answers a query that has passed CheckQuery. With no search, its time does not grow with the other tables.
func (s *Survey) Page(query contract.HealthQuery) contract.GraphHealth {
	matches := s.sorted[cmp.Or(query.Sort, contract.ByScore)]()
	if text := strings.ToLower(query.Search); text != "" {
		matches = slices.DeleteFunc(slices.Clone(matches), func(t *Table) bool {
			key := strings.ToLower(t.TypeKey)
			return !strings.Contains(key, text) && !strings.Contains(tablekey.Dotted(key), text)
		})
	}
	page := contract.GraphHealth{
		Graph: s.Graph, SurveyedAt: s.At.UTC(), Warning: s.Warning, Totals: s.Totals, Matches: uint64(len(matches)),
	}
	place, _ := strconv.Atoi(query.Cursor) // no cursor is 0
	for ; place < len(matches); place++ {
		if query.Limit > 0 && uint64(len(page.Tables)) == query.Limit {
			page.NextCursor = strconv.Itoa(place)
			break
		}
		t := matches[place]
		if query.Reverse {
			t = matches[len(matches)-1-place]
		}
		page.Tables = append(page.Tables, t.TableHealth)
	}
	return page
}
