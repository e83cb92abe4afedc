package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"strconv"

	"github.com/graphkeep/graphkeep/contract"
)

// Status describes the graph's tables.
func (g *Graph) Status(ctx context.Context) (contract.Status, error) {
	return call[contract.Status](ctx, g.client, http.MethodGet, g.path+"/status", nil)
}

// Verify checks the graph's tables against their files. A fault is in the result, and is no error.
func (g *Graph) Verify(ctx context.Context, request contract.VerifyRequest) (contract.Verification, error) {
	return call[contract.Verification](ctx, g.client, http.MethodPost, g.path+"/verify", request)
}

// Log lists main's retained commits, newest first.
func (g *Graph) Log(ctx context.Context) (contract.CommitList, error) {
	return call[contract.CommitList](ctx, g.client, http.MethodGet, g.path+"/commits", nil)
}

// Delete removes rows by id in one commit.
func (g *Graph) Delete(ctx context.Context, request contract.DeleteRequest) (contract.DeleteResult, error) {
	return call[contract.DeleteResult](ctx, g.client, http.MethodPost, g.path+"/delete", request)
}

// Rollback gives tables the rows that they had at an earlier commit, in a new one.
func (g *Graph) Rollback(ctx context.Context, request contract.RollbackRequest) (contract.RollbackResult, error) {
	return call[contract.RollbackResult](ctx, g.client, http.MethodPost, g.path+"/rollback", request)
}

// Schema reads the graph's node and edge types.
func (g *Graph) Schema(ctx context.Context) (contract.GraphSchema, error) {
	return call[contract.GraphSchema](ctx, g.client, http.MethodGet, g.path+"/schema", nil)
}

// Neighbors returns the far end of each of a node's edges.
func (g *Graph) Neighbors(ctx context.Context, request contract.NeighborsRequest) (contract.Neighbors, error) {
	return call[contract.Neighbors](ctx, g.client, http.MethodPost, g.path+"/neighbors", request)
}

// DryRun reports what an optimize would do.
func (g *Graph) DryRun(ctx context.Context, request contract.DryRunRequest) (contract.DryRun, error) {
	return call[contract.DryRun](ctx, g.client, http.MethodPost, g.path+"/optimize/dry-run", request)
}

// Get returns one row as a load line.
func (g *Graph) Get(ctx context.Context, request contract.GetRequest) ([]byte, error) {
	var line bytes.Buffer
	err := g.download(ctx, http.MethodPost, "/get", request, &line)
	return line.Bytes(), err
}

// Export writes the rows of one commit to out as load lines. After an error, what was written is not whole.
func (g *Graph) Export(ctx context.Context, request contract.ExportRequest, out io.Writer) error {
	return g.download(ctx, http.MethodPost, "/export", request, out)
}

func (g *Graph) download(ctx context.Context, method, route string, request any, out io.Writer) error {
	response, err := g.client.sendJSON(ctx, method, g.path+route, request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Close() }()
	if _, err := io.Copy(out, response); err != nil {
		return fmt.Errorf("the answer broke off, so the output is not whole: %w", err)
	}
	return nil
}

// LoadOptions adjusts a load. The zero value merges NDJSON in one commit.
type LoadOptions contract.LoadQuery

// File is one input of a load. If Name ends in .gz, the server decompresses it.
type File struct {
	Name   string
	Reader io.Reader
}

// Load streams files into the graph, one after another. If files yields an
// error, the commit under way does not happen.
func (g *Graph) Load(ctx context.Context, options LoadOptions, files iter.Seq2[File, error]) (contract.LoadResult, error) {
	query := url.Values{"batch_rows": {strconv.FormatUint(options.BatchRows, 10)}, "table": {options.Table}}
	for name, value := range map[string]string{
		"mode": string(options.Mode), "format": string(options.Format), "columns": options.Columns,
		"decimal": string(options.Decimal), "date_order": string(options.DateOrder), "idempotency_key": options.IdempotencyKey,
	} {
		if value != "" {
			query.Set(name, value)
		}
	}
	body, upload := io.Pipe()
	defer func() { _ = body.Close() }()
	form := multipart.NewWriter(upload)
	go func() { upload.CloseWithError(writeForm(form, files)) }()

	response, err := g.client.send(ctx, http.MethodPost, g.path+"/load?"+query.Encode(), form.FormDataContentType(), body)
	if err != nil {
		return contract.LoadResult{}, err
	}
	return decode[contract.LoadResult](response)
}

func writeForm(form *multipart.Writer, files iter.Seq2[File, error]) error {
	for file, err := range files {
		if err != nil {
			return err
		}
		part, err := form.CreatePart(textproto.MIMEHeader{
			"Content-Disposition": {mime.FormatMediaType("form-data", map[string]string{"name": "file", "filename": file.Name})},
		})
		if err != nil {
			return err
		}
		if _, err := io.Copy(part, file.Reader); err != nil {
			return err
		}
	}
	return form.Close()
}
