package api

import (
	"net/http"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// retryAfterSeconds is the pause suggested to a caller who found the slot busy.
const retryAfterSeconds = "5"

var statusOf = map[contract.ErrorCode]int{
	contract.CodeBadRequest:           http.StatusBadRequest,
	contract.CodeUnauthorized:         http.StatusUnauthorized,
	contract.CodeForbidden:            http.StatusForbidden,
	contract.CodeNotFound:             http.StatusNotFound,
	contract.CodeMethodNotAllowed:     http.StatusMethodNotAllowed,
	contract.CodeConflict:             http.StatusConflict,
	contract.CodePayloadTooLarge:      http.StatusRequestEntityTooLarge,
	contract.CodeUnsupportedMediaType: http.StatusUnsupportedMediaType,
	contract.CodeTooManyRequests:      http.StatusTooManyRequests,
	contract.CodeInternal:             http.StatusInternalServerError,
	contract.CodeOutcomeUnknown:       http.StatusInternalServerError,
	contract.CodeServiceUnavailable:   http.StatusServiceUnavailable,
}

func (s *server) fail(c *call, err error) {
	public := fault.Public(err)
	if c.ctx.Err() == nil {
		public = fault.Report(c.ctx, s.Log, err)
	}
	if c.gin.Writer.Written() {
		// Only a broken connection tells the caller that a stream is not whole.
		panic(http.ErrAbortHandler)
	}
	switch public.Code {
	case contract.CodeUnauthorized:
		c.gin.Header("WWW-Authenticate", `Bearer realm="graphkeep"`)
	case contract.CodeTooManyRequests:
		c.gin.Header("Retry-After", retryAfterSeconds)
	}
	c.gin.Header("Content-Type", jsonType)
	_ = c.answer(c.errorAnswer(err, public)) // an Error always encodes
}
