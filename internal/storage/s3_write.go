package storage

import (
	"bytes"
	"context"
	"io/fs"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	// An object of up to partBytes is one request. A larger one is sent in
	// parts, so a writer holds partsInFlight+1 of them at most.
	partBytes     = 8 << 20
	partsInFlight = 3
	maxParts      = 10_000
	abortTimeout  = 5 * time.Second
	// tidyingPatience is for removing what a failure left, while the caller waits to hear of that failure.
	tidyingPatience = time.Second

	errTooLarge fault.Condition = "a file on S3 can hold at most 78 GiB"
)

// Create implements Store. The name is new, so repeating a request does no harm.
func (s *S3) Create(ctx context.Context, key string) (Writer, error) {
	name, err := s.name(key)
	if err == nil {
		err = s.checkConditions(ctx)
	}
	if err != nil {
		return nil, err
	}
	w := &s3Writer{store: s, key: key, name: name}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.sending.SetLimit(partsInFlight)
	return w, nil
}

type s3Writer struct {
	store *S3
	key   string
	name  *string
	// ctx ends with the first failure, which is then its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc

	buffer []byte
	size   int64
	closed bool

	// upload is set while a multipart upload is open.
	upload   *string
	checksum types.ChecksumAlgorithm
	parts    []*types.CompletedPart
	sending  errgroup.Group
}

func (w *s3Writer) Write(p []byte) (n int, err error) {
	for n < len(p) && w.ctx.Err() == nil {
		if len(w.buffer) == partBytes {
			w.sendPart()
			w.buffer = make([]byte, 0, partBytes)
		}
		taken := min(len(p)-n, partBytes-len(w.buffer))
		w.buffer = append(w.buffer, p[n:n+taken]...)
		n += taken
	}
	w.size += int64(n)
	return n, context.Cause(w.ctx)
}

func (w *s3Writer) fail(err error) {
	if err != nil {
		w.cancel(w.store.failure(w.ctx, "write", w.key, err))
	}
}

func (w *s3Writer) sendPart() {
	client, bucket := w.store.client, &w.store.bucket
	if len(w.parts) == maxParts {
		w.fail(errTooLarge)
		return
	}
	if w.upload == nil {
		if client.Options().RequestChecksumCalculation != aws.RequestChecksumCalculationWhenRequired {
			w.checksum = types.ChecksumAlgorithmCrc32
		}
		input := &s3.CreateMultipartUploadInput{Bucket: bucket, Key: w.name, ChecksumAlgorithm: w.checksum}
		err := w.store.retry.Do(w.ctx, func() error {
			started, err := client.CreateMultipartUpload(w.ctx, input)
			if err == nil {
				w.upload = started.UploadId
			}
			return err
		})
		if err != nil {
			w.fail(err)
			return
		}
	}
	part := &types.CompletedPart{PartNumber: new(int32(len(w.parts) + 1))}
	w.parts = append(w.parts, part)
	upload, data := w.upload, w.buffer
	w.sending.Go(func() error {
		err := w.store.retry.Do(w.ctx, func() error {
			sent, err := client.UploadPart(w.ctx, &s3.UploadPartInput{
				Bucket: bucket, Key: w.name, UploadId: upload, PartNumber: part.PartNumber,
				ChecksumAlgorithm: w.checksum, Body: bytes.NewReader(data),
			})
			if err == nil {
				part.ETag, part.ChecksumCRC32 = sent.ETag, sent.ChecksumCRC32
			}
			return err
		})
		w.fail(err)
		return err
	})
}

func (w *s3Writer) sendWhole() error {
	return w.store.retry.Do(w.ctx, func() error {
		input := &s3.PutObjectInput{Bucket: &w.store.bucket, Key: w.name, Body: bytes.NewReader(w.buffer)}
		_, err := w.store.client.PutObject(w.ctx, input)
		return err
	})
}

func (w *s3Writer) Close() error {
	if w.closed {
		return nil
	}
	defer w.Abort()
	if w.upload == nil {
		w.fail(w.sendWhole())
	} else if w.sendPart(); w.sending.Wait() == nil {
		w.fail(w.complete())
	}
	err := context.Cause(w.ctx)
	w.closed = err == nil
	return err
}

func (w *s3Writer) complete() error {
	parts := make([]types.CompletedPart, len(w.parts))
	for i, part := range w.parts {
		parts[i] = *part
	}
	err := w.store.retry.Do(w.ctx, func() error {
		_, err := w.store.client.CompleteMultipartUpload(w.ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &w.store.bucket, Key: w.name, UploadId: w.upload,
			MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
		return err
	})
	// A repeat may find the upload gone because the first request completed it.
	if codeOf(err) == "NoSuchUpload" {
		if got, unread := w.store.get(w.ctx, w.key, new("bytes=-1")); unread == nil && got.size == w.size {
			err = nil
		}
	}
	if err == nil {
		w.upload = nil
	}
	return err
}

func (w *s3Writer) Abort() {
	w.cancel(fs.ErrClosed)
	_ = w.sending.Wait() // the object is being given up
	if w.buffer = nil; w.upload == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), abortTimeout)
	defer cancel()
	// If this fails, the parts wait for the bucket's lifecycle rule, like those of a killed process.
	_ = w.store.retry.Do(WithPatience(ctx, tidyingPatience), func() error {
		input := &s3.AbortMultipartUploadInput{Bucket: &w.store.bucket, Key: w.name, UploadId: w.upload}
		_, err := w.store.client.AbortMultipartUpload(ctx, input)
		return err
	})
	w.upload = nil
}
