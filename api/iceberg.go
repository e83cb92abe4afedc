package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/catalog"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	icebergRoot = "/iceberg"
	// maxIcebergBodyBytes leaves room for a transaction over many wide tables.
	maxIcebergBodyBytes = 16 << 20
	// levelSeparator stands between a namespace's levels in a URL.
	levelSeparator = "\x1f"
)

// icebergCall is a request to one graph's catalog, by an actor who holds the route's action on the table in the path
// or, if that has none, on some table.
type icebergCall struct {
	*call
	catalog catalog.Catalog
	// named is the namespace and the table in the path.
	named catalog.Identifier
}

// icebergRoute is one route under a warehouse's prefix, spelt as the specification spells it.
type icebergRoute struct {
	method, path string
	action       access.Action
	handle       func(icebergCall) error
}

const (
	namespacePath = "/namespaces/{namespace}"
	tablePath     = namespacePath + "/tables/{table}"
)

var icebergRoutes = []icebergRoute{
	{http.MethodGet, "/namespaces", access.Read, icebergCall.listNamespaces},
	{http.MethodPost, "/namespaces", access.Change, icebergCall.createNamespace},
	{http.MethodGet, namespacePath, access.Read, icebergCall.loadNamespace},
	{http.MethodHead, namespacePath, access.Read, icebergCall.namespaceExists},
	{http.MethodDelete, namespacePath, access.Change, icebergCall.dropNamespace},
	{http.MethodPost, namespacePath + "/properties", access.Change, icebergCall.updateProperties},
	{http.MethodGet, namespacePath + "/tables", access.Read, icebergCall.listTables},
	{http.MethodPost, namespacePath + "/tables", access.Change, icebergCall.createTable},
	{http.MethodPost, namespacePath + "/register", access.Change, icebergCall.registerTable},
	{http.MethodGet, tablePath, access.Read, icebergCall.loadTable},
	{http.MethodHead, tablePath, access.Read, icebergCall.tableExists},
	{http.MethodPost, tablePath, access.Change, icebergCall.commitTable},
	{http.MethodDelete, tablePath, access.Change, icebergCall.dropTable},
	{http.MethodPost, "/tables/rename", access.Change, icebergCall.renameTable},
	{http.MethodPost, "/transactions/commit", access.Change, icebergCall.commitTransaction},
}

// icebergMetrics is not advertised, as reports are discarded. Older clients send them regardless.
var icebergMetrics = icebergRoute{http.MethodPost, tablePath + "/metrics", access.Read, icebergCall.tableExists}

// serveIceberg adds the routes of Apache Iceberg's REST catalog.
func (s *server) serveIceberg(router *gin.Engine) {
	router.GET(icebergRoot+"/v1/config", s.authenticated(s.icebergConfig))
	parameters := strings.NewReplacer("{", ":", "}", "")
	for _, route := range append(slices.Clone(icebergRoutes), icebergMetrics) {
		path := icebergRoot + "/v1/:prefix" + parameters.Replace(route.path)
		router.Handle(route.method, path, s.authenticated(func(c *call) error { return s.callIceberg(c, route) }))
	}
}

func (s *server) callIceberg(c *call, route icebergRoute) error {
	if err := s.openWarehouse(c, c.gin.Param("prefix")); err != nil {
		return err
	}
	if err := c.requireSome(route.action); err != nil {
		return err
	}
	request := icebergCall{call: c, catalog: catalog.Catalog{Graph: c.graph, Actor: c.actor}}
	named, err := request.resolve()
	if err != nil {
		return err
	}
	request.named = named
	if strings.HasPrefix(route.path, tablePath) {
		if err := c.requireKeys(route.action, named.Key()); err != nil {
			return err
		}
	}
	return route.handle(request)
}

func (s *server) openWarehouse(c *call, name string) error {
	if err := s.openGraph(c, name); err != nil {
		return catalog.NoSuchWarehouse.Mark(err)
	}
	return nil
}

