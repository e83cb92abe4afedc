package manifestfile

import (
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/tables/avrofile"
)

// EncodeFile returns the one Avro record that would add a file to a manifest of version 2 or 3.
func (p Partitioning) EncodeFile(version Version, file iceberg.DataFile) ([]byte, error) {
	values, err := p.valuesOf(file)
	if err != nil {
		return nil, err
	}
	form, err := p.form(version)
	if err != nil {
		return nil, err
	}
	return form.schema.Encode(&storedEntry[any]{Status: iceberg.EntryStatusADDED, Data: form.file(file, values)})
}

// DecodeFile reverses EncodeFile, for a file of that partition spec.
func (p Partitioning) DecodeFile(version Version, record []byte, specID int) (iceberg.DataFile, error) {
	form, err := p.form(version)
	if err != nil {
		return nil, err
	}
	var stored storedEntry[storedFile]
	if _, err := form.schema.Decode(record, &stored); err != nil {
		return nil, fmt.Errorf("decode a manifest entry: %w", err)
	}
	content := iceberg.ManifestContentDeletes
	if stored.Data.Content == iceberg.EntryContentData {
		content = iceberg.ManifestContentData
	}
	// The record is read as a manifest of its own, so that its values have the Go types of any other file's.
	data, err := deflate{}.Compress(record)
	if err != nil {
		return nil, err
	}
	c := container{Header: avrofile.Header{Magic: [4]byte([]byte(avrofile.Magic)), Meta: map[string][]byte{
		"avro.schema": []byte(form.schema.String()), "avro.codec": []byte(deflate{}.Name()),
		"format-version": fmt.Append(nil, int(version)), "content": []byte(content.String()),
	}}}
	c.blocks, err = blockSchema.Encode(&block{Count: 1, Data: data})
	if err != nil {
		return nil, err
	}
	listed := iceberg.NewManifestFile(int(version), "", 0, int32(specID), 0).Content(content).SequenceNum(0, 0).Build()
	decoded, err := decode(listed, c)
	if err != nil {
		return nil, fmt.Errorf("decode a manifest entry: %w", err)
	}
	return decoded.Entries[0].Data, nil
}
