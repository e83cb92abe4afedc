package dataset

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"

	"github.com/oklog/ulid/v2"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
)

// maxTablesNamed is how many of a commit's tables the log names.
const maxTablesNamed = 20

// Log returns a page of main's retained commits, newest first.
func Log(ctx context.Context, g *graph.Graph, query contract.LogQuery) (log contract.CommitList, err error) {
	if _, err := ulid.ParseStrict(query.Cursor); query.Cursor != "" && err != nil {
		return log, fault.Invalid("cursor is not the next_cursor of a page of commits")
	}
	err = g.View(ctx, func(ref graph.Ref, head *graph.Commit) error {
		first, err := startOfPage(ctx, g, ref, head, query.Cursor)
		if err != nil {
			return err
		}
		log, err = logFrom(ctx, g, ref, first, query.Limit)
		return err
	})
	return log, err
}

func startOfPage(
	ctx context.Context, g *graph.Graph, ref graph.Ref, head *graph.Commit, cursor string,
) (*graph.Commit, error) {
	if cursor == "" {
		return head, nil
	}
	commit, err := g.Commit(ctx, cursor)
	if errors.Is(err, fs.ErrNotExist) || err == nil && commit.Depth < ref.Floor {
		return nil, fault.NotFound("main retains no commit at the cursor; a cleanup may have dropped it")
	}
	return commit, err
}

func logFrom(
	ctx context.Context, g *graph.Graph, ref graph.Ref, commit *graph.Commit, limit uint64,
) (log contract.CommitList, err error) {
	for commit != nil {
		if limit > 0 && uint64(len(log.Commits)) == limit {
			log.NextCursor = commit.ID
			break
		}
		var parent *graph.Commit
		if commit.Depth > ref.Floor {
			parent, err = g.Commit(ctx, commit.Parent)
			if err != nil {
				return log, err
			}
		}
		shown := contract.Commit{
			Commit: commit.ID, Actor: commit.Actor, CreatedAt: commit.CreatedAt,
			Kind: commit.Kind, OperationID: commit.OperationID, Nonce: commit.Nonce,
			Changed: changedTables(ctx, g, parent, commit),
		}
		if commit.Parent != "" {
			shown.Parent = new(commit.Parent)
		}
		log.Commits = append(log.Commits, shown)
		commit = parent
	}
	return log, ctx.Err()
}

// changedTables is nil if a cleanup has dropped the commit's parent, or a list of tables cannot be read.
// The log is where one looks for a sound commit, so such damage does not fail it.
func changedTables(ctx context.Context, g *graph.Graph, parent, commit *graph.Commit) *contract.ChangedTables {
	if parent == nil && commit.Parent != "" || ctx.Err() != nil {
		return nil
	}
	keys, err := g.Changed(ctx, parent, commit)
	if err != nil {
		slog.WarnContext(ctx, "the log leaves out the tables of a commit", "commit", commit.ID, "error", err)
		return nil
	}
	return &contract.ChangedTables{Count: uint64(len(keys)), Tables: keys[:min(len(keys), maxTablesNamed)]}
}
