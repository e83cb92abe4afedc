package client

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/graphkeep/graphkeep/contract"
)

// Register adopts an Iceberg table where it is, from a metadata file that the server may read. It creates the
// namespace if that is missing, and returns the location of the graph's own copy of the file.
// The table's former catalog must no longer be used for it.
func (g *Graph) Register(ctx context.Context, namespace []string, name, metadataFile string) (string, error) {
	// The catalog may take a plus for a space.
	levels := strings.ReplaceAll(url.QueryEscape(strings.Join(namespace, "\x1f")), "+", "%20")
	path := "/namespaces/" + levels + "/register"
	request := map[string]any{"name": name, "metadata-location": metadataFile}
	location, err := g.postToCatalog(ctx, path, request)
	if !isException(err, "NoSuchNamespaceException") {
		return location, err
	}
	_, err = g.postToCatalog(ctx, "/namespaces", map[string]any{"namespace": namespace})
	if err != nil && !isException(err, "AlreadyExistsException") {
		return "", err
	}
	return g.postToCatalog(ctx, path, request)
}

// postToCatalog calls a route of the graph's Iceberg catalog, and returns the metadata location in its answer, if any.
func (g *Graph) postToCatalog(ctx context.Context, path string, request map[string]any) (string, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return "", notSent(contract.CodeBadRequest, contract.RemedyFix, err)
	}
	path = "/iceberg/v1" + strings.TrimPrefix(g.path, "/graphs") + path
	response, err := g.client.do(ctx, http.MethodPost, path, jsonType, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", catalogRefusalOf(response)
	}
	answer, err := decode[struct {
		Location string `json:"metadata-location"`
	}](response.Body)
	return answer.Location, err
}

// catalogRefusal is a refusal with the name that Iceberg's REST specification gives it.
type catalogRefusal struct {
	error
	exception string
}

func (r catalogRefusal) Unwrap() error { return r.error }

func isException(err error, name string) bool {
	refusal, refused := errors.AsType[catalogRefusal](err)
	return refused && refusal.exception == name
}

// definiteRefusals holds, by status, the catalog's answers after which nothing has changed.
var definiteRefusals = map[int]struct {
	code   contract.ErrorCode
	remedy contract.Remedy
}{
	http.StatusBadRequest:            {contract.CodeBadRequest, contract.RemedyFix},
	http.StatusUnauthorized:          {contract.CodeUnauthorized, contract.RemedyFix},
	http.StatusForbidden:             {contract.CodeForbidden, contract.RemedyFix},
	http.StatusNotFound:              {contract.CodeNotFound, contract.RemedyFix},
	http.StatusConflict:              {contract.CodeConflict, contract.RemedyRefresh},
	http.StatusRequestEntityTooLarge: {contract.CodePayloadTooLarge, contract.RemedyFix},
	http.StatusTooManyRequests:       {contract.CodeTooManyRequests, contract.RemedyRetry},
	http.StatusServiceUnavailable:    {contract.CodeServiceUnavailable, contract.RemedyRetry},
}

func catalogRefusalOf(response *http.Response) error {
	answer, err := decode[struct {
		Error struct {
			Message string `json:"message"`
			Type    string `json:"type"`
		} `json:"error"`
	}](http.MaxBytesReader(nil, response.Body, maxRefusalBytes))
	if err != nil || answer.Error.Type == "" {
		return foreignAnswer(response)
	}
	refusal := &contract.Error{
		Message: answer.Error.Message, Code: contract.CodeOutcomeUnknown,
		Disposition: contract.Disposition{Effects: contract.EffectsUnknown, Action: contract.RemedyReconcile},
	}
	if known, definite := definiteRefusals[response.StatusCode]; definite {
		refusal.Code = known.code
		refusal.Disposition = contract.Disposition{Effects: contract.EffectsNone, Action: known.remedy}
	}
	return catalogRefusal{refusal, answer.Error.Type}
}
