package outside

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// tlsConfig reads PEM files, each of which may be left out. The client's key may be in its certificate's file.
func tlsConfig(authorities, certificate, key string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authorities != "" {
		var err error
		config.RootCAs, err = readAuthorities(authorities)
		if err != nil {
			return nil, fault.Because(fault.Invalid("the catalog's CA bundle cannot be read"), errors.New(err.Error()))
		}
	}
	if certificate != "" {
		pair, err := tls.LoadX509KeyPair(certificate, cmp.Or(key, certificate))
		if err != nil {
			public := fault.Invalid("the client certificate for the catalog, or its key, cannot be read")
			return nil, fault.Because(public, errors.New(err.Error()))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readAuthorities reads a file of certificates, or a directory of such files.
func readAuthorities(place string) (*x509.CertPool, error) {
	files := []string{place}
	if entries, err := os.ReadDir(place); err == nil {
		files = nil
		for _, entry := range entries {
			files = append(files, filepath.Join(place, entry.Name()))
		}
	}
	pool, found := x509.NewCertPool(), false
	failure := errors.New(place + " holds no certificate")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			failure = err
		}
		if pool.AppendCertsFromPEM(text) {
			found = true
		}
	}
	if !found {
		return nil, failure
	}
	return pool, nil
}
