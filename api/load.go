package api

import (
	"cmp"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"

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
	load = dataset.Load{Actor: c.actor, Mode: contract.LoadMerge, TargetBytes: s.Settings.Optimize.TargetFileBytes}
	query, err := url.ParseQuery(c.gin.Request.URL.RawQuery)
	if err != nil {
		return load, nil, fault.Invalid("the query cannot be parsed")
	}
	for name, values := range query {
		switch {
		case len(values) > 1:
			return load, nil, fault.Invalid("the query has %.40q twice", name)
		case name == "mode":
			load.Mode = contract.LoadMode(values[0])
		case name == "table":
			load.Table = values[0]
		case name == "batch_rows":
			if load.BatchRows, err = strconv.ParseUint(values[0], 10, 64); err != nil {
				return load, nil, fault.Invalid("batch_rows is not a whole number")
			}
		case name == "branch" && values[0] == record.Branch:
		default:
			return load, nil, fault.Invalid(
				"the query has %.40q; a load takes mode, batch_rows and table, and goes to main", name)
		}
	}
	load.Authorize = func(key string) error { return c.requireKeys(access.Change, key) }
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
