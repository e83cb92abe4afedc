package operations

import (
	"cmp"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// Finished is an operation whose end is known, and can be told in the typed
// protocol. Those forms hold ids, codes and numbers, and none of the record's prose.
type Finished struct{ op *contract.Operation }

// AsFinished refuses an operation that has no true form in the protocol. Nil is an unknown id.
func AsFinished(op *contract.Operation) (Finished, error) {
	switch {
	case op == nil:
		return Finished{}, fault.NotFound("the record does not hold the operation, which does not prove that it never ran")
	case !op.State.Terminal():
		return Finished{}, fault.Conflict("operation %s is %s, and has no result yet", op.OperationID, op.State)
	case op.State == contract.StateUnsettled:
		return Finished{}, fault.Conflict("operation %s is unsettled: whether it published cannot be known", op.OperationID)
	}
	return Finished{op}, nil
}

// Result is the operation as an OperationResult. Any end but success is failed, with the state as its code.
func (f Finished) Result() contract.OperationResult {
	result := contract.OperationResult{OperationID: f.op.OperationID, Status: contract.ResultSucceeded}
	if failure := f.failure(); failure != nil {
		result.Status, result.Error = contract.ResultFailed, &contract.OperationError{
			Code: failure.Code, Retryable: failure.Retryable, CorrelationID: cmp.Or(f.op.CorrelationID, f.op.OperationID), DetailRef: failure.DetailRef,
		}
	} else if published := commitRefs(f.op.PublishedCommit); published != nil {
		result.ResultKind, result.ResultRef = new("commit"), &published[0]
	}
	return result
}

// AsJob is an operation as an AnalyticsJob, which unlike the other forms can be in progress.
func AsJob(op *contract.Operation) (contract.AnalyticsJob, error) {
	if op == nil || op.State.Terminal() {
		finished, err := AsFinished(op)
		if err != nil {
			return contract.AnalyticsJob{}, err
		}
		return finished.Job(), nil
	}
	job := Finished{op}.Job()
	job.State, job.Error, job.Progress = contract.JobRunning, nil, shareDone(op.Progress)
	if op.State == contract.StateAccepted {
		job.State = contract.JobSubmitted
	}
	return job, nil
}

// shareDone stays under 1, since a run still publishes after its last table.
func shareDone(p *contract.Progress) float64 {
	if p == nil {
		return 0
	}
	inTable := float64(p.TasksDone+p.FilesDone) / float64(max(p.TasksTotal+p.FilesTotal, 1))
	return min((float64(p.TablesDone)+inTable)/float64(max(p.TablesTotal, 1)), 0.99)
}

// Job is the operation as an AnalyticsJob. An id runs once, so there is one attempt.
func (f Finished) Job() contract.AnalyticsJob {
	op := f.op
	accepted, _, ended := f.times()
	job := contract.AnalyticsJob{
		JobID: op.OperationID, Kind: string(op.Request.Kind), State: contract.JobFailed, Error: f.failure(),
		Algorithm: "graphkeep." + string(op.Request.Kind), AlgorithmVersion: "1", ParametersDigest: op.RequestDigest,
		InputArtifactRefs: commitRefs(op.InputCommit), OutputArtifactRefs: commitRefs(op.PublishedCommit),
		Attempt: 1, MaxAttempts: 1, CreatedAtMS: accepted, UpdatedAtMS: ended,
		// The authority was checked once, at acceptance, and the record does not say under which policy.
		Context: contract.RequestContext{
			RequestID: op.OperationID, TraceID: op.OperationID, SubjectID: op.Principal, AgentID: op.Principal,
			TenantID: op.Graph, Graph: op.Graph, Scopes: []string{string(ActionOf(op.Request.Kind))}, Audience: "graphkeep",
			AuthenticationMethod: contract.AuthenticationWorkloadIdentity, IssuedAtMS: accepted, ExpiresAtMS: accepted,
		},
	}
	switch op.State {
	case contract.StateSucceeded:
		job.State, job.Progress = contract.JobSucceeded, 1
	case contract.StateCancelled:
		job.State = contract.JobCancelled
	}
	return job
}

// Trace is the operation as a TraceOutcome.
func (f Finished) Trace() contract.TraceOutcome {
	op := f.op
	_, started, ended := f.times()
	trace := contract.TraceOutcome{
		OutcomeID: op.OperationID, TraceID: op.OperationID, ContextID: op.OperationID, Operation: string(op.Request.Kind),
		Status: contract.TraceSucceeded, StartedAtMS: started, EndedAtMS: ended, PolicyDecision: contract.PolicyAllow,
		InputArtifactRefs: commitRefs(op.InputCommit), OutputArtifactRefs: commitRefs(op.PublishedCommit), Metrics: f.metrics(),
	}
	if failure := f.failure(); failure != nil {
		trace.Status, trace.ErrorCode, trace.ErrorDetailRef = contract.TraceFailed, &failure.Code, failure.DetailRef
	}
	if op.State == contract.StateCancelled {
		trace.Status = contract.TraceCancelled
	}
	return trace
}

// failure is nil after a success. Retryable means that the same request may succeed under a new id, with nothing mended.
func (f Finished) failure() *contract.AnalyticsError {
	if f.op.State == contract.StateSucceeded {
		return nil
	}
	return &contract.AnalyticsError{
		Code: string(f.op.State), Retryable: f.op.State == contract.StateInterrupted, DetailRef: new("operation:" + f.op.OperationID),
	}
}

// EndedAt is when the operation ended, or a little before.
func (f Finished) EndedAt() time.Time {
	_, _, ended := f.times()
	return time.UnixMilli(int64(ended))
}

// times adds up the timings of a record that has no end, whose real one is then no earlier.
func (f Finished) times() (accepted, started, ended uint64) {
	known := func(ms *uint64) uint64 { return *cmp.Or(ms, new(uint64)) }
	accepted = uint64(f.op.AcceptedAt.UnixMilli())
	started = accepted + known(f.op.Timings.QueuedMS)
	if f.op.EndedAt != nil {
		return accepted, started, max(started, uint64(f.op.EndedAt.UnixMilli()))
	}
	return accepted, started, started + known(f.op.Timings.ComputeMS) + known(f.op.Timings.GateHoldMS)
}

// metrics has fixed names, so not even a table's name gets out.
func (f Finished) metrics() map[string]float64 {
	metrics, timings, outcome := map[string]float64{}, f.op.Timings, f.op.Outcome
	removed := "_removed"
	if outcome.Previewed != nil && *outcome.Previewed {
		removed = "_removable"
	}
	for name, value := range map[string]*uint64{
		"queued_ms": timings.QueuedMS, "compute_ms": timings.ComputeMS, "gate_hold_ms": timings.GateHoldMS,
		"commits" + removed: outcome.CommitsRemoved, "files" + removed: outcome.FilesRemoved, "bytes" + removed: outcome.BytesRemoved,
	} {
		if value != nil {
			metrics[name] = float64(*value)
		}
	}
	for _, table := range outcome.Tables {
		metrics["tables_"+string(table.Outcome)]++
	}
	for state, count := range outcome.MoreTables {
		metrics["tables_"+string(state)] += float64(count)
	}
	return metrics
}

func commitRefs(commit string) []string {
	if commit == "" {
		return nil
	}
	return []string{"commit:" + commit}
}
