package dataset

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/dataset/rows"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
)

const (
	maxMutations = 10_000
	// maxPayloadBytes bounds the payloads of one batch together. Each of its operations may name a large artifact.
	maxPayloadBytes = 256 << 20
)

// Mutation applies a MutationBatch as one commit.
type Mutation struct {
	Actor string
	Batch contract.MutationBatch
	// TargetBytes is as in Load.
	TargetBytes int64
	// Authorize, if set, may refuse the tables that the batch names.
	Authorize func(keys ...string) error
}

// Apply commits the batch, unless it has committed already, and names its commit either way.
func (m Mutation) Apply(ctx context.Context, g *graph.Graph) (contract.OperationResult, error) {
	commit, err := m.apply(ctx, g)
	if err != nil {
		return contract.OperationResult{}, err
	}
	return contract.OperationResult{
		OperationID: m.Batch.BatchID, Status: contract.ResultSucceeded,
		ResultKind: new("commit"), ResultRef: new("commit:" + commit),
	}, nil
}

func (m Mutation) apply(ctx context.Context, g *graph.Graph) (commit string, _ error) {
	keys, err := m.check(g.Name)
	if err == nil && m.Authorize != nil {
		err = m.Authorize(keys...)
	}
	if err != nil {
		return "", err
	}
	once, err := m.condition()
	if err != nil {
		return "", err
	}
	// A repeat is answered before any payload is read, since a cleanup may have taken its artifacts.
	receipt, err := once.checkNow(ctx, g)
	if err != nil {
		return "", err
	}
	if receipt != nil {
		return receipt.Commit, nil
	}

	l := newLoader(Load{Actor: m.Actor, LoadQuery: contract.LoadQuery{Mode: contract.LoadMerge}, TargetBytes: m.TargetBytes}, g, "mutation")
	defer l.close()
	for i, operation := range m.Batch.Operations {
		err := l.mutate(ctx, operation)
		if fault.Is(err, contract.CodeBadRequest) || fault.Is(err, contract.CodeNotFound) {
			return "", fault.Invalid("operations[%d]: %s", i, fault.Public(err).Message)
		}
		if err != nil {
			return "", err
		}
	}
	err = l.commit(ctx, once)
	return l.result.Commit, err
}

// condition leaves the context and the time out of the digest, since a client makes them anew for a repeat.
func (m Mutation) condition() (condition, error) {
	body := m.Batch
	body.Context, body.SubmittedAtMS = contract.RequestContext{}, 0
	encoded, err := json.Marshal(body)
	if err != nil {
		return condition{}, fmt.Errorf("encode the batch: %w", err)
	}
	return condition{
		key:     newDigester("mutation", m.Batch.Context.TenantID, body.IdempotencyKey).String(),
		digest:  newDigester(m.Actor, string(encoded)).String(),
		version: body.ExpectedGraphVersion,
	}, nil
}

// check refuses what the server would not enforce, and returns the keys of the batch's tables.
func (m Mutation) check(graphName string) (keys []string, _ error) {
	switch count := len(m.Batch.Operations); {
	case m.Batch.Graph != graphName:
		return nil, fault.Invalid("graph is %.80q, and this is graph %q", m.Batch.Graph, graphName)
	case m.Batch.PlacementEpoch != nil:
		return nil, fault.Invalid("placement_epoch must be null: a graph has no placement to check it against")
	case count == 0 || count > maxMutations:
		return nil, fault.Invalid("operations has %d elements, and must have 1 to %d", count, maxMutations)
	}
	seen := map[string]bool{}
	for i, operation := range m.Batch.Operations {
		if err := checkOperation(operation); err != nil {
			return nil, fault.Invalid("operations[%d].%v", i, err)
		}
		if key, _, _ := strings.Cut(operation.TargetID, "/"); !seen[key] {
			seen[key], keys = true, append(keys, key)
		}
	}
	return keys, checkIdempotencyKey(m.Batch.IdempotencyKey)
}

