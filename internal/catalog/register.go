package catalog

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse/native"
)

// Registration names the metadata file of a table to adopt.
type Registration struct {
	Name             string `json:"name"`
	MetadataLocation string `json:"metadata-location"`
	Overwrite        bool   `json:"overwrite"`
}

// Register adopts a table where it is. Only its metadata file is copied into the graph.
func (c Catalog) Register(ctx context.Context, n Namespace, request Registration) (Loaded, error) {
	id := Identifier{n, request.Name}
	if err := id.checkWritable(); err != nil {
		return Loaded{}, err
	}
	data, err := native.ReadMetadataFile(ctx, c.Graph, request.MetadataLocation)
	if err != nil {
		return Loaded{}, err
	}
	var metadata table.Metadata
	err = attempt(func() (err error) {
		metadata, err = parseMetadata(data)
		return err
	}, "the file is not valid Iceberg table metadata, plain or in gzip")
	if err != nil {
		return Loaded{}, err
	}
	if err := checkDate("the table's last change", lastChange(metadata)); err != nil {
		return Loaded{}, err
	}
	metadata, err = c.fit(ctx, metadata)
	if err != nil {
		return Loaded{}, err
	}
	// A long history is walked here, where no other writer waits for it.
	admitted, err := c.admit(ctx, id, nil, metadata)
	if err != nil {
		return Loaded{}, err
	}
	return c.add(ctx, admitted, func(head *graph.Commit) error {
		if err := c.checkFree(ctx, head, id); err != nil && (!request.Overwrite || !errors.Is(err, AlreadyExists)) {
			return err
		}
		return c.checkUnclaimed(ctx, head, id, metadata.TableUUID().String())
	})
}

// lastChange is the latest time that the table's next change will be compared with.
func lastChange(metadata table.Metadata) int64 {
	latest := metadata.LastUpdatedMillis()
	for entry := range metadata.SnapshotLogs() {
		latest = max(latest, entry.TimestampMs)
	}
	return latest
}

// fit makes the changes that another catalog's table, or an earlier state of one of ours, needs here.
func (c Catalog) fit(ctx context.Context, metadata table.Metadata) (table.Metadata, error) {
	var fitting []table.Update
	if metadata.TableUUID() == uuid.Nil {
		fitting = append(fitting, table.NewAssignUUIDUpdate(uuid.New()))
	}
	if native.DeletesOldMetadata(metadata) {
		restored, err := native.HasMetadata(ctx, c.Graph, metadata.TableUUID().String())
		if err != nil {
			return nil, err
		}
		// A client that still holds a later state would delete that state's metadata files, which have no archive.
		if restored {
			names := []string{table.MetadataDeleteAfterCommitEnabledKey}
			fitting = append(fitting, table.NewRemovePropertiesUpdate(names))
		}
	}
	if len(fitting) == 0 {
		return metadata, nil
	}
	err := attempt(func() (err error) {
		metadata, err = table.UpdateTableMetadata(metadata, fitting, "")
		return err
	}, "the table's metadata cannot be changed to suit this catalog")
	return metadata, err
}

var gzipMagic = []byte{0x1f, 0x8b}

// parseMetadata reads another catalog's metadata file.
func parseMetadata(data []byte) (table.Metadata, error) {
	if bytes.HasPrefix(data, gzipMagic) {
		inflated, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		data, err = io.ReadAll(io.LimitReader(inflated, tables.MaxMetadataBytes+1))
		if err != nil {
			return nil, err
		}
		if len(data) > tables.MaxMetadataBytes {
			return nil, fault.Invalid("the metadata file unpacks to more than %d MiB", tables.MaxMetadataBytes>>20)
		}
	}
	if err := checkJSON(data); err != nil {
		return nil, err
	}
	return parseEdited(data, dropLaterCounters)
}

// metadataFields are the top-level fields of a metadata file.
type metadataFields map[string]json.RawMessage

func parseEdited(data []byte, edit func(metadataFields)) (table.Metadata, error) {
	var fields metadataFields
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	edit(fields)
	edited, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return table.ParseMetadataBytes(edited)
}

// dropLaterCounters removes the counters of later format versions, which some writers
// leave in. Java passes over them, and the library would refuse the file.
func dropLaterCounters(fields metadataFields) {
	switch string(fields["format-version"]) {
	case "1":
		delete(fields, "last-sequence-number")
		delete(fields, "next-row-id")
	case "2":
		delete(fields, "next-row-id")
	}
}