// icebergConfig is every client's first request, so either of the catalog's actions permits it.
func (s *server) icebergConfig(c *call) error {
	usable := slices.DeleteFunc(c.state.GraphNames(), func(name string) bool {
		return !c.state.Policy.PermitsSome(access.Request{Actor: c.actor, Action: access.Read, Graph: name}) &&
			!c.state.Policy.PermitsSome(access.Request{Actor: c.actor, Action: access.Change, Graph: name})
	})
	name := c.gin.Query("warehouse")
	if name == "" {
		var err error
		if name, err = cluster.OnlyGraph(usable); err != nil {
			return fault.Invalid("set the client's warehouse to the name of a graph; you may use %d: %.300s",
				len(usable), strings.Join(usable, ", "))
		}
	}
	if err := s.openWarehouse(c, name); err != nil {
		return err
	}
	if !slices.Contains(usable, name) {
		return c.require(access.Read)
	}
	config := struct {
		Defaults  struct{} `json:"defaults"`
		Overrides struct {
			Prefix string `json:"prefix"`
		} `json:"overrides"`
		Endpoints []string `json:"endpoints"`
	}{}
	config.Overrides.Prefix = name
	for _, route := range icebergRoutes {
		config.Endpoints = append(config.Endpoints, route.method+" /v1/{prefix}"+route.path)
	}
	return c.result(config, nil)
}

// page reads the paging parameters. A client that sends neither gets everything.
func (c icebergCall) page() (page catalog.Page, err error) {
	page.Token = c.gin.Query("pageToken")
	if size, given := c.gin.GetQuery("pageSize"); given {
		if page.Size, err = strconv.Atoi(size); err != nil || page.Size < 1 {
			return page, fault.Invalid("pageSize must be a whole number from 1")
		}
	}
	return page, nil
}

func (c icebergCall) request(into any) error {
	if err := c.read(maxIcebergBodyBytes); err != nil {
		return err
	}
	return catalog.Decode(c.body, into)
}

// reply answers 200 with a call's result, in the JSON dialect of the Iceberg library's types.
func (c icebergCall) reply(body any, err error) error {
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return fmt.Errorf("encode the answer: %w", err)
	}
	c.gin.Data(http.StatusOK, jsonType, encoded)
	return nil
}

// done answers 204, unless the call failed.
func (c icebergCall) done(err error) error {
	if err == nil {
		c.gin.Status(http.StatusNoContent)
	}
	return err
}

// icebergError is the specification's IcebergErrorResponse.
type icebergError struct {
	Error struct {
		Message string            `json:"message"`
		Type    catalog.Exception `json:"type"`
		Code    int               `json:"code"`
	} `json:"error"`
}

var exceptionOf = map[contract.ErrorCode]catalog.Exception{
	contract.CodeUnauthorized:       "NotAuthorizedException",
	contract.CodeForbidden:          "ForbiddenException",
	contract.CodeNotFound:           "NotFoundException",
	contract.CodeMethodNotAllowed:   "UnsupportedOperationException",
	contract.CodeConflict:           catalog.CommitFailed,
	contract.CodeInternal:           "InternalServerError",
	contract.CodeOutcomeUnknown:     "CommitStateUnknownException",
	contract.CodeServiceUnavailable: "ServiceUnavailableException",
}

// errorAnswer returns the status and body of a failure, in the shape that the caller's route promises.
func (c *call) errorAnswer(err error, public *contract.Error) (int, any) {
	status := statusOf[public.Code]
	if !strings.HasPrefix(c.gin.Request.URL.Path, icebergRoot+"/") {
		return status, public
	}
	exception, _ := errors.AsType[catalog.Exception](err)
	if exception == catalog.Unprocessable {
		status = http.StatusUnprocessableEntity
	}
	var body icebergError
	body.Error.Message, body.Error.Code = public.Message, status
	body.Error.Type = cmp.Or(exception, exceptionOf[public.Code], "BadRequestException")
	if public.CorrelationID != "" {
		body.Error.Message += " (correlation id " + public.CorrelationID + ")"
	}
	return status, body
}
