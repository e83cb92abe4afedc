// Package generated holds what go generate derives from the declarations in package contract.
package generated

import _ "embed"

// OpenAPI is the OpenAPI 3.1 document of a server.
//
//go:embed openapi.json
var OpenAPI string
