package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/internal/warehouse/attached"
)

// catalogChoice is the flags that name an outside catalog.
type catalogChoice struct {
	command    *cobra.Command
	name       string
	properties []string
}

func catalogFlags(command *cobra.Command) *catalogChoice {
	c := &catalogChoice{command: command}
	command.Flags().StringVar(&c.name, "catalog", "",
		"your own Iceberg catalog: its `name` in .pyiceberg.yaml or the PYICEBERG_CATALOG__ variables, or a REST catalog's URL")
	command.Flags().StringArrayVar(&c.properties, "catalog-property", nil, "set one property of that catalog, as `KEY=VALUE`")
	return c
}

// chosen is false for a command that has no such flags.
func (c *catalogChoice) chosen() bool {
	return c != nil && (c.command.Flags().Changed("catalog") || len(c.properties) > 0)
}

func (c *catalogChoice) connection() (*attached.Connection, error) {
	if c.name == "" {
		return nil, usage("--catalog needs a catalog's name or URL")
	}
	connection := &attached.Connection{Name: c.name, Properties: map[string]string{}}
	for _, property := range c.properties {
		key, value, found := strings.Cut(property, "=")
		if !found || key == "" {
			// It is not quoted, since it may be a secret.
			return nil, usageError{errors.New("each --catalog-property is KEY=VALUE")}
		}
		connection.Properties[key] = value
	}
	return connection, nil
}

// siteFlags are graphFlags for a command that also works on an outside catalog.
func (a *app) siteFlags(command *cobra.Command) *target {
	t := a.graphFlags(command)
	t.catalog = catalogFlags(command)
	command.MarkFlagsMutuallyExclusive("catalog", "target")
	command.MarkFlagsMutuallyExclusive("catalog", "graph")
	return t
}
