package api

import (
	"regexp"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
)

func TestTheRouterServesExactlyTheDeclaredRoutes(t *testing.T) {
	var declared, served []string
	for _, route := range contract.Routes() {
		declared = append(declared, route.Verb+" "+route.Path)
	}
	for _, route := range (&server{}).routes().(*gin.Engine).Routes() {
		if !regexp.MustCompile(`^/(metrics|iceberg.*|ui.*|)$`).MatchString(route.Path) {
			served = append(served, route.Method+" "+regexp.MustCompile(`:(\w+)`).ReplaceAllString(route.Path, "{$1}"))
		}
	}
	require.ElementsMatch(t, declared, served, "declare each route in contract/routes.go, and run go generate ./...")
}

func TestEveryErrorCodeHasAStatus(t *testing.T) {
	for _, code := range contract.ErrorCode("").Values() {
		require.Contains(t, statusOf, contract.ErrorCode(code))
	}
}
