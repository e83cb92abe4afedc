package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/metrics"
)

// maxBodyBytes bounds a JSON request.
const maxBodyBytes = contract.MaxRequestBytes

const (
	jsonType   = contract.MediaJSON
	ndjsonType = contract.MediaNDJSON
)

// call is one request, with what is known of it so far.
type call struct {
	gin *gin.Context
	ctx context.Context

	actor string
	state *cluster.State
	// site is set on the routes under a graph or an attached catalog, and graph on those that only a graph has.
	site  cluster.Site
	graph *graph.Graph
	body  []byte
}

type handler func(*call) error

// open serves a route that needs no token.
func (s *server) open(handle handler) gin.HandlerFunc {
	return func(g *gin.Context) {
		c := &call{gin: g, ctx: g.Request.Context()}
		if err := handle(c); err != nil {
			s.fail(c, err)
		}
	}
}

// identify finds the call's actor from its token.
func (s *server) identify(c *call) (err error) {
	scheme, token, _ := strings.Cut(c.gin.GetHeader("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return access.ErrUnknownToken
	}
	c.actor, err = s.Tokens.Actor(c.ctx, strings.TrimSpace(token))
	return err
}

// authenticated serves a route to the holder of a token.
func (s *server) authenticated(handle handler) gin.HandlerFunc {
	return s.open(func(c *call) (err error) {
		if err := s.identify(c); err != nil {
			return err
		}
		if c.state, err = s.Cluster.State(c.ctx); err != nil {
			return err
		}
		return handle(c)
	})
}

// onSite serves a route under /graphs/:graph, for a graph or an attached catalog.
func (s *server) onSite(handle handler) gin.HandlerFunc {
	return s.authenticated(func(c *call) (err error) {
		if c.site, err = s.Cluster.Site(c.state, c.gin.Param("graph")); err != nil {
			return err
		}
		return handle(c)
	})
}

// onGraph is onSite for a route that only a graph has.
func (s *server) onGraph(handle handler) gin.HandlerFunc {
	return s.authenticated(func(c *call) error {
		if err := s.openGraph(c, c.gin.Param("graph")); err != nil {
			return err
		}
		return handle(c)
	})
}

func (s *server) openGraph(c *call, name string) (err error) {
	if c.graph, err = s.Cluster.Graph(c.state, name); err == nil {
		c.site = s.Cluster.SiteAt(c.state, name, c.graph.Lifetime)
	}
	return err
}

// read takes in a body of at most limit bytes.
func (c *call) read(limit int64) (err error) {
	if c.gin.Request.ContentLength <= limit {
		c.body, err = io.ReadAll(io.LimitReader(c.gin.Request.Body, limit+1))
	}
	if err != nil {
		return fault.Invalid("the body did not arrive whole within %s", bodyTimeout)
	}
	if max(c.gin.Request.ContentLength, int64(len(c.body))) > limit {
		return fault.New(contract.CodePayloadTooLarge, "the body is larger than the limit of %d MiB", limit>>20)
	}
	return nil
}

// decode reads the body, which read has taken in, strictly into request.
func (c *call) decode(request any) error {
	if media, _, _ := mime.ParseMediaType(c.gin.GetHeader("Content-Type")); media != jsonType {
		return fault.New(contract.CodeUnsupportedMediaType, "send the body with Content-Type: %s", jsonType)
	}
	if err := contract.Decode(c.body, request); err != nil {
		return fault.Invalid("%s", fault.Cut(err.Error()))
	}
	return nil
}

// accept reads and decodes a JSON request, of a caller who holds the action on some table.
// No body stands for an empty object.
func (c *call) accept(action access.Action, request any) error {
	if err := c.read(maxBodyBytes); err != nil {
		return err
	}
	if err := c.requireSome(action); err != nil {
		return err
	}
	if len(c.body) == 0 {
		c.body = []byte("{}")
		c.gin.Request.Header.Set("Content-Type", jsonType)
	}
	return c.decode(request)
}

func (c *call) answer(status int, body any) error {
	encoded, err := json.Marshal(body, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("encode the answer: %w", err)
	}
	c.gin.Data(status, jsonType, append(encoded, '\n'))
	return nil
}

// result answers 200 with a call's result, unless the call failed.
func (c *call) result(body any, err error) error {
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, body)
}

// observe counts and logs each request by its route, never by its path or headers, and turns a panic into a 500.
func (s *server) observe(g *gin.Context) {
	started := time.Now()
	defer func() {
		if cause := recover(); cause != nil {
			if err, ok := cause.(error); ok && errors.Is(err, http.ErrAbortHandler) {
				panic(cause)
			}
			s.fail(&call{gin: g, ctx: g.Request.Context()}, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
		metrics.CountRequest(g.Request.Method, g.FullPath(), g.Writer.Status(), time.Since(started))
		s.Log.DebugContext(g.Request.Context(), "request",
			"route", g.FullPath(), "status", g.Writer.Status(), "duration", time.Since(started))
	}()
	g.Next()
}
