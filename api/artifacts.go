package api

import (
	"net/http"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/dataset"
)

func (s *server) putArtifact(c *call) error {
	if err := c.requireSome(access.Change); err != nil {
		return err
	}
	var query contract.ArtifactQuery
	if err := c.query(&query); err != nil {
		return err
	}
	if err := dataset.CheckArtifactSize(c.gin.Request.ContentLength); err != nil {
		return err
	}
	body := stream{c, http.NewResponseController(c.gin.Writer)}
	return c.result(dataset.PutArtifact(c.ctx, c.graph, body, query.Digest))
}

func (s *server) getArtifact(c *call) error {
	if err := c.requireSome(access.Change); err != nil {
		return err
	}
	c.gin.Header("Content-Type", contract.MediaBytes)
	c.gin.Header("X-Content-Type-Options", "nosniff")
	out := stream{c, http.NewResponseController(c.gin.Writer)}
	defer out.end()
	return dataset.GetArtifact(c.ctx, c.graph, c.gin.Param("digest"), out)
}
