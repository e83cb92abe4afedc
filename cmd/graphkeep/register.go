package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphkeep/graphkeep/internal/catalog"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/tablekey"
)

const allowedPrefixesSetting = "GRAPHKEEP_ICEBERG_ALLOWED_PREFIXES"

// registered is the result of register.
type registered struct {
	Graph   string `json:"graph"`
	TypeKey string `json:"type_key"`
	// MetadataLocation is the graph's own copy of the metadata file.
	MetadataLocation string `json:"metadata_location"`
}

func (a *app) register() *cobra.Command {
	command := &cobra.Command{
		Use:   "register METADATA_FILE",
		Short: "Move an Iceberg table into a graph's catalog, leaving its files where they are",
		Long: "The file is the table's current metadata, under a prefix in " + allowedPrefixesSetting + ".\n" +
			"A missing namespace is created. The table's former catalog must no longer be used for it; to maintain\n" +
			"a table in the catalog that it has, use --catalog on optimize and cleanup.",
		Example: "  graphkeep register --target ./data --table db.orders s3://lake/orders/metadata/v7.metadata.json",
		Args:    cobra.ExactArgs(1),
	}
	t := a.graphFlags(command)
	table := command.Flags().String("table", "", "the table's `key` in the graph, such as db:orders or db.orders")
	mandatory(command, "table")
	command.RunE = t.onGraph(func(ctx context.Context, g graphData, args []string) error {
		namespace, name, err := splitTable(*table)
		if err != nil {
			return err
		}
		file, err := absolute(args[0])
		if err != nil {
			return err
		}
		location, err := g.Register(ctx, namespace, name, file)
		if err != nil {
			return t.withPrefixAdvice(err, file)
		}
		result := registered{Graph: t.graph, TypeKey: tablekey.Of(namespace, name), MetadataLocation: location}
		a.say("warning: the former catalog of %s must no longer be used for it, to write or to clean up: "+
			"neither catalog sees the other's commits, and either could delete files that the other needs",
			cell(result.TypeKey))
		return a.print(result, func(p page) { p.line("registered %s in graph %s", cell(result.TypeKey), result.Graph) })
	})
	return command
}

// splitTable takes a key, or a name as SQL writes it.
func splitTable(text string) (namespace []string, name string, _ error) {
	key := text
	if dot := strings.LastIndex(text, "."); dot >= 0 && !strings.Contains(text, ":") {
		key = text[:dot] + ":" + text[dot+1:]
	}
	namespace, name = tablekey.Split(key)
	if name == "" || slices.Contains(namespace, "") {
		return nil, "", usage("--table needs a namespace and a name, as in db:orders or db.orders, and not %q", text)
	}
	return namespace, name, nil
}

// absolute leaves a URL as it is.
func absolute(location string) (string, error) {
	if strings.Contains(location, "://") || strings.HasPrefix(location, "file:/") {
		return location, nil
	}
	return filepath.Abs(location)
}

// withPrefixAdvice adds what to set, if a registration was refused for where the table is.
func (t *target) withPrefixAdvice(err error, file string) error {
	if !strings.Contains(err.Error(), allowedPrefixesSetting) {
		return err
	}
	directory := strings.TrimSuffix(file[:strings.LastIndex(file, "/")], "/metadata")
	who := "this command, and for every other that works on the root"
	if t.served() {
		who = "the server and its workers"
	}
	return fmt.Errorf("%w; set %s to directories or URLs that hold all the table's files, such as %s, for %s",
		err, allowedPrefixesSetting, directory, who)
}

// Register tries the table first, so that a file which is refused leaves no namespace behind.
func (d *direct) Register(ctx context.Context, namespace []string, name, metadataFile string) (string, error) {
	c := catalog.Catalog{Graph: d.site.Graph, Actor: directActor}
	request := catalog.Registration{Name: name, MetadataLocation: metadataFile}
	loaded, err := c.Register(ctx, namespace, request)
	if errors.Is(err, catalog.NoSuchNamespace) {
		err = c.CreateNamespace(ctx, namespace, nil)
		if err == nil || errors.Is(err, catalog.AlreadyExists) {
			loaded, err = c.Register(ctx, namespace, request)
		}
	}
	if _, named := errors.AsType[catalog.Exception](err); named {
		// The name is for Iceberg's clients.
		return "", fault.Public(err)
	}
	return loaded.MetadataLocation, err
}
