package storage

import "time"

// Hurry makes an S3 store pause only briefly between attempts, so that a test need not sit through an outage.
func Hurry(store Store) {
	store.(*S3).retry.pause = func(int) time.Duration { return time.Millisecond }
}
