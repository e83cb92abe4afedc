package storage

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// The places where a request to S3 may name its bucket.
const (
	// AddressingAuto is the host name on Amazon S3, and the path on any other server.
	AddressingAuto    = "auto"
	AddressingPath    = "path"
	AddressingVirtual = "virtual"
)

type addressingKey struct{}

// WithAddressing sets how the stores that Connect opens under ctx name their buckets.
func WithAddressing(ctx context.Context, style string) context.Context {
	return context.WithValue(ctx, addressingKey{}, style)
}

func addressingOf(ctx context.Context) func(*s3.Options) {
	return func(o *s3.Options) {
		switch ctx.Value(addressingKey{}) {
		case AddressingPath:
			o.UsePathStyle = true
		case AddressingVirtual:
			o.UsePathStyle = false
		}
	}
}
