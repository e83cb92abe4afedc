package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/apache/iceberg-go/table"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// maxNesting bounds JSON from a client. Each level of a nested column takes up to three.
const maxNesting = 128

// attempt runs the Iceberg library on a client's input, which work must have in memory. If that fails, the client is
// told the given words, and then the library's without any path. What a panic says goes only to the log.
func attempt(work func() error, format string, args ...any) (err error) {
	words := fmt.Sprintf(format, args...)
	defer func() {
		if cause := recover(); cause != nil {
			err = fault.Because(fault.Invalid("%s", words), fmt.Errorf("panic: %v", cause))
		}
	}()
	err = work()
	if _, public := errors.AsType[*contract.Error](err); err == nil || public {
		return err
	}
	return fault.Because(fault.Invalid("%s (%s)", words, fault.WithoutPaths(err.Error())), err)
}

func checkJSON(data []byte) error {
	for decoder := jsontext.NewDecoder(bytes.NewReader(data)); decoder.StackDepth() <= maxNesting; {
		if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fault.Invalid("the JSON is malformed, or repeats a field, after byte %d", decoder.InputOffset())
		}
	}
	return fault.Invalid("the JSON is nested deeper than the limit of %d", maxNesting)
}

// Decode reads a request. It passes over unknown fields, as the specification grows by adding them.
func Decode(data []byte, request any) error {
	if err := checkJSON(data); err != nil {
		return err
	}
	return attempt(func() error {
		err := json.Unmarshal(data, request)
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" && !fault.Is(err, contract.CodeBadRequest) {
			return fault.Invalid("field %.80q has the wrong type", mismatch.Field)
		}
		return err
	}, "the body is not the request that Iceberg's REST specification gives for this route")
}

// requirement is a condition on a table at the head.
type requirement struct {
	table.Requirement
	// ref is the branch or tag that it is about, if any.
	ref string
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *requirement) UnmarshalJSON(data []byte) error {
	var wire struct {
		Type       string `json:"type"`
		Ref        string `json:"ref"`
		SnapshotID *int64 `json:"snapshot-id"`
	}
	err := json.Unmarshal(data, &wire)
	return attempt(func() error {
		r.ref = wire.Ref
		if err == nil && wire.Type == "assert-ref-snapshot-id" && wire.Ref != "" {
			// Some clients leave a null snapshot id out, which the library's parser refuses.
			r.Requirement = table.AssertRefSnapshotID(wire.Ref, wire.SnapshotID)
		} else if err == nil {
			r.Requirement, err = table.ParseRequirementBytes(data)
		}
		return err
	}, "requirement %.60q is unknown or malformed", wire.Type)
}

// update is one step of a change. Applying the library's form of it can modify
// that form, so each attempt at a commit parses its own.
type update struct {
	Action        string `json:"action"`
	FormatVersion int    `json:"format-version"`
	Snapshot      struct {
		ID          int64  `json:"snapshot-id"`
		Parent      *int64 `json:"parent-snapshot-id"`
		Sequence    int64  `json:"sequence-number"`
		TimestampMS int64  `json:"timestamp-ms"`
		FirstRowID  *int64 `json:"first-row-id"`
	} `json:"snapshot"`

	text string
}

// UnmarshalJSON implements json.Unmarshaler.
func (u *update) UnmarshalJSON(data []byte) error {
	type fields update
	u.text = string(data)
	err := json.Unmarshal(data, (*fields)(u))
	return attempt(func() error {
		if err == nil {
			_, err = u.parse()
		}
		return err
	}, "update %.60q is unknown or malformed", u.Action)
}

func (u *update) parse() (table.Update, error) {
	var parsed table.Updates
	if err := json.Unmarshal([]byte("["+u.text+"]"), &parsed); err != nil {
		return nil, err
	}
	return parsed[0], nil
}
