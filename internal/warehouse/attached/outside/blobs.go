package outside

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	// uploadBlock is how much of an object is sent at once, and uploadTries how often an SDK sends it.
	uploadBlock = 8 << 20
	uploadTries = 10
	// deleteWidth is how many objects are deleted at once.
	deleteWidth = 16
	listingPage = 1000
)

// The causes that a record may name.
const (
	errStoreNoCredentials fault.Condition = "no credentials for the object store could be obtained"
	errStoreRejected      fault.Condition = "the object store rejected the credentials"
	errStoreDenied        fault.Condition = "the object store denied access"
	errStoreNoBucket      fault.Condition = "the bucket or container does not exist"
	errStoreFailing       fault.Condition = "the object store is failing or overloaded"
	errStoreUnreachable   fault.Condition = "the object store did not answer"
	errStoreMisdirected   fault.Condition = "the object store's address is not known, or not trusted"
)

// blobService is a bucket of GCS or a container of Azure. Only upload repeats a request.
//
// It is not gocloud's Bucket, which on Azure renames an object with a percent sign, as partition paths often have.
type blobService interface {
	size(ctx context.Context, key string) (int64, error)
	// download reads a range, or all with a length of -1. It also returns the size of the whole.
	download(ctx context.Context, key string, offset, length int64) (io.ReadCloser, int64, error)
	// upload makes no object unless content is read to its end.
	upload(ctx context.Context, key string, content io.Reader) error
	page(ctx context.Context, prefix, token string) (objects []storage.Object, next string, err error)
	remove(ctx context.Context, key string) error
	// cause returns what an answer of the service means, or nil if err is no answer.
	cause(err error) error
}

// blobs is storage.Objects on a blobService.
type blobs struct {
	service blobService
	// root is the bucket's location.
	root    string
	secrets secrets
	retrier *storage.Retrier
}

func newBlobs(service blobService, root string, a access) *blobs {
	passing := func(err error, _ int) bool { return isAny(err, errStoreFailing, errStoreUnreachable) }
	return &blobs{service, root, secretsIn(a.properties), storage.NewRetrier(storage.ObjectStore, passing)}
}

// statusCause is what a status means on both services. It is nil for one that says nothing in particular.
func statusCause(status int) error {
	switch {
	case status == http.StatusUnauthorized:
		return errStoreRejected
	case status == http.StatusForbidden:
		return errStoreDenied
	case status == http.StatusNotImplemented:
		return nil
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests,
		status >= http.StatusInternalServerError:
		return errStoreFailing
	}
	return nil
}

func (b *blobs) causeOf(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if condition, ok := errors.AsType[fault.Condition](err); ok {
		return condition
	}
	if cause := b.service.cause(err); cause != nil {
		return cause
	}
	switch named := networkFault(err); {
	case isAny(named, errNoHost, errUntrusted, errHandshake):
		return errStoreMisdirected
	case errors.Is(named, errUnreachable):
		return errStoreUnreachable
	}
	return nil
}

// failure keeps only the text of an SDK's error, in which a missing key file would pass for a missing object.
func (b *blobs) failure(ctx context.Context, action, key string, err error) error {
	if err == nil {
		return nil
	}
	words := fault.Cut(strings.Join(strings.Fields(b.secrets.scrub(err.Error())), " "))
	cause := b.causeOf(ctx, err)
	if cause == nil {
		return fmt.Errorf("%s %s: %s", action, b.Location(key), words)
	}
	return fmt.Errorf("%s %s: %w (%s)", action, b.Location(key), cause, words)
}

func (b *blobs) do(ctx context.Context, action, key string, send func() error) error {
	return b.retrier.Do(ctx, func() error { return b.failure(ctx, action, key, send()) })
}

func isBlobKey(key string) bool { return key != "" && !strings.HasSuffix(key, "/") }

// checkKeys keeps a request for an object from becoming one for its bucket.
func checkKeys(keys ...string) error {
	for _, key := range keys {
		if !isBlobKey(key) {
			return fmt.Errorf("key %q: %w", key, fs.ErrInvalid)
		}
	}
	return nil
}

// Location implements storage.Objects.
func (b *blobs) Location(key string) string { return strings.TrimSuffix(b.root+"/"+key, "/") }

