package autopilot

import (
	"fmt"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/health"
	"github.com/graphkeep/graphkeep/internal/plural"
	"github.com/graphkeep/graphkeep/internal/reclaim"
	"github.com/graphkeep/graphkeep/internal/record"
)

// fileBytes is what opening one file costs a reader, in bytes read. It is Spark's figure.
const fileBytes = 4 << 20

// job is one table's need of one kind of run.
type job struct {
	Kind contract.OperationKind `json:"kind"`
	// Table is empty for the cleanup of a whole graph.
	Table string `json:"table,omitzero"`
	Work  string `json:"work"`
	// Bytes is about what it would rewrite.
	Bytes int64 `json:"bytes,omitzero"`

	// value is its benefit for its cost.
	value float64
	// obstacle says why it cannot be run, if it cannot.
	obstacle string
}

func (j job) id() string { return string(j.Kind) + " " + j.Table }

// permits says whether the autopilot's actor may run a kind on a table or, with no key, on a whole graph.
type permits func(kind contract.OperationKind, key string) bool

// jobsOf lists what a survey's tables need.
func (s *state) jobsOf(survey *health.Survey, allowed permits) (jobs []job) {
	inGraph, expirable := survey.Commit != "", 0
	for _, t := range survey.Tables {
		if t.Improvable || t.Blocker != "" {
			jobs = append(jobs, optimizeJob(t))
		}
		if !t.Expirable || t.Disabled {
			continue
		}
		if expirable++; s.Cleanup && !inGraph {
			jobs = append(jobs, cleanupJob(t.TypeKey, "expire "+plural.Count(t.ExpirableSnapshots, "snapshot")))
		}
	}
	// A graph's commits hold files of all its tables, so it is cleaned as a whole.
	switch {
	case !s.Cleanup || !inGraph:
	case expirable > 0:
		jobs = append(jobs, cleanupJob("", "expire old snapshots"))
	case s.mayDropCommits(survey.Commit):
		jobs = append(jobs, cleanupJob("", "drop old commits"))
	}
	for i, j := range jobs {
		if j.obstacle == "" && !allowed(j.Kind, j.Table) {
			jobs[i].obstacle = fmt.Sprintf("the policy does not let actor %q run it", s.Actor)
		}
	}
	return jobs
}

// mayDropCommits is false once a cleanup has found every commit before the head old enough to drop.
func (s *state) mayDropCommits(head string) bool {
	ms, _ := record.MintedMS(head) // a commit's id is a ULID
	return s.CleanedAt.Before(time.UnixMilli(int64(ms)).Add(reclaim.DefaultRetention))
}

// cleanupJob goes before any optimize, since it is rare and rewrites nothing.
func cleanupJob(key, work string) job {
	return job{Kind: contract.KindCleanup, Table: key, Work: work, value: 1 << 62}
}

func optimizeJob(t *health.Table) job {
	debt := t.Unasked
	j := job{Kind: contract.KindOptimize, Table: t.TypeKey, Work: debt.Work, Bytes: debt.Size.Bytes}
	j.value = benefit(debt, t.Bytes) / float64(fileBytes+debt.Size.Bytes)
	switch {
	case t.Blocker != "":
		j.obstacle = "it cannot be maintained: " + t.Blocker
	case t.Disabled:
		j.obstacle = "graphkeep.enabled is false"
	case t.Branch != "":
		j.obstacle = fmt.Sprintf("branch %.80q is ahead of main, and could not be fast-forwarded after a rewrite", t.Branch)
	case debt.Work != "":
	case debt.Waiting > 0:
		j.obstacle = "its work is in the quiet period after an overwrite or a delete"
	default:
		j.obstacle = "too little to gain yet"
	}
	return j
}

// benefit is the bytes that a run would spare one full scan and one filtered query.
func benefit(debt compact.Debt, tableBytes uint64) float64 {
	// Any other work counts as one file.
	files := 1 + debt.ExcessFiles() + debt.DeleteFiles
	return float64(files*fileBytes+debt.DeletedBytes) + debt.ReadSaved()*float64(tableBytes)
}
