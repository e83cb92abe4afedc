// Package seal encrypts and hashes what the coordination database may not hold
// in the clear, and keeps the keys for that.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"

	"github.com/graphkeep/graphkeep/internal/storage"
)

// Box is one key, put to use for one database.
type Box struct{ sealing, hashing, check []byte }

// NewBox derives a key for each use, so that no use tells anything about another.
func NewBox(key Key, database string) *Box {
	derive := func(use string) []byte { return mac(key[:], use, database) }
	return &Box{derive("seal"), derive("hash"), derive("check")}
}

// Check identifies the key without revealing it.
func (b *Box) Check() []byte { return b.check }

// Seal encrypts a value so that it opens only for the row that the parts name.
func (b *Box) Seal(value []byte, row ...string) []byte {
	return b.cipher(row).Seal(nil, nil, value, nil)
}

// Open reverses Seal. It fails for another key, another row or a changed byte.
func (b *Box) Open(sealed []byte, row ...string) ([]byte, error) {
	value, err := b.cipher(row).Open(nil, nil, sealed, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", storage.ErrDamaged, err)
	}
	return value, nil
}

// cipher gives each row its own AES-256-GCM key. That binds the value to the row, and
// makes GCM's limit of 2^32 random nonces a limit on one row's writes, not the database's.
func (b *Box) cipher(row []string) cipher.AEAD {
	block, _ := aes.NewCipher(mac(b.sealing, row...)) // the key has 32 bytes
	aead, _ := cipher.NewGCMWithRandomNonce(block)    // the block is AES
	return aead
}

// Hash is Digest for private text: without the key, a guess cannot be confirmed.
func (b *Box) Hash(parts ...string) []byte { return mac(b.hashing, parts...) }

// Digest names a list of texts of any length in 32 bytes.
func Digest(parts ...string) []byte { return sum(sha256.New(), parts) }

func mac(key []byte, parts ...string) []byte { return sum(hmac.New(sha256.New, key), parts) }

func sum(h hash.Hash, parts []string) []byte {
	for _, part := range parts {
		h.Write(append(binary.AppendUvarint(nil, uint64(len(part))), part...))
	}
	return h.Sum(nil)
}
