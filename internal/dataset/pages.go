package dataset

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/oklog/ulid/v2"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/dataset/rows"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
)

// pageBytes is the size at which a page ends before its limit of rows.
const pageBytes = 4 << 20

// cursor is a place in one table of one commit, whose files never change.
type cursor struct {
	commit, table string
	place         tables.Place
}

const cursorForm = "1 %s %s %d %d"

func (c cursor) String() string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, cursorForm, c.commit, c.table, c.place.Fragment, c.place.Row))
}

func parseCursor(text, table string) (c cursor, _ error) {
	plain, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil {
		_, err = fmt.Sscanf(string(plain), cursorForm, &c.commit, &c.table, &c.place.Fragment, &c.place.Row)
	}
	if err == nil {
		_, err = ulid.ParseStrict(c.commit)
	}
	if err != nil || c.table != table || c.place.Fragment < 0 || c.place.Row < 0 {
		return c, fault.Invalid("cursor is not from a page of %.160q", table)
	}
	return c, nil
}

// ReadPage returns the next rows of one table at one commit.
func ReadPage(
	ctx context.Context, g *graph.Graph, request contract.ReadKnowledgeRequest,
) (page contract.KnowledgeBatch, _ error) {
	ctx, release, err := budget.Exports.Take(ctx, exportBytes)
	if err != nil {
		return page, err
	}
	defer release()
	err = g.View(ctx, func(ref graph.Ref, _ *graph.Commit) error {
		commit, start, err := startOfRows(ctx, g, ref, request)
		if err == nil {
			page, err = pageFrom(ctx, g, commit, start, request.Limit)
		}
		return err
	})
	page.Context = request.Context
	return page, err
}

func startOfRows(
	ctx context.Context, g *graph.Graph, ref graph.Ref, request contract.ReadKnowledgeRequest,
) (*graph.Commit, cursor, error) {
	if request.Cursor == nil {
		commit, err := g.Retained(ctx, ref, cmp.Or(request.At, ref.Head))
		if err != nil {
			return nil, cursor{}, err
		}
		return commit, cursor{commit: commit.ID, table: request.Table}, nil
	}
	start, err := parseCursor(*request.Cursor, request.Table)
	if err != nil {
		return nil, start, err
	}
	commit, err := g.Commit(ctx, start.commit)
	if errors.Is(err, fs.ErrNotExist) || err == nil && commit.Depth < ref.Floor {
		err = fault.Conflict("CURSOR_EXPIRED: a cleanup has dropped commit %s, which the cursor reads; "+
			"start again without a cursor", start.commit)
	}
	return commit, start, err
}

func pageFrom(
	ctx context.Context, g *graph.Graph, commit *graph.Commit, start cursor, limit uint64,
) (contract.KnowledgeBatch, error) {
	page := contract.KnowledgeBatch{
		BatchID: start.String(), Encoding: contract.EncodingJSONRows, SourceRefs: []string{"commit:" + commit.ID},
	}
	t, err := openDeclared(ctx, g, commit, start.table)
	if err != nil {
		return page, err
	}
	for _, column := range t.Type.Columns() {
		page.Fields = append(page.Fields, fieldOf(column))
	}
	size := 0
	err = t.ScanFrom(ctx, start.place, func(at tables.Place, batch arrow.RecordBatch, row int) (bool, error) {
		if uint64(len(page.Rows)) == limit || size >= pageBytes {
			page.Cursor = new(cursor{start.commit, start.table, at}.String())
			return false, nil
		}
		cells, err := rows.Cells(batch, row)
		for _, cell := range cells {
			size += len(cell)
		}
		page.Rows = append(page.Rows, cells)
		return true, err
	})
	page.EndOfStream = page.Cursor == nil
	return page, err
}

// A time stays text, since timestamp_ms would lose its microseconds.
var knowledgeTypes = map[graph.Scalar]contract.KnowledgeType{
	graph.String: contract.KnowledgeUTF8, graph.Date: contract.KnowledgeUTF8, graph.Timestamp: contract.KnowledgeUTF8,
	graph.Int: contract.KnowledgeI64, graph.Long: contract.KnowledgeI64,
	graph.Float: contract.KnowledgeF64, graph.Double: contract.KnowledgeF64,
	graph.Bool: contract.KnowledgeBoolean, graph.Blob: contract.KnowledgeBinary,
}

func fieldOf(column graph.Property) contract.KnowledgeField {
	field := contract.KnowledgeField{
		Name: column.Name, DataType: knowledgeTypes[column.Type.Scalar], Nullable: column.Type.Nullable,
	}
	if column.Type.List {
		field.DataType = contract.KnowledgeJSON
	}
	return field
}
