package dataset

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/budget"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// No commit reaches an artifact, so cleanup deletes it once its grace has passed. Each upload is an object of its own
// under the digest: a cleanup that has condemned an earlier copy cannot take the new one.

func artifactDirectory(digest string) string { return "artifacts/" + digest + "/" }

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func parseDigest(text string) (string, error) {
	sum, err := hex.DecodeString(strings.TrimPrefix(text, "sha256:"))
	if err != nil || len(sum) != sha256.Size {
		return "", fault.Invalid("a digest is the 64 hexadecimal digits of a SHA-256")
	}
	return hex.EncodeToString(sum), nil
}

// PutArtifact stores content durably. If expected is not empty, the content must have that digest.
func PutArtifact(ctx context.Context, g *graph.Graph, content io.Reader, expected string) (contract.Artifact, error) {
	hash := sha256.New()
	file, release, err := spool(io.TeeReader(io.LimitReader(content, contract.MaxArtifactBytes+1), hash))
	if err != nil {
		return contract.Artifact{}, err
	}
	defer release()
	digest := hex.EncodeToString(hash.Sum(nil))
	if err := CheckArtifactSize(file.Size()); err != nil {
		return contract.Artifact{}, err
	}
	if claimed, _ := parseDigest(expected); expected != "" && claimed != digest {
		return contract.Artifact{}, fault.Invalid("the body's SHA-256 is %s, which is not the digest in the query", digest)
	}
	if err := copyTo(ctx, g.Store, artifactDirectory(digest)+graph.NewID(), file); err != nil {
		return contract.Artifact{}, fault.Internal(err, "the artifact cannot be stored")
	}
	return contract.Artifact{
		ArtifactID: digest, Digest: digest, ContentRef: contract.ArtifactPrefix + digest, ByteLength: uint64(file.Size()),
		TenantID: g.Name, MediaType: contract.MediaBytes, Classification: contract.ClassInternal,
		CreatedAtMS: uint64(time.Now().UnixMilli()),
	}, nil
}

// CheckArtifactSize refuses a size that is over the limit.
func CheckArtifactSize(size int64) error {
	if size > contract.MaxArtifactBytes {
		return fault.New(contract.CodePayloadTooLarge,
			"the artifact is larger than the limit of %d MiB", contract.MaxArtifactBytes>>20)
	}
	return nil
}

func copyTo(ctx context.Context, store storage.Store, key string, content io.Reader) error {
	w, err := store.Create(ctx, key)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := io.Copy(w, content); err != nil {
		return err
	}
	if err := w.Close(); err != nil {
		return err
	}
	return store.Sync(ctx, []string{key})
}

// GetArtifact writes an artifact to out, once it has passed the check of its digest.
func GetArtifact(ctx context.Context, g *graph.Graph, digest string, out io.Writer) error {
	release := func() {}
	defer func() { release() }()
	content, err := readArtifact(ctx, g, digest, func(size int64) error {
		release()
		release = func() {}
		_, taken, err := budget.Exports.Take(ctx, size)
		if err == nil {
			release = taken
		}
		return err
	})
	if err == nil {
		_, err = out.Write(content)
	}
	return err
}

// readArtifact returns a sound copy. It calls reserve before it reads each.
func readArtifact(ctx context.Context, g *graph.Graph, digest string, reserve func(size int64) error) ([]byte, error) {
	digest, err := parseDigest(digest)
	if err != nil {
		return nil, err
	}
	for object, err := range g.Store.List(ctx, artifactDirectory(digest)) {
		if err == nil {
			err = reserve(object.Size)
		}
		var content []byte
		if err == nil {
			content, err = g.Store.Read(ctx, object.Key)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, fault.Internal(err, "the artifact cannot be read")
		case digestOf(content) == digest:
			return content, nil
		default:
			slog.WarnContext(ctx, "a copy of an artifact is damaged or not whole", "key", object.Key)
		}
	}
	return nil, fault.NotFound("the graph has no sound artifact %s; a cleanup may have deleted it, so upload it again",
		digest)
}
