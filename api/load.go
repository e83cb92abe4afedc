package api

import (
	"cmp"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
)

// acceptLoad authorizes a load and reads its query.
func (s *server) acceptLoad(c *call) (load dataset.Load, body io.Reader, err error) {
	if err := c.requireSome(access.Change); err != nil {
		return load, nil, err
	}
	query := struct {
		contract.LoadQuery
		Branch string `json:"branch"`
	}{contract.LoadQuery{Mode: contract.LoadMerge}, record.Branch}
	if err := c.query(&query); err != nil {
		return load, nil, err
	}
	if query.Branch != record.Branch {
		return load, nil, fault.Invalid(`the query has "branch", and a load goes to main`)
	}
	for _, key := range c.gin.Request.Header.Values("Idempotency-Key") {
		if key == "" || query.IdempotencyKey != "" && query.IdempotencyKey != key {
			return load, nil, fault.Invalid("Idempotency-Key is empty, or the request has two keys")
		}
		query.IdempotencyKey = key
	}
	load = dataset.Load{Actor: c.actor, LoadQuery: query.LoadQuery, TargetBytes: s.Settings.Optimize.TargetFileBytes}
	load.Authorize = func(key string) error { return c.mayChange(key) }
	if load.Table != "" {
		// A refusal need not wait for the whole file.
		err = load.Authorize(load.Table)
	}
	return load, stream{c, http.NewResponseController(c.gin.Writer)}, err
}

// loadNDJSON loads the body itself.
func (s *server) loadNDJSON(c *call) error {
	load, body, err := s.acceptLoad(c)
	if err != nil {
		return err
	}
	input := dataset.Input{Name: "body", Reader: body}
	switch c.gin.GetHeader("Content-Encoding") {
	case "", "identity":
	case "gzip":
		input.Name += ".gz"
	default:
		return fault.New(contract.CodeUnsupportedMediaType, "the only Content-Encoding taken is gzip")
	}
	return c.result(load.Run(c.ctx, c.graph, func(yield func(dataset.Input, error) bool) { yield(input, nil) }))
}

// loadFiles loads each part of a form as a file.
func (s *server) loadFiles(c *call) error {
	load, body, err := s.acceptLoad(c)
	if err != nil {
		return err
	}
	media, parameters, _ := mime.ParseMediaType(c.gin.GetHeader("Content-Type"))
	if media != "multipart/form-data" {
		return fault.New(contract.CodeUnsupportedMediaType,
			"send the files as multipart/form-data, or one NDJSON body to /load/ndjson")
	}
	parts := multipart.NewReader(body, parameters["boundary"])
	return c.result(load.Run(c.ctx, c.graph, func(yield func(dataset.Input, error) bool) {
		for {
			part, err := parts.NextRawPart()
			if err == io.EOF { //nolint:errorlint // a wrapped EOF is a form that was cut short
				return
			}
			if err != nil {
				yield(dataset.Input{}, fault.Invalid("the form is malformed or cut short"))
				return
			}
			// FileName would drop the directories, which tell two files of one name apart.
			_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
			if !yield(dataset.Input{Name: cmp.Or(disposition["filename"], part.FormName()), Reader: part}, nil) {
				return
			}
		}
	}))
}
