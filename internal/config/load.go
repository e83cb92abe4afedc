package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/viper"

	"github.com/graphkeep/graphkeep/internal/textfile"
	"github.com/graphkeep/graphkeep/internal/yamlfile"
)

// Every setting is read from the environment under both prefixes.
const (
	prefix      = "GRAPHKEEP_"
	otherPrefix = "OMNIGRAPH_"
)

// fileName is the setting that names the settings file, if the caller does not.
const fileName = "SETTINGS_FILE"

// Setting describes one setting. Name has no prefix, and in lower case is its key in a file.
type Setting struct {
	Name    string
	Default string
	Help    string
	parse   func(string) error
}

// Check says why a value is not one that the setting takes.
func (s Setting) Check(value string) error { return s.parse(value) }

// All lists the settings.
func All() []Setting { return new(Settings).table() }

// spell gives a setting the name that the user knows it by.
func spell(name string) string {
	if os.Getenv(prefix+name) == "" && os.Getenv(otherPrefix+name) != "" {
		return otherPrefix + name
	}
	return prefix + name
}

// Load reads the settings: overrides by name first, then the environment, then
// the YAML file if one is named, then the defaults. An empty value is unset.
func Load(file string, overrides map[string]string) (*Settings, error) {
	settings := &Settings{}
	table := append(settings.table(), Setting{Name: fileName, parse: text(new(string))})
	source := viper.New()
	for _, setting := range table {
		ours, theirs := os.Getenv(prefix+setting.Name), os.Getenv(otherPrefix+setting.Name)
		if ours != "" && theirs != "" && ours != theirs {
			return nil, fmt.Errorf("%s and %s are set to different values; set one", prefix+setting.Name, otherPrefix+setting.Name)
		}
		source.MustBindEnv(setting.Name, prefix+setting.Name, otherPrefix+setting.Name)
	}
	if file = cmp.Or(file, source.GetString(fileName)); file != "" {
		if err := readFile(source, file, table); err != nil {
			return nil, fmt.Errorf("settings file %s: %w", file, err)
		}
	}
	for _, setting := range table {
		value, overridden := overrides[setting.Name]
		if !overridden {
			value = source.GetString(setting.Name)
		}
		if value = cmp.Or(value, setting.Default); value == "" {
			continue
		}
		if err := setting.parse(value); err != nil {
			return nil, fmt.Errorf("%s is %.40q: %w", spell(setting.Name), value, err)
		}
	}
	return settings, settings.validate()
}

// readFile gives viper each value as it was written, so that a file and a variable parse alike.
func readFile(source *viper.Viper, name string, table []Setting) error {
	content, err := textfile.Read(name)
	if err != nil {
		return err
	}
	document, err := yamlfile.Parse(content)
	if err != nil {
		// The line that a syntax error quotes may hold a token.
		message, _, _ := strings.Cut(err.Error(), ", near ")
		return errors.New(message)
	}
	keys := make([]string, len(table))
	for i, setting := range table {
		keys[i] = strings.ToLower(setting.Name)
	}
	fields, err := document.Fields(keys...)
	if err != nil {
		return err
	}
	for key, field := range fields {
		value, err := field.Text()
		if err != nil {
			return err
		}
		source.SetDefault(key, value)
	}
	return nil
}

func text(field *string) func(string) error {
	return func(value string) error {
		*field = strings.TrimSpace(value)
		return nil
	}
}

func prefixes(field *[]string) func(string) error {
	return func(value string) error {
		for location := range strings.SplitSeq(value, ",") {
			location = strings.TrimSpace(location)
			if local := strings.TrimPrefix(location, "file://"); !strings.HasPrefix(local, "/") && !strings.Contains(local, "://") {
				return errors.New("expected absolute directories or URLs, with commas between")
			}
			*field = append(*field, location)
		}
		return nil
	}
}

// secureURL takes an address whose answers nobody on the way can change.
func secureURL(field *string) func(string) error {
	return func(value string) error {
		*field = strings.TrimSpace(value)
		if address, err := url.Parse(*field); err == nil && address.Host != "" {
			local := address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback()
			if address.Scheme == "https" || address.Scheme == "http" && local {
				return nil
			}
		}
		return errors.New("expected an https URL, or an http one on this machine")
	}
}

// webURL takes an address that a browser can follow.
func webURL(field *string) func(string) error {
	return func(value string) error {
		*field = strings.TrimSpace(value)
		address, err := url.Parse(*field)
		if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return errors.New("expected an http or https URL")
		}
		return nil
	}
}

func choice(field *string, allowed ...string) func(string) error {
	return func(value string) error {
		if *field = value; !slices.Contains(allowed, value) {
			return fmt.Errorf("expected %s", strings.Join(allowed, " or "))
		}
		return nil
	}
}

func level(field *slog.Level) func(string) error {
	return func(value string) error {
		if field.UnmarshalText([]byte(value)) != nil {
			return errors.New("expected debug, info, warn or error")
		}
		return nil
	}
}

func boolean(field *bool) func(string) error {
	return func(value string) (err error) {
		if *field, err = strconv.ParseBool(strings.TrimSpace(value)); err != nil {
			return errors.New("expected true or false")
		}
		return nil
	}
}

func number(field *int64, least, most int64) func(string) error {
	return func(value string) (err error) {
		if *field, err = strconv.ParseInt(strings.TrimSpace(value), 10, 64); err != nil || *field < least || *field > most {
			return fmt.Errorf("expected a whole number from %d to %d", least, most)
		}
		return nil
	}
}

func ceiling(field **int64) func(string) error {
	return func(value string) error {
		*field = new(int64)
		return number(*field, 0, math.MaxInt64)(value)
	}
}

func seconds(field *time.Duration, least int64) func(string) error {
	const tenYears = 10 * 365 * 24 * 60 * 60
	return func(value string) error {
		var n int64
		err := number(&n, least, tenYears)(value)
		*field = time.Duration(n) * time.Second
		return err
	}
}