func (b *blobs) fetch(ctx context.Context, key string, offset, length int64) (data []byte, size int64, err error) {
	err = b.do(ctx, "get", key, func() error {
		body, whole, err := b.service.download(ctx, key, offset, length)
		if err != nil {
			return err
		}
		size = whole
		data, err = io.ReadAll(body)
		_ = body.Close() // the read has the error
		if err != nil {
			return because(errStoreUnreachable, err)
		}
		return nil
	})
	return data, size, err
}

// Read implements storage.Objects.
func (b *blobs) Read(ctx context.Context, key string) ([]byte, error) {
	err := checkKeys(key)
	if err != nil {
		return nil, err
	}
	data, _, err := b.fetch(ctx, key, 0, -1)
	return data, err
}

// Open implements storage.Objects.
func (b *blobs) Open(ctx context.Context, key string) (storage.Reader, error) {
	err := checkKeys(key)
	if err != nil {
		return nil, err
	}
	var size int64
	err = b.do(ctx, "open", key, func() (err error) {
		size, err = b.service.size(ctx, key)
		return err
	})
	if err != nil {
		return nil, err
	}
	fetch := func(ctx context.Context, offset, length int64) ([]byte, int64, error) {
		return b.fetch(ctx, key, offset, length)
	}
	var tail []byte
	if length := min(size, storage.TailBytes); length > 0 {
		tail, _, err = fetch(ctx, size-length, length)
		if err != nil {
			return nil, err
		}
		if int64(len(tail)) != length {
			return nil, fmt.Errorf("%w: %s changed while it was read", storage.ErrDamaged, b.Location(key))
		}
	}
	return storage.NewBlockReader(ctx, b.Location(key), size, tail, fetch), nil
}

// Create implements storage.Objects.
func (b *blobs) Create(ctx context.Context, key string) (storage.Writer, error) {
	err := checkKeys(key)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	content, pipe := io.Pipe()
	w := &blobWriter{pipe: pipe, cancel: cancel}
	w.upload.Go(func() error {
		defer cancel()
		stop := context.AfterFunc(ctx, func() { pipe.CloseWithError(context.Cause(ctx)) })
		defer stop()
		err := b.failure(ctx, "write", key, b.service.upload(ctx, key, content))
		content.CloseWithError(err)
		return err
	})
	return w, nil
}

type blobWriter struct {
	pipe   *io.PipeWriter
	cancel context.CancelFunc
	upload errgroup.Group
}

func (w *blobWriter) Write(p []byte) (int, error) {
	n, err := w.pipe.Write(p)
	if err != nil {
		err = errors.Join(w.upload.Wait(), err)
	}
	return n, err
}

func (w *blobWriter) Close() error { return errors.Join(w.pipe.Close(), w.upload.Wait()) }

func (w *blobWriter) Abort() {
	w.pipe.CloseWithError(fs.ErrClosed)
	w.cancel()
	_ = w.upload.Wait() // the object is being given up
}

// Sync implements storage.Objects. An object is durable once its upload is answered.
func (*blobs) Sync(context.Context, []string) error { return nil }

// List implements storage.Objects.
func (b *blobs) List(ctx context.Context, prefix string) iter.Seq2[storage.Object, error] {
	if prefix == "/" {
		prefix = ""
	}
	return func(yield func(storage.Object, error) bool) {
		for token, more := "", true; more; more = token != "" {
			var (
				objects []storage.Object
				next    string
			)
			err := b.do(ctx, "list", prefix, func() (err error) {
				objects, next, err = b.service.page(ctx, prefix, token)
				return err
			})
			if err != nil {
				yield(storage.Object{}, err)
				return
			}
			for _, object := range objects {
				if object.Modified.IsZero() {
					// An object of unknown age must not pass for an old orphan.
					object.Modified = time.Now()
				}
				// Other tools leave markers of folders.
				if isBlobKey(object.Key) && !yield(object, nil) {
					return
				}
			}
			token = next
		}
	}
}

// Delete implements storage.Objects.
func (b *blobs) Delete(ctx context.Context, keys []string) error {
	err := checkKeys(keys...)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(deleteWidth)
	for _, key := range keys {
		group.Go(func() error {
			err := b.do(ctx, "delete", key, func() error { return b.service.remove(ctx, key) })
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	}
	return group.Wait()
}
