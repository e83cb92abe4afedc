package record

import (
	"slices"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// The reasons of operations that were settled without their run.
const (
	ReasonNotCommitted = "not_committed"
	ReasonGraphDeleted = "graph_deleted"
)

// StoppedShort starts the reason of an operation that succeeded, since it published, and yet left work undone.
const StoppedShort = "stopped after "

// Cancellation is a request to stop an operation.
type Cancellation struct {
	By    string
	Cause string
}

// CancelledBy is an actor's request.
func CancelledBy(actor string) Cancellation { return Cancellation{actor, "cancelled by " + actor} }

// Shutdown is the request of a server that is stopping.
var Shutdown = Cancellation{"server", "the server is shutting down"}

// Cancel asks a running operation to stop. The first cause wins, and an
// operation that has ended is left as it is.
func (r *Record) Cancel(id string, c Cancellation, now time.Time) error {
	if r.InDoubt(id) {
		return fault.Conflict("%s operation %s may have published, so it cannot be cancelled; look it up after the next commit on main",
			contract.PrefixPublicationInDoubt, id)
	}
	if found := r.Find(id); found != nil && r.Holds(found.Run()) && found.Cause == "" {
		entry := r.edit(found.Run())
		entry.Cause, entry.CancellationRequest = c.Cause, &contract.CancellationRequest{By: c.By, At: now.UTC()}
	}
	return nil
}

// Settle applies one page of the search for an unresolved publication, if it is
// still as it was examined.
func (r *Record) Settle(examined *Entry, search Search) {
	i := r.unresolved(examined.OperationID)
	if i < 0 || r.Unresolved[i].visited() != examined.visited() {
		return
	}
	entry := new(*r.Unresolved[i])
	if search.Next != "" {
		entry.Resolution = &contract.Resolution{Cursor: search.Next, Visited: entry.visited() + search.Visited}
		r.Unresolved[i] = entry
		return
	}
	if r.Unresolved = slices.Delete(r.Unresolved, i, i+1); search.Landed {
		r.succeed(entry, entry.Claim.Commit)
	} else {
		r.unpublished(entry, contract.StateFailed, ReasonNotCommitted)
	}
}

func (e *Entry) visited() uint64 {
	if e.Resolution == nil {
		return 0
	}
	return e.Resolution.Visited
}

// ForgetGraph ends the doubts about a deleted graph, which nothing can answer any more.
func (r *Record) ForgetGraph(lifetime string) {
	delete(r.Resume, lifetime)
	for _, entry := range slices.Clone(r.Unresolved) {
		if entry.SchemaIdentityDomain == lifetime {
			r.forget(entry)
		}
	}
	r.Troubles = slices.DeleteFunc(slices.Clone(r.Troubles), func(t Trouble) bool { return t.Lifetime == lifetime })
}

func (r *Record) forget(entry *Entry) {
	if entry.Tally != nil {
		r.SettleTable(entry.OperationID, Unknowable)
		return
	}
	i := r.unresolved(entry.OperationID)
	r.Unresolved = slices.Delete(r.Unresolved, i, i+1)
	r.end(new(*entry), contract.StateUnsettled, ReasonGraphDeleted)
}

// BeginDeployment makes a deployment outstanding, and cancels the
// operations that run on one of the affected graph lifetimes.
func (r *Record) BeginDeployment(id, actor string, affected []string, now time.Time) error {
	if r.Deployment != nil && r.Deployment.ID != id {
		return fault.Conflict("deployment %s is outstanding; apply again to finish it first", r.Deployment.ID)
	}
	r.Deployment = &Deployment{ID: id}
	for _, entry := range r.Running() {
		if !slices.Contains(affected, entry.SchemaIdentityDomain) {
			continue
		}
		if err := r.Cancel(entry.OperationID, Cancellation{actor, "deployment " + id}, now); err != nil {
			return err
		}
	}
	return nil
}

// EndDeployment lets operations be admitted again.
func (r *Record) EndDeployment(id string) {
	if r.Deployment != nil && r.Deployment.ID == id {
		r.Deployment = nil
	}
}

// UnknownCommit stands for the commit of an operation that no history shows, or rules out.
const UnknownCommit = "?"

// Repair raises the mark past every id that could have been accepted by now,
// so that none that the record has lost runs again, and frees the slots. published
// maps the nonces of open operations to their commits on main: a restored record
// may be older than the graphs beside it. An operation mapped to UnknownCommit is forgotten.
func (r *Record) Repair(now time.Time, published map[string]string) {
	open := r.Open()
	r.Active, r.Beside, r.Unresolved = nil, nil, nil
	for _, entry := range open {
		if commit := published[entry.Nonce]; commit == UnknownCommit {
			continue
		} else if commit != "" {
			r.succeed(new(*entry), commit)
		} else {
			r.abandon(new(*entry), contract.StateInterrupted, "the record was repaired")
		}
	}
	r.MarkMS = raised(r.MarkMS, ulid.Timestamp(now.Add(MaxSkew)))
}
