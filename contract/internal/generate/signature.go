package generate

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
)

type signature struct {
	Algorithm string `json:"algorithm"`
	// Key says whether the signature is worth anything.
	Key       string `json:"key"`
	PublicKey []byte `json:"public_key"`
	Value     []byte `json:"value"`
}

// developmentKey is no secret. It shows up an accidental edit, and proves nothing of origin.
func developmentKey() ed25519.PrivateKey {
	seed := sha256.Sum256([]byte("Graphkeep DEVELOPMENT key: anyone can sign with it"))
	return ed25519.NewKeyFromSeed(seed[:])
}

func sign(key ed25519.PrivateKey, content []byte) signature {
	public := key.Public().(ed25519.PublicKey)
	return signature{"ed25519", labelOf(public), public, ed25519.Sign(key, content)}
}

func labelOf(key ed25519.PublicKey) string {
	if key.Equal(developmentKey().Public()) {
		return "DEVELOPMENT KEY: public, not for a release"
	}
	return "release"
}

func (s signature) verifies(trusted ed25519.PublicKey, content []byte) bool {
	return s.Algorithm == "ed25519" && s.Key == labelOf(trusted) && trusted.Equal(ed25519.PublicKey(s.PublicKey)) && ed25519.Verify(trusted, content, s.Value)
}

// SigningKey reads a private key in PEM. With no path it is the development key.
func SigningKey(path string) (ed25519.PrivateKey, error) {
	if path == "" {
		return developmentKey(), nil
	}
	return readKey[ed25519.PrivateKey](path, "private", x509.ParsePKCS8PrivateKey)
}

// TrustedKey reads a public key in PEM. With no path it is the development key.
func TrustedKey(path string) (ed25519.PublicKey, error) {
	if path == "" {
		return developmentKey().Public().(ed25519.PublicKey), nil
	}
	return readKey[ed25519.PublicKey](path, "public", x509.ParsePKIXPublicKey)
}

func readKey[Key any](path, sort string, parse func([]byte) (any, error)) (key Key, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return key, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := parse(block.Bytes) // what does not parse is no Key
		if key, ok := parsed.(Key); ok {
			return key, nil
		}
	}
	return key, fmt.Errorf("%s does not hold an ed25519 %s key in PEM", path, sort)
}
