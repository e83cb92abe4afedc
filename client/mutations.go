package client

import (
	"context"
	"encoding/base64"
	"io"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/graphkeep/graphkeep/contract"
)

// NewContext returns a context that the server accepts from an actor, with the graph as its tenant.
func (g *Graph) NewContext(actor string) contract.RequestContext {
	id, now := NewOperationID(), time.Now()
	return contract.RequestContext{
		RequestID: id, TraceID: id, SubjectID: actor, AgentID: actor, TenantID: g.name, Graph: g.name,
		Audience: "graphkeep", AuthenticationMethod: contract.AuthenticationWorkloadIdentity,
		IssuedAtMS: uint64(now.UnixMilli()), ExpiresAtMS: uint64(now.Add(time.Hour).UnixMilli()),
	}
}

// NewBatch returns a batch of an actor's operations under an idempotency key.
func (g *Graph) NewBatch(actor, key string, operations ...contract.MutationOperation) contract.MutationBatch {
	return contract.MutationBatch{
		BatchID: key, IdempotencyKey: key, Graph: g.name, Context: g.NewContext(actor), Operations: operations,
		SubmittedAtMS: uint64(time.Now().UnixMilli()),
	}
}

// Upsert returns the operation that adds or replaces a row of a table. line is the row's load line.
func Upsert(table, id string, line []byte) contract.MutationOperation {
	operation := Remove(table, id)
	operation.Action = contract.MutationUpsert
	operation.PayloadRef = new(contract.PayloadPrefix + base64.StdEncoding.EncodeToString(line))
	return operation
}

// Remove returns the operation that deletes a row of a table.
func Remove(table, id string) contract.MutationOperation {
	target := table + "/" + id
	return contract.MutationOperation{
		OperationID: target, TargetID: target, Domain: contract.DomainGraph, Action: contract.MutationDelete,
	}
}

// ApplyMutationBatch makes one commit. If the answer is lost, send the same batch again.
func (g *Graph) ApplyMutationBatch(ctx context.Context, batch contract.MutationBatch) (contract.OperationResult, error) {
	return callMethod[contract.OperationResult](ctx, g, "ApplyMutationBatch", batch)
}

// ReadKnowledge reads a page of one table at one commit.
func (g *Graph) ReadKnowledge(ctx context.Context, request contract.ReadKnowledgeRequest) (contract.KnowledgeBatch, error) {
	return callMethod[contract.KnowledgeBatch](ctx, g, "ReadKnowledge", request)
}

// Pages yields the page that a request asks for, and all that follow it.
func (g *Graph) Pages(ctx context.Context, request contract.ReadKnowledgeRequest) iter.Seq2[contract.KnowledgeBatch, error] {
	return func(yield func(contract.KnowledgeBatch, error) bool) {
		for next := request; ; {
			page, err := g.ReadKnowledge(ctx, next)
			if !yield(page, err) || err != nil || page.EndOfStream {
				return
			}
			next.Cursor = page.Cursor
		}
	}
}

// PutArtifact stores a payload. Its ContentRef can then be an operation's PayloadRef.
func (g *Graph) PutArtifact(ctx context.Context, content io.Reader) (contract.Artifact, error) {
	response, err := g.client.send(ctx, http.MethodPost, g.path+"/artifacts", contract.MediaBytes, content)
	if err != nil {
		return contract.Artifact{}, err
	}
	return decode[contract.Artifact](response)
}

// GetArtifact writes an artifact to out.
func (g *Graph) GetArtifact(ctx context.Context, digest string, out io.Writer) error {
	return g.download(ctx, http.MethodGet, "/artifacts/"+url.PathEscape(digest), nil, out)
}
