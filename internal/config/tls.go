package config

import (
	"crypto/tls"
	"fmt"
	"log/slog"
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
	pair := &watched[tls.Certificate]{files: []string{s.certificateFile, s.tlsKeyFile}, read: s.readKeyPair}
	if _, err := pair.get(); err != nil {
		return nil, err
	}
	current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := pair.get()
		if err != nil {
			log.Warn("the earlier certificate stays in use", "error", err)
		}
		return certificate, nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: current}, nil
}

func (s *Settings) readKeyPair() (*tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(s.certificateFile, s.tlsKeyFile)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", spell(certificateFileName), spell(tlsKeyFileName), err)
	}
	return &certificate, nil
}
