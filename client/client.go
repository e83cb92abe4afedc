// Package client is the Go client of a Graphkeep server. A refusal is returned
// as a *contract.Error.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/graphkeep/graphkeep/contract"
)

const (
	jsonType        = contract.MediaJSON
	maxRefusalBytes = 1 << 20
)

// Client talks to one server. It is safe for concurrent use.
type Client struct {
	base  string
	token string
	http  *http.Client
}

// Option adjusts a Client.
type Option func(*Client)

// WithHTTPClient sends requests through the given client.
func WithHTTPClient(client *http.Client) Option { return func(c *Client) { c.http = client } }

// New returns a client of the server at baseURL that presents a bearer token.
func New(baseURL, token string, options ...Option) *Client {
	c := &Client{base: strings.TrimRight(baseURL, "/"), token: token, http: &http.Client{
		// Following a redirect would turn a submission into a GET, or send it twice.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, option := range options {
		option(c)
	}
	return c
}

// Graphs lists the graphs on which the caller holds any action.
func (c *Client) Graphs(ctx context.Context) (contract.GraphList, error) {
	return call[contract.GraphList](ctx, c, http.MethodGet, "/graphs", nil)
}

// Apply makes the cluster what the request declares.
func (c *Client) Apply(ctx context.Context, request contract.DeploymentRequest) (contract.DeploymentResult, error) {
	return call[contract.DeploymentResult](ctx, c, http.MethodPost, "/cluster/deployments", request)
}

// call sends request as JSON, unless it is nil, and decodes the answer.
func call[T any](ctx context.Context, c *Client, method, path string, request any) (answer T, err error) {
	response, err := c.sendJSON(ctx, method, path, request)
	if err != nil {
		return answer, err
	}
	return decode[T](response)
}

// decode accepts fields that it does not know, which a newer server may add.
func decode[T any](response io.ReadCloser) (answer T, err error) {
	defer func() { _ = response.Close() }()
	if err := json.UnmarshalRead(response, &answer); err != nil {
		return answer, fmt.Errorf("read the server's answer: %w", err)
	}
	return answer, nil
}

func (c *Client) sendJSON(ctx context.Context, method, path string, request any) (io.ReadCloser, error) {
	if request == nil {
		return c.send(ctx, method, path, "", nil)
	}
	body, err := contract.Encode(request)
	if err != nil {
		return nil, notSent(contract.CodeBadRequest, contract.RemedyFix, err)
	}
	return c.send(ctx, method, path, jsonType, bytes.NewReader(body))
}

// send returns the body of a successful answer, which the caller closes.
func (c *Client) send(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	response, err := c.do(ctx, method, path, contentType, body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	return nil, refusalOf(response)
}

// do returns any answer, whose body the caller closes.
func (c *Client) do(ctx context.Context, method, path, contentType string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, notSent(contract.CodeBadRequest, contract.RemedyFix, err)
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	response, err := c.http.Do(request)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return nil, notSent(contract.CodeServiceUnavailable, contract.RemedyRetry, fmt.Errorf("the server cannot be reached; check its URL, and that it is running: %w", failure))
	} else if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, notSent(contract.CodeBadRequest, contract.RemedyFix, err)
	}
	return response, err
}

// notSent describes a request that certainly did not reach the server.
func notSent(code contract.ErrorCode, remedy contract.Remedy, cause error) error {
	return &contract.Error{Message: cause.Error(), Code: code, Disposition: contract.Disposition{Effects: contract.EffectsNone, Action: remedy}}
}

func refusalOf(response *http.Response) error {
	refusal, err := decode[contract.Error](http.MaxBytesReader(nil, response.Body, maxRefusalBytes))
	if err == nil && refusal.Code != "" {
		return &refusal
	}
	return foreignAnswer(response)
}

func foreignAnswer(response *http.Response) error {
	foreign := fmt.Errorf("the answer was %s, and did not come from Graphkeep; check the URL and any proxy", response.Status)
	if response.StatusCode < http.StatusInternalServerError && response.StatusCode != http.StatusRequestTimeout {
		return notSent(contract.CodeBadRequest, contract.RemedyFix, foreign)
	}
	return foreign
}

// Graph is a client of one graph.
type Graph struct {
	client     *Client
	name, path string
}

// Graph returns the client of the graph with a name.
func (c *Client) Graph(name string) *Graph { return &Graph{c, name, "/graphs/" + url.PathEscape(name)} }
