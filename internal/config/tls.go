package config

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

const (
	certificateFileName = "SERVER_TLS_CERT_FILE"
	tlsKeyFileName      = "SERVER_TLS_KEY_FILE"
)

// TLS returns the API's TLS configuration, or nil if it serves plain HTTP. A
// renewed certificate is taken up at the next connection.
func (s *Settings) TLS(log *slog.Logger) (*tls.Config, error) {
	if s.certificateFile == "" && s.tlsKeyFile == "" {
		return nil, nil
	} else if s.certificateFile == "" || s.tlsKeyFile == "" {
		return nil, fmt.Errorf("set both %s and %s, or neither", spell(certificateFileName), spell(tlsKeyFileName))
	}
	pair := &keyPair{files: [2]string{s.certificateFile, s.tlsKeyFile}}
	if _, err := pair.load(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := pair.load()
		if err != nil {
			log.Warn("the earlier certificate stays in use", "error", err)
		}
		return certificate, nil
	}}, nil
}

type keyPair struct {
	files [2]string

	mu       sync.Mutex
	modified [2]time.Time
	good     *tls.Certificate
}

// load reads the files if they have changed. It returns the last pair that was good, even with an error.
func (p *keyPair) load() (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var modified [2]time.Time
	for i, file := range p.files {
		if info, err := os.Stat(file); err == nil {
			modified[i] = info.ModTime()
		}
	}
	if p.good != nil && modified == p.modified {
		return p.good, nil
	}
	p.modified = modified
	certificate, err := tls.LoadX509KeyPair(p.files[0], p.files[1])
	if err != nil {
		return p.good, fmt.Errorf("%s and %s: %w", spell(certificateFileName), spell(tlsKeyFileName), err)
	}
	p.good = &certificate
	return p.good, nil
}
