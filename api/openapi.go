package api

import (
	"net/http"

	"github.com/graphkeep/graphkeep/contract/generated"
)

func serveOpenAPI(c *call) error {
	c.gin.Data(http.StatusOK, jsonType, []byte(generated.OpenAPI))
	return nil
}