func removes(action contract.MutationAction) bool {
	return action == contract.MutationDelete || action == contract.MutationUnlink
}

// checkOperation starts its error with the name of a field.
func checkOperation(o contract.MutationOperation) error {
	key, id, _ := strings.Cut(o.TargetID, "/")
	ofEdges := o.Action == contract.MutationLink || o.Action == contract.MutationUnlink
	switch {
	case o.Domain != contract.DomainGraph:
		return fmt.Errorf("domain is %q, and only %q is executed", o.Domain, contract.DomainGraph)
	case o.Action != contract.MutationUpsert && o.Action != contract.MutationDelete && !ofEdges:
		return fmt.Errorf("action is %q, and a graph takes upsert, delete, link and unlink", o.Action)
	case o.ExpectedVersion != nil:
		return errors.New("expected_version must be null: a row has no version; use expected_graph_version")
	case id == "" || len(id) > rows.MaxIDBytes:
		return fmt.Errorf("target_id must be a table key, a slash and an id of 1 to %d bytes", rows.MaxIDBytes)
	case ofEdges && !strings.HasPrefix(key, graph.EdgeNamespace+":"):
		return fmt.Errorf("action is %q, which needs an edge table", o.Action)
	case removes(o.Action) && (o.PayloadRef != nil || o.PayloadDigest != nil):
		return fmt.Errorf("payload_ref and payload_digest must be null for %s", o.Action)
	case !removes(o.Action) && o.PayloadRef == nil:
		return fmt.Errorf("payload_ref must hold the row's load line for %s", o.Action)
	}
	return nil
}

func (l *loader) mutate(ctx context.Context, operation contract.MutationOperation) error {
	key, id, _ := strings.Cut(operation.TargetID, "/")
	pending, err := l.pending(ctx, key)
	if err != nil {
		return err
	}
	if removes(operation.Action) {
		pending.remove(id)
		return nil
	}
	text, err := l.payload(ctx, operation)
	if err != nil {
		return err
	}
	if l.batch.bytes+len(text) > maxPayloadBytes {
		return fault.Invalid("the payloads together are larger than the limit of %d MiB", maxPayloadBytes>>20)
	}
	line, err := l.parser.Parse(bytes.TrimSpace(text))
	if err != nil {
		return fault.Invalid("the payload: %v", err)
	}
	if line.Table != key {
		return fault.Invalid("the payload is a row of %.160q, and target_id names %q", line.Table, key)
	}
	added, _, err := pending.rows.Append(&l.parser, line, id)
	if err != nil {
		return fault.Invalid("the payload: %v", err)
	}
	if added != id {
		return fault.Invalid("the payload has the id %.200q, and target_id names %.200q", added, id)
	}
	return l.batch.added(ctx, pending, id, origin{}, len(text))
}

func (l *loader) payload(ctx context.Context, operation contract.MutationOperation) (text []byte, err error) {
	if encoded, inline := strings.CutPrefix(*operation.PayloadRef, contract.PayloadPrefix); inline {
		text, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if err != nil {
			return nil, fault.Invalid("payload_ref is not base64 after its comma")
		}
	} else if digest, stored := strings.CutPrefix(*operation.PayloadRef, contract.ArtifactPrefix); stored {
		text, err = readArtifact(ctx, l.graph, digest, func(size int64) error {
			if size > smallLoad {
				return l.shares.forLongLine(ctx)
			}
			return nil
		})
	} else {
		err = fault.Invalid("payload_ref must start with %q or %q", contract.PayloadPrefix, contract.ArtifactPrefix)
	}
	if err != nil || operation.PayloadDigest == nil {
		return text, err
	}
	if claimed, err := parseDigest(*operation.PayloadDigest); err != nil || claimed != digestOf(text) {
		return nil, fault.Invalid("payload_digest is not the SHA-256 of the payload")
	}
	return text, nil
}
