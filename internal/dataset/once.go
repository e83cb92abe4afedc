package dataset

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"strings"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
)

// maxKeyBytes bounds an idempotency key.
const maxKeyBytes = 512

func checkIdempotencyKey(key string) error {
	if strings.TrimSpace(key) == "" || len(key) > maxKeyBytes {
		return fault.Invalid("an idempotency key must not be blank, and has at most %d bytes", maxKeyBytes)
	}
	return nil
}

// digester hashes a series of texts, so that no other series gives the same.
type digester struct{ hash.Hash }

func newDigester(parts ...string) digester {
	d := digester{sha256.New()}
	for _, part := range parts {
		d.add([]byte(part))
	}
	return d
}

func (d digester) add(part []byte) {
	// A hash takes every write.
	_, _ = fmt.Fprintf(d, "%d:", len(part))
	_, _ = d.Write(part)
}

func (d digester) String() string { return hex.EncodeToString(d.Sum(nil)[:16]) }

// condition is what must hold at the head for a batch to commit. The zero value always does.
type condition struct {
	// key, if set, must have no receipt. One with this digest means that the batch has committed already.
	key, digest string
	// version, if set, is the depth that the head must have.
	version *uint64
}

// check returns the receipt of a batch that has committed already. That comes first,
// since such a batch has itself changed the version.
func (c condition) check(ctx context.Context, g *graph.Graph, head *graph.Commit) (receipt *graph.Receipt, err error) {
	if c.key != "" {
		if receipt, err = g.Receipt(ctx, head, c.key); err != nil {
			return nil, err
		}
	}
	switch {
	case receipt != nil && receipt.Digest != c.digest:
		refusal := fault.New(contract.CodeConflict,
			"IDEMPOTENCY_CONFLICT: the idempotency key was used for another request, or by another caller")
		refusal.Disposition.Action = contract.RemedyFix
		return nil, refusal
	case receipt == nil && c.version != nil && *c.version != head.Depth:
		return nil, fault.Conflict("VERSION_CONFLICT: expected_graph_version is %d, and the graph is at version %d",
			*c.version, head.Depth)
	}
	return receipt, nil
}

// checkNow is check at the present head. It spares the work on a batch that will not commit.
func (c condition) checkNow(ctx context.Context, g *graph.Graph) (receipt *graph.Receipt, err error) {
	if c == (condition{}) {
		return nil, nil
	}
	err = g.View(ctx, func(_ graph.Ref, head *graph.Commit) error {
		receipt, err = c.check(ctx, g, head)
		return err
	})
	return receipt, err
}
